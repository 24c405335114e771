//! Giving an operand new contents, in the runtime's dtype, layout and sharding.

use super::announcement::{Announcement, Operand, Shards};
use super::op::{Op, map_distinct};
use crate::convert::{self, Destination, Options, Rounding};
use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::mesh::{AnyTensor, MeshTensor, Sharding};
use crate::tensor::{Tensor, TensorRef};

impl<A: Announcement> Op<A> {
    /// Everything is converted and checked before the runtime is given any of it.
    pub fn replace(&self, operand: Operand, value: &AnyTensor) -> Result<()> {
        let replace = || {
            self.check_exists(operand)?;
            let (desc, sharding) = (self.announcement().desc(operand)?, self.announcement().sharding(operand)?);
            let shards = self.split(operand, value, &desc, sharding.as_ref())?;
            let shards = map_distinct(&shards, |shard| conform(shard, &desc))?;
            let converted = self.assemble(operand, sharding, shards.clone())?;
            // Even a store that fails may have changed the buffer.
            let stored = self.announcement().store(operand, &shards);
            self.forget(operand);
            // Where shards were left out, only the runtime knows the whole.
            if stored.is_ok() && shards.iter().all(Option::is_some) {
                self.remember(operand, Ok(converted));
            }
            stored
        };
        replace().map_err(|error| error.context(format_args!("replacing {operand}")))
    }

    /// The value's shards for the runtime's sharding, in any dtype and layout.
    fn split(&self, operand: Operand, value: &AnyTensor, desc: &Desc, sharding: Option<&Sharding>) -> Result<Shards> {
        let whole = match (value, sharding) {
            (AnyTensor::Single(tensor), _) => tensor.clone(),
            (AnyTensor::Mesh(tensor), Some(sharding)) if tensor.sharding().cuts_like(sharding) => {
                match tensor.global_shape() {
                    Some(shape) => check_shape(shape, desc)?,
                    None => check_shard_shapes(tensor, &*self.fetch_mesh(operand)?)?,
                }
                return Ok(tensor.shards().to_vec());
            }
            (AnyTensor::Mesh(tensor), _) => tensor.gather(&Options::default(), Destination::Fresh)?,
        };
        check_shape(whole.desc().shape(), desc)?;
        match sharding {
            Some(sharding) => Ok(MeshTensor::distribute(&whole.to_host()?, sharding.clone())?.shards().to_vec()),
            None => Ok(vec![Some(whole)]),
        }
    }
}

fn check_shape(shape: &[i64], desc: &Desc) -> Result<()> {
    let due = desc.shape();
    ensure!(shape == due, InvalidArgument, "the new values have shape {shape:?}, but the operand has {due:?}");
    Ok(())
}

/// Per-device shards can differ in shape, which only the runtime's own show.
fn check_shard_shapes(new: &MeshTensor, old: &MeshTensor) -> Result<()> {
    old.present().try_for_each(|(index, old)| {
        new.shards()[index].as_ref().map_or(Ok(()), |new| check_shape(new.desc().shape(), old.desc()))
    })
}

/// A host copy with the element type and tiles of `model`. A whole operand gets its strides and padding too.
fn conform(shard: &TensorRef, model: &Desc) -> Result<TensorRef> {
    if shard.desc().shape() != model.shape() || model.may_overlap_itself() {
        return convert::convert(shard, &Options::like(model), Destination::Fresh);
    }
    let copy = Tensor::zeros(model.clone())?;
    convert::assign(shard, &copy, Rounding::default(), 0.0)?;
    Ok(copy)
}
