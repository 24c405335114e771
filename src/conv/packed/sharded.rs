//! Packed weights on a mesh. Each shard's panels get their own channels of the whole weight's vectors.

use super::layer::Layer;
use super::packing::Packing;
use crate::conv::{GroupScope, WeightOptions};
use crate::convert::{Batch, Destination};
use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::mesh::{MeshTensor, Placement};
use crate::tensor::Tensor;

pub fn pack_mesh_weights(
    weight: &MeshTensor,
    groups: i64,
    options: &WeightOptions,
    packing: &Packing,
    scope: GroupScope,
    destination: Destination,
) -> Result<MeshTensor> {
    let (sharding, model) = (weight.sharding(), weight.model());
    let is_split = sharding.placements().iter().any(|&placement| placement != Placement::Replicate);
    let (dtype, shape) = (model.logical().element.dtype(), weight.global_shape().unwrap_or(model.desc().shape()));
    let counts_all = scope == GroupScope::Global && is_split && groups != 1;
    let whole = Layer::new(dtype, if counts_all { shape } else { model.desc().shape() }, groups, options, packing)?;

    let dim = options.order.dims(shape.len())[usize::from(options.transposed)];
    let follows_outputs = |placement: &Placement| [Placement::Replicate, Placement::Shard(dim)].contains(placement);
    if is_split && (counts_all || whole.has_vectors()) {
        ensure!(
            sharding.placements().iter().all(follows_outputs) && (groups == 1 || !options.transposed),
            Unsupported,
            "{} a weight that is replicated, or sharded over a dimension that lists all its output channels",
            if counts_all { "global groups need" } else { "a bias, a scale or a field's values need" }
        );
    }
    let vectors = whole.read_vectors(if is_split { shape[dim] as usize } else { whole.places.outputs() }, packing)?;

    let mut unfinished = Vec::new();
    let shards = Batch::run(|batch| {
        weight.map_shards(|index, shard| {
            let window = weight.global_shape().map(|shape| sharding.window(shape, index));
            let (first, outputs) = (window.map_or(0, |window| window.start[dim]), shard.desc().shape()[dim]);
            let (mut groups, size) = (groups, whole.places.shape[1].max(1));
            if counts_all && outputs == 0 {
                return Tensor::zeros(Desc::row_major(options.dtype.unwrap_or(dtype.decoded()), &[0])?);
            } else if counts_all {
                ensure!(
                    first % size == 0 && outputs % size == 0,
                    Unsupported,
                    "it has {outputs} output channels from {first} on, but panels need whole groups of {size}"
                );
                groups = outputs / size;
            }
            let layer = Layer::new(dtype, shard.desc().shape(), groups, options, packing)?;
            let result = batch.add_request(shard, &layer.request, destination)?;
            unfinished.push((layer.places, first as usize, result.clone()));
            Ok(result)
        })
    })?;
    for (places, first, result) in &unfinished {
        // SAFETY: the batch has filled the result, and a shard's outputs are those of the whole from its first on.
        vectors.iter().for_each(|vector| unsafe { vector.write(places, *first, result.memory().data) });
    }
    MeshTensor::new(sharding.with_shards_as(Placement::PerDevice), shards, None)
}
