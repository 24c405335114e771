//! From a layer to the layout that ttnn's convolution gives its weight and bias.
//!
//! These are the rules by which ttnn 0.81.1's ops prepare host weights for themselves, quirks included. Its public
//! preparation calls sometimes differ. The layout follows from how the input lies on the cores, which may follow from
//! an estimate of memory, and that from slicing.

mod config;
mod cores;
mod folding;
mod layer;
mod memory;
mod placement;
mod slice;
mod slicing;

pub use config::{Chip, Config, Grid, Input, Shard, Shards, Slicing};
pub use layer::Layer;

use crate::conv::{WeightLayout, WeightOptions};
use crate::error::{Result, ensure};
use cores::{Cores, Run};
use layer::{Pair, TILE};
use slicing::Slices;

/// The options to prepare a tensor with, and the logical shape that ttnn labels the result with.
pub struct Planned {
    pub options: WeightOptions,
    pub shape: [usize; 4],
}

pub fn weights(layer: &Layer, config: &Config, chip: &Chip) -> Result<Planned> {
    let (run, fold) = first_run(layer, config, chip)?;
    let (layer, transposed, cores) = (&run.layer, layer.transposed.is_some(), run.input_cores()?);
    let broadcast_h = (layer.is_depthwise_1d() && layer.groups > 1).then(|| run.block_height(&cores));
    let channels = broadcast_h.map_or(layer.in_channels, |tiles| tiles * TILE);
    let shape = [1, 1, layer.kernel[0] * layer.kernel[1] * channels, layer.out_channels];
    let matrix =
        WeightOptions { dtype: Some(config.weights_dtype), transposed, fold, broadcast_h, ..Default::default() };
    let options = if run.is_interleaved_matmul() { matrix } else { sharded(&run, &cores, matrix)? };
    Ok(Planned { options, shape })
}

pub fn bias(layer: &Layer, config: &Config, chip: &Chip) -> Result<Planned> {
    let (run, _) = first_run(layer, config, chip)?;
    ensure!(layer.has_bias, InvalidArgument, "has_bias is not set, and the weight's plan depends on it");
    let (dtype, out_channels_multiple) = (Some(config.weights_dtype), run.out_splits(&run.input_cores()?) * TILE);
    let options = WeightOptions { dtype, out_channels_multiple, ..Default::default() };
    Ok(Planned { options, shape: [1, 1, 1, layer.out_channels] })
}

/// The run of the kernel that prepares the weight, which later slices reuse, and the stride that was folded for it.
fn first_run(layer: &Layer, config: &Config, chip: &Chip) -> Result<(Run, Pair)> {
    layer.check()?;
    config.check(layer, chip)?;
    // A transposed layer's groups are merged first.
    let groups = if layer.transposed.is_some() { 1 } else { layer.groups };
    let (run, fold) = folding::fold_if_due(Run::new(Layer { groups, ..*layer }, *config, *chip))?;
    let run = if config.reads_dram() && !run.is_matmul { Slices::of(&run)?.first_run(&run)? } else { run };
    Ok((Run { layer: run.layer.forward(), ..run }, fold))
}

/// The `matrix` options, padded and cut for these cores.
fn sharded(run: &Run, cores: &Cores, matrix: WeightOptions) -> Result<WeightOptions> {
    // A transposed layer's kernel ignores these two, though its estimates of memory do not.
    let [full_inner_dim, enable_activation_reuse] =
        [run.config.full_inner_dim, run.config.enable_activation_reuse].map(|is_set| is_set && !matrix.transposed);
    let run = Run { config: Config { full_inner_dim, enable_activation_reuse, ..run.config }, ..*run };
    let (in_splits, out_splits) = (cores.in_splits, run.out_splits(cores));
    let alignment = run.alignment(Some(cores.shard), Some(cores.width));
    let padded = WeightOptions {
        in_channels_multiple: in_splits * alignment,
        out_channels_multiple: out_splits * TILE,
        ..matrix
    };
    Ok(match (cores.shard, matrix.broadcast_h) {
        (Shard::Block, _) => {
            let layout = WeightLayout::BlockSharded;
            WeightOptions { layout, in_splits, out_splits, full_inner: full_inner_dim, ..padded }
        }
        (_, Some(block_h)) => WeightOptions { block_h, ..padded },
        (Shard::Height, None) if run.layer.is_depthwise_1d() => padded,
        (shard, None) => {
            let by_kernel_row = shard == Shard::Height && !enable_activation_reuse;
            let layout = if by_kernel_row { WeightLayout::RowPadded } else { WeightLayout::Matrix };
            let block_h = run.block_width(shard, run.channels_per_core(in_splits, alignment))?;
            WeightOptions { layout, block_h, ..padded }
        }
    })
}
