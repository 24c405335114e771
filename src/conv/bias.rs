//! A bias is a tiled weight with one input channel and a 1×1 kernel.

use super::{Preparation, WeightLayout, WeightOptions};
use crate::convert::{self, Batch, Destination};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::mesh::{MeshTensor, Placement};
use crate::tensor::TensorRef;

fn preparation(source: DType, shape: &[i64], options: &WeightOptions) -> Result<Preparation> {
    ensure!(
        !matches!(options.layout, WeightLayout::Blocked(_)),
        InvalidArgument,
        "the bias of a blocked weight is a plain vector; convert it to the dtype instead"
    );
    ensure!(!options.layout.is_xnnpack(), InvalidArgument, "XNNPACK's panels hold their bias; give it with the weight");
    let is_vector = shape.split_last().is_some_and(|(_, leading)| leading.iter().all(|&extent| extent == 1));
    ensure!(is_vector, InvalidArgument, "the bias has shape {shape:?}; it must be [O], or [1, ..., 1, O]");
    let WeightOptions { dtype, out_channels_multiple, block_w, out_splits, rounding, .. } = *options;
    let layout = if out_splits > 1 { WeightLayout::BlockSharded } else { WeightLayout::Matrix };
    let options =
        WeightOptions { layout, dtype, out_channels_multiple, block_w, out_splits, rounding, ..Default::default() };
    Ok(Preparation { dtype: source, groups: 1, options, slice: None, is_bias: true })
}

fn request(bias: &TensorRef, options: &WeightOptions) -> Result<Preparation> {
    preparation(bias.logical().element.dtype(), bias.desc().shape(), options)
}

pub fn describe_bias(bias: &Desc, options: &WeightOptions) -> Result<Desc> {
    Ok(preparation(bias.dtype(), bias.shape(), options)?.recipe(bias.shape())?.result)
}

pub fn prepare_bias(bias: &TensorRef, options: &WeightOptions, destination: Destination) -> Result<TensorRef> {
    convert::run(bias, &request(bias, options)?, destination)
}

pub fn prepare_mesh_bias(bias: &MeshTensor, options: &WeightOptions, destination: Destination) -> Result<MeshTensor> {
    let shards = Batch::run(|batch| {
        bias.map_shards(|_, shard| batch.add_request(shard, &request(shard, options)?, destination))
    })?;
    MeshTensor::new(bias.sharding().with_shards_as(Placement::PerDevice), shards, None)
}
