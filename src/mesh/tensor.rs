//! The mesh tensor, and work done shard by shard.

use super::{Placement, Sharding};
use crate::convert::{self, Batch, Destination, Plan};
use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Dims};
use crate::tensor::{Tensor, TensorRef};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// What a name in a file, or an op's operand, stands for.
#[derive(Clone)]
pub enum AnyTensor {
    Single(TensorRef),
    Mesh(Arc<MeshTensor>),
}

pub struct MeshTensor {
    sharding: Sharding,
    /// `None` where another process holds the shard. At least one is present, and all have one dtype.
    shards: Vec<Option<TensorRef>>,
    /// `None` if an axis is PerDevice.
    global_shape: Option<Dims>,
}

impl MeshTensor {
    /// The global shape is needed only if absent shards hide it.
    pub fn new(sharding: Sharding, shards: Vec<Option<TensorRef>>, global_shape: Option<&[i64]>) -> Result<Self> {
        let (devices, given) = (sharding.mesh().device_count(), shards.len());
        ensure!(given == devices, InvalidArgument, "the mesh has {devices} devices, but there are {given} shards");
        let mut tensor = Self { sharding, shards, global_shape: None };
        let (first, model) = tensor.present().next().ok_or_else(|| error!(InvalidArgument, "every shard is absent"))?;
        let (dtype, rank) = (model.desc().dtype(), model.desc().rank());
        let mut replica_shapes = HashMap::new();
        for (index, shard) in tensor.present() {
            let (other, shape) = (shard.desc().dtype(), shard.desc().shape());
            ensure!(
                other == dtype,
                InvalidArgument,
                "shard {index} is {other}, but shard {first} is {dtype}; shards share one dtype"
            );
            let [copied, due] = [shard, model].map(|it| it.desc().element_of_copy(it.desc().shape()).dtype());
            ensure!(
                copied == due,
                InvalidArgument,
                "the blocks of shards {first} and {index} lie along other dimensions"
            );
            tensor.sharding.check_rank(shape.len())?;
            let replica = *replica_shapes.entry(tensor.sharding.first_replica(index)).or_insert(shape);
            ensure!(
                shape == replica,
                InvalidArgument,
                "shard {index} has shape {shape:?}, but its replica has {replica:?}"
            );
        }
        if global_shape.is_none() && tensor.sharding.check_global().is_err() {
            return Ok(tensor);
        }

        tensor.sharding.check_global()?;
        for (index, shard) in tensor.present() {
            let (other, rank) = (shard.desc().rank(), global_shape.map_or(rank, <[i64]>::len));
            ensure!(
                other == rank,
                InvalidArgument,
                "shard {index} has rank {other}, but the global tensor has rank {rank}"
            );
        }
        let global = match global_shape {
            Some(shape) => shape.into(),
            None => (0..rank).map(|dim| tensor.infer_extent(dim)).collect::<Result<Dims>>()?,
        };
        model.desc().with_shape(&global)?;
        for (index, shard) in tensor.present() {
            let (shape, due) = (shard.desc().shape(), tensor.sharding.window(&global, index).shape);
            ensure!(
                shape == &due[..],
                InvalidArgument,
                "shard {index} has shape {shape:?}, but its chunk of {global:?} is {due:?}"
            );
        }
        tensor.global_shape = Some(global);
        Ok(tensor)
    }

    /// The sum of one shard from each position along the mesh axes that split `dim`.
    fn infer_extent(&self, dim: usize) -> Result<i64> {
        let splits = |placement| placement == Placement::Shard(dim);
        let chunks: HashMap<usize, i64> = self
            .present()
            .map(|(index, shard)| (self.sharding.project(index, splits), shard.desc().shape()[dim]))
            .collect();
        let axes = self.sharding.placements().iter().zip(self.sharding.mesh().shape());
        let due: i64 = axes.filter(|(placement, _)| splits(**placement)).map(|(_, devices)| devices).product();
        ensure!(
            chunks.len() as i64 == due,
            InvalidArgument,
            "absent shards hide the extent of dimension {dim}; give the global shape"
        );
        let extent = chunks.values().try_fold(0i64, |sum, &extent| sum.checked_add(extent));
        extent.ok_or_else(|| error!(InvalidArgument, "dimension {dim} of the shards adds up to more than {}", i64::MAX))
    }

    pub fn sharding(&self) -> &Sharding {
        &self.sharding
    }

    pub fn shards(&self) -> &[Option<TensorRef>] {
        &self.shards
    }

    /// The shards that this process holds, with their indices.
    pub fn present(&self) -> impl Iterator<Item = (usize, &TensorRef)> {
        self.shards.iter().enumerate().filter_map(|(index, shard)| Some((index, shard.as_ref()?)))
    }

    /// The first shard that is present.
    pub fn model(&self) -> &TensorRef {
        self.present().next().expect("a mesh tensor has a shard").1
    }

    pub fn global_shape(&self) -> Option<&[i64]> {
        self.global_shape.as_deref()
    }

    /// The whole tensor, with the shards' dtype and tiles.
    pub fn global_desc(&self) -> Result<Desc> {
        self.sharding.check_global()?;
        self.model().desc().with_shape(self.global_shape().unwrap_or_default())
    }

    /// Makes a new shard from each present one. Replicas are made once, and share the result.
    pub fn map_shards(
        &self,
        mut make: impl FnMut(usize, &TensorRef) -> Result<TensorRef>,
    ) -> Result<Vec<Option<TensorRef>>> {
        let (mut seen, first_replica) = (HashSet::new(), |index| self.sharding.first_replica(index));
        let (indices, shards): (Vec<_>, Vec<_>) =
            self.present().filter(|&(index, _)| seen.insert(first_replica(index))).unzip();
        let mut made = vec![None; self.shards.len()];
        for (index, shard) in indices.into_iter().zip(Tensor::sharing_downloads(shards)) {
            let result = make(index, &shard).map_err(|error| error.context(format_args!("shard {index}")))?;
            made[first_replica(index)] = Some(result);
        }
        let shards = self.shards.iter().enumerate();
        Ok(shards.map(|(index, shard)| shard.as_ref().and(made[first_replica(index)].clone())).collect())
    }

    pub fn postpone(&self, options: &convert::Options) -> Result<Self> {
        let shards = self.map_shards(|_, shard| convert::Plan::postpone(shard, options))?;
        Self::new(self.sharding.clone(), shards, self.global_shape())
    }

    pub fn convert(&self, options: &convert::Options, destination: Destination) -> Result<Self> {
        let shards =
            Batch::run(|batch| self.map_shards(|_, shard| batch.add(&Plan::convert(shard, options)?, destination)))?;
        Self::new(self.sharding.clone(), shards, self.global_shape())
    }
}
