//! Weights on a mesh.

use super::geometry::OutputSlice;
use super::{Preparation, Recipe, WeightLayout, WeightOptions};
use crate::convert::{Batch, Destination};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::mesh::{MeshTensor, Placement};
use crate::tensor::Tensor;

/// What `groups` counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GroupScope {
    /// Each shard is a convolution of its own, as in ttnn.
    PerShard,
    /// The whole weight, which is sharded over its output channels.
    Global,
}

pub fn prepare_mesh_weights(
    weight: &MeshTensor,
    groups: i64,
    options: &WeightOptions,
    scope: GroupScope,
    destination: Destination,
) -> Result<MeshTensor> {
    let (sharding, rank) = (weight.sharding(), weight.model().desc().rank());
    if scope == GroupScope::Global && options.layout.has_groups(rank) {
        return prepare_whole_groups(weight, groups, options, destination);
    }
    let keeps_groups = || match options.target_groups {
        Some(target) => Ok(target as i64 == groups && matches!(options.layout, WeightLayout::Blocked(_))),
        None => options.layout.keeps_groups(rank),
    };
    if scope == GroupScope::Global && groups != 1 && keeps_groups()? {
        // A filter then lies as it would without groups.
        let options = WeightOptions { target_groups: None, ..*options };
        check_global(weight, groups, &options)?;
        return prepare_mesh_weights(weight, 1, &options, scope, destination);
    }
    let global = (scope == GroupScope::Global).then(|| check_global(weight, groups, options)).transpose()?;
    let shards = Batch::run(|batch| {
        weight.map_shards(|index, shard| {
            let slice = global.as_ref().map(|&(shape, dim, _)| OutputSlice {
                first: sharding.window(shape, index).start[dim] as usize,
                total: shape[dim] as usize,
            });
            batch.add_request(shard, &Preparation::of_weights(shard, groups, options, slice), destination)
        })
    })?;
    let unpadded = options.in_channels_multiple == 1 && options.out_channels_multiple == 1;
    match global.filter(|_| matches!(options.layout, WeightLayout::Dense | WeightLayout::Blocked(_)) && unpadded) {
        Some((.., whole)) => {
            MeshTensor::new(sharding.with_shards_as(Placement::Shard(0)), shards, Some(whole.result.shape()))
        }
        None => MeshTensor::new(sharding.with_shards_as(Placement::PerDevice), shards, None),
    }
}

/// A layout that keeps the groups apart is sharded over them.
fn prepare_whole_groups(
    weight: &MeshTensor,
    groups: i64,
    options: &WeightOptions,
    destination: Destination,
) -> Result<MeshTensor> {
    let options =
        WeightOptions { target_groups: options.target_groups.filter(|&target| target as i64 != groups), ..*options };
    ensure!(
        options.target_groups.is_none(),
        Unsupported,
        "global groups cannot be merged in a layout that keeps groups apart"
    );
    let ((shape, dim, _), dtype) = (check_global(weight, groups, &options)?, weight.model().logical().element.dtype());
    let (whole, group_outputs) = (Recipe::new(dtype, shape, groups, &options, None)?, shape[dim] / groups);
    let shards = Batch::run(|batch| {
        weight.map_shards(|index, shard| {
            let (first, outputs) = (weight.sharding().window(shape, index).start[dim], shard.desc().shape()[dim]);
            if outputs == 0 {
                return Tensor::zeros(whole.result.with_shape(&[&[0], &whole.result.shape()[1..]].concat())?);
            }
            ensure!(
                first % group_outputs == 0 && outputs % group_outputs == 0,
                Unsupported,
                "it has {outputs} output channels from {first} on, but this layout needs whole groups of {group_outputs}"
            );
            batch.add_request(shard, &Preparation::of_weights(shard, outputs / group_outputs, &options, None), destination)
        })
    })?;
    MeshTensor::new(weight.sharding().with_shards_as(Placement::Shard(0)), shards, Some(whole.result.shape()))
}

/// The global shape, its dimension of output channels, and the recipe for the whole weight as `dense`.
fn check_global<'a>(
    weight: &'a MeshTensor,
    groups: i64,
    options: &WeightOptions,
) -> Result<(&'a [i64], usize, Recipe)> {
    let target = options.target_groups.unwrap_or(1);
    ensure!(
        !options.transposed,
        Unsupported,
        "global groups cannot be transposed: no dimension of such a weight lists all output channels"
    );
    ensure!(
        target == 1,
        Unsupported,
        "global groups need target_groups 1, not {target}: a shard may cut through a remaining group"
    );
    weight.sharding().check_global().map_err(|error| error.context("global groups"))?;
    let shape = weight.global_shape().unwrap_or_default();
    let dense = WeightOptions { layout: WeightLayout::Dense, order: options.order, ..Default::default() };
    let whole = Recipe::new(DType::UINT8, shape, groups, &dense, None)?;
    let outputs = options.order.dims(shape.len())[0];
    for (axis, &placement) in weight.sharding().placements().iter().enumerate() {
        if let Placement::Shard(dim) = placement {
            ensure!(
                dim == outputs,
                Unsupported,
                "global groups need sharding over the output channels (dimension {outputs}), but mesh axis {axis} shards dimension {dim}"
            );
        }
    }
    Ok((shape, outputs, whole))
}
