//! What subscribers share during one announcement: each operand's data, fetched at most once.

use super::announcement::{Announcement, Direction, Operand, Shards};
use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::mesh::{AnyTensor, Mesh, MeshTensor, Placement, Sharding};
use crate::tensor::{Tensor, TensorRef};
use crate::{cuda, feature};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

struct Fetched {
    operand: Operand,
    /// A refusal is remembered too.
    value: Result<AnyTensor>,
    gathered: Option<TensorRef>,
}

pub struct Op<A> {
    announcement: A,
    /// What the runtime gave, before any download.
    given: RefCell<Vec<(Operand, Result<Shards>)>>,
    /// Never borrowed while the runtime's code runs.
    fetched: RefCell<Vec<Fetched>>,
}

impl<A: Announcement> Op<A> {
    #[inline]
    pub(super) fn new(announcement: A) -> Self {
        Self { announcement, given: RefCell::default(), fetched: RefCell::default() }
    }

    pub fn announcement(&self) -> &A {
        &self.announcement
    }

    /// The operand in the form that the runtime has it in.
    pub fn fetch(&self, operand: Operand) -> Result<AnyTensor> {
        if let Some(value) = self.remembered(operand, |fetched| fetched.value.clone()) {
            return value;
        }
        let value = self.ask_runtime(operand).map_err(|error| error.context(operand));
        self.remember(operand, value.clone());
        value
    }

    pub fn fetch_single(&self, operand: Operand) -> Result<TensorRef> {
        let tensor = match self.fetch(operand)? {
            AnyTensor::Single(tensor) => return Ok(tensor),
            AnyTensor::Mesh(tensor) => tensor,
        };
        if tensor.global_shape() == Some(tensor.model().desc().shape()) {
            return Ok(tensor.model().clone());
        }
        if let Some(gathered) = self.remembered(operand, |fetched| fetched.gathered.clone()).flatten() {
            return Ok(gathered);
        }
        let gathered = tensor.gather(&Options::logical(tensor.model().desc()), Destination::Fresh);
        let gathered = gathered.map_err(|error| error.context(operand))?;
        self.remembered(operand, |fetched| fetched.gathered = Some(gathered.clone()));
        Ok(gathered)
    }

    pub fn fetch_mesh(&self, operand: Operand) -> Result<Arc<MeshTensor>> {
        match self.fetch(operand)? {
            AnyTensor::Mesh(tensor) => Ok(tensor),
            AnyTensor::Single(tensor) => {
                let mesh = Mesh::new(&[1], Some(&[self.announcement.device_id(operand).max(0)]))?;
                let sharding = Sharding::uniform(Arc::new(mesh), Placement::Replicate);
                MeshTensor::new(sharding, vec![Some(tensor)], None).map(Arc::new)
            }
        }
    }

    pub fn snapshot_single(&self, operand: Operand) -> Result<TensorRef> {
        convert::snapshot(&self.fetch_single(operand)?)
    }

    pub fn snapshot_mesh(&self, operand: Operand) -> Result<Arc<MeshTensor>> {
        let tensor = self.fetch_mesh(operand)?;
        let shards = map_distinct(tensor.shards(), convert::snapshot)?;
        MeshTensor::new(tensor.sharding().clone(), shards, tensor.global_shape()).map(Arc::new)
    }

    /// The runtime's own tensor for one device of the operand's mesh, wherever it lies.
    pub fn borrow(&self, operand: Operand, shard: usize) -> Result<TensorRef> {
        let borrow = || {
            self.announcement.desc(operand)?;
            let shards = self.given(operand, self.announcement.sharding(operand)?.as_ref())?;
            let count = shards.len();
            ensure!(shard < count, InvalidArgument, "shard {shard} was asked for, but there are {count}");
            shards[shard].clone().ok_or_else(|| error!(Unavailable, "the runtime has no data"))
        };
        borrow().map_err(|error| error.context(operand))
    }

    /// A subscriber that knows nothing of failures must not take unwritten memory for a result.
    pub(super) fn check_exists(&self, operand: Operand) -> Result<()> {
        let exists = matches!(operand, Operand::Input(_)) || self.announcement.label().failure.is_none();
        ensure!(exists, Unavailable, "the op failed");
        Ok(())
    }

    fn given(&self, operand: Operand, sharding: Option<&Sharding>) -> Result<Shards> {
        self.check_exists(operand)?;
        if let Some((_, shards)) = self.given.borrow().iter().find(|(asked, _)| *asked == operand) {
            return shards.clone();
        }
        let shards = self.announcement.fetch(operand, sharding.map_or(1, |sharding| sharding.mesh().device_count()));
        self.given.borrow_mut().push((operand, shards.clone()));
        shards
    }

    fn ask_runtime(&self, operand: Operand) -> Result<AnyTensor> {
        let sharding = self.announcement.sharding(operand)?;
        let dtype = self.announcement.desc(operand)?.dtype();
        let shards = map_distinct(&self.given(operand, sharding.as_ref())?, |shard| download(shard, dtype))?;
        self.assemble(operand, sharding, shards)
    }

    /// Puts shards together, and holds them to the operand's description.
    pub(super) fn assemble(&self, operand: Operand, sharding: Option<Sharding>, shards: Shards) -> Result<AnyTensor> {
        let desc = self.announcement.desc(operand)?;
        let first = shards.iter().flatten().next().ok_or_else(|| error!(Unavailable, "the runtime has no data"))?;
        let (given, announced) = (first.desc().dtype(), desc.dtype());
        ensure!(given == announced, InvalidArgument, "the runtime gave {given}, but announced {announced}");
        let Some(sharding) = sharding else {
            let (given, announced) = (first.desc().shape(), desc.shape());
            ensure!(
                given == announced,
                InvalidArgument,
                "the runtime gave shape {given:?}, but announced {announced:?}"
            );
            return Ok(AnyTensor::Single(first.clone()));
        };
        let global_shape = sharding.check_global().ok().map(|()| desc.shape());
        Ok(AnyTensor::Mesh(Arc::new(MeshTensor::new(sharding, shards, global_shape)?)))
    }

    fn remembered<T>(&self, operand: Operand, look: impl FnOnce(&mut Fetched) -> T) -> Option<T> {
        self.fetched.borrow_mut().iter_mut().find(|fetched| fetched.operand == operand).map(look)
    }

    pub(super) fn remember(&self, operand: Operand, value: Result<AnyTensor>) {
        self.fetched.borrow_mut().push(Fetched { operand, value, gathered: None });
    }

    /// Also forgets what may be the same memory: an op can name one value twice, or write its result over an input.
    pub(super) fn forget(&self, operand: Operand) {
        let id = self.announcement.id(operand);
        let is_plain = |operand| self.announcement.operand_label(operand).direction == Direction::Plain;
        let is_apart = |other| self.announcement.id(other) != id && is_plain(other) && is_plain(operand);
        let (mut given, mut fetched) = (self.given.take(), self.fetched.take());
        given.retain(|(other, _)| is_apart(*other));
        fetched.retain(|fetched| is_apart(fetched.operand));
        self.given.replace(given);
        self.fetched.replace(fetched);
    }
}

/// Done once for all subscribers. A runtime may announce a device tensor by its stored dtype or by its logical one.
fn download(shard: &TensorRef, announced: DType) -> Result<TensorRef> {
    if shard.is_lazy() {
        // Subscribers may read a fetched tensor's memory.
        return shard.to_host().and_then(|host| if host.is_lazy() { convert::duplicate(&host) } else { Ok(host) });
    }
    if feature::DEVICES.is_built && shard.is_cuda() && cuda::has_driver() {
        return shard.to_host();
    }
    let Some(place) = shard.on_device() else {
        // Device memory that cannot be read is passed on as it is.
        return shard.wait().map(|()| shard.clone());
    };
    if shard.host_desc()?.dtype() == announced {
        return shard.to_host();
    }
    place.storage.to_host_as(shard, shard.logical_dtype() == announced)
}

/// Maps shards that are one tensor once. Other replicas stay apart, since a frontend may look for their differences.
pub(super) fn map_distinct(
    shards: &[Option<TensorRef>],
    make: impl Fn(&TensorRef) -> Result<TensorRef>,
) -> Result<Shards> {
    let mut seen = HashSet::new();
    let distinct: Vec<_> = shards.iter().flatten().filter(|shard| seen.insert(TensorRef::as_ptr(shard))).collect();
    let results = Tensor::sharing_downloads(distinct.iter().copied()).into_iter().map(|shard| make(&shard));
    let made = distinct.into_iter().zip(results).map(|(shard, result)| Ok((TensorRef::as_ptr(shard), result?)));
    let made = made.collect::<Result<HashMap<_, _>>>()?;
    Ok(shards.iter().map(|shard| shard.as_ref().map(|shard| made[&TensorRef::as_ptr(shard)].clone())).collect())
}
