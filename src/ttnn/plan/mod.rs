//! From a layer to the layout that ttnn's convolution expects of its weight and bias.
//!
//! These are the rules of ttnn 0.81.1's public preparation calls, quirks included. The layout follows from how
//! the input lies on the cores, which may follow from an estimate of memory, and that from slicing.

mod config;
mod cores;
mod layer;
mod memory;
mod slice;
mod slicing;

pub use config::{Chip, Config, Grid, Input, Shard, Slicing};
pub use layer::Layer;

use crate::conv::{WeightLayout, WeightOptions};
use crate::error::{Result, ensure, error};
use cores::{Cores, Run};
use layer::{Pair, TILE};
use slicing::Slices;

/// The options to prepare a tensor with, and the logical shape that ttnn labels the result with.
pub struct Planned {
    pub options: WeightOptions,
    pub shape: [usize; 4],
}

pub fn weights(layer: &Layer, config: &Config, chip: &Chip) -> Result<Planned> {
    layer.check()?;
    config.check(chip)?;
    if layer.transposed.is_none() {
        return Placed::new(layer, config, chip)?.weights();
    }
    // ttnn merges a transposed layer's groups before it plans.
    let layer = Layer { groups: 1, ..*layer };
    let (forward, config) = (layer.forward(), once_sliced(&layer, config, chip)?);
    let Planned { options, shape } = Placed::new(&forward, &config, chip)?.weights()?;
    Ok(Planned { options: WeightOptions { transposed: true, ..options }, shape })
}

pub fn bias(layer: &Layer, config: &Config, chip: &Chip) -> Result<Planned> {
    layer.check()?;
    config.check(chip)?;
    ensure!(layer.has_bias, InvalidArgument, "has_bias is not set, and the weight's plan depends on it");
    // ttnn plans a transposed layer's bias as for its forward form, and without the output padding.
    let forward = Layer { transposed: layer.transposed.and(Some([0, 0])), ..*layer }.forward();
    let Placed { run, cores, .. } = Placed::new(&forward, config, chip)?;
    let (dtype, out_channels_multiple) = (Some(config.weights_dtype), run.out_splits(&cores) * TILE);
    let options = WeightOptions { dtype, out_channels_multiple, ..Default::default() };
    Ok(Planned { options, shape: [1, 1, 1, layer.out_channels] })
}

/// The config under which a transposed layer's forward form runs. Its input from DRAM is the first slice.
fn once_sliced(layer: &Layer, config: &Config, chip: &Chip) -> Result<Config> {
    let unsliced = Config { slicing: Slicing::L1Full, ..*config };
    if !config.reads_dram() {
        return Ok(unsliced);
    }
    let on_the_whole_chip = Config { output_grid: None, ..*config };
    let run =
        Run { layer: *layer, output: layer.forward().output(), is_matmul: false, config: &on_the_whole_chip, chip };
    let slices = Slices::of(&run)?;
    if slices.count == 1 && matches!(config.slicing, Slicing::Along { .. }) {
        return Ok(unsliced);
    }
    let Cores { shard, pixel_splits, in_splits, width, col_major } = slices.first(&run)?;
    let grid = if col_major { Grid { x: pixel_splits, y: in_splits } } else { Grid { x: in_splits, y: pixel_splits } };
    let input = Input::Sharded { shard, grid, col_major, width };
    Ok(Config { input, input_tiled: config.input_tiled && slices.count == 1, ..unsliced })
}

fn folds(layer: &Layer, config: &Config) -> bool {
    let is_patchwise = layer.kernel == layer.stride && layer.stride != [1, 1] && layer.dilation == [1, 1];
    let input_can_fold = match config.input {
        Input::Dram => !config.input_tiled || !layer.is_padded(),
        Input::L1 => false,
        Input::Sharded { shard, .. } => shard == Shard::Height,
    };
    config.enable_kernel_stride_folding.unwrap_or(is_patchwise && layer.stride_divides_input() && input_can_fold)
}

/// A forward layer, folded if need be, on its cores.
struct Placed<'a> {
    run: Run<'a>,
    cores: Cores,
    fold: Pair,
    /// What the weight's channels on a core are padded to.
    alignment: usize,
    from_dram: bool,
}

impl<'a> Placed<'a> {
    fn new(given: &Layer, config: &'a Config, chip: &'a Chip) -> Result<Self> {
        let (layer, fold, is_matmul) = if folds(given, config) {
            (given.folded()?, given.stride, given.kernel == given.stride)
        } else {
            let is_pointwise = [given.kernel, given.stride, given.dilation] == [[1, 1]; 3] && !given.is_padded();
            (*given, [1, 1], is_pointwise && config.shard_layout != Some(Shard::Width))
        };
        ensure!(
            fold == [1, 1] || given.groups == 1 || !Layer { input: layer.input, ..*given }.is_depthwise_1d(),
            InvalidArgument,
            "a 1-D depthwise layer cannot fold its stride: ttnn would fold the repeated taps, and get another \
             layer's weight; turn enable_kernel_stride_folding off"
        );
        let run = Run { layer, output: layer.output(), is_matmul, config, chip };
        let from_dram = config.reads_dram() && !given.is_1d();

        let (resident, is_slice) = match config.input {
            _ if from_dram && !is_matmul => {
                let slices = Slices::of(&run)?;
                (Some(slices.first(&run)?), slices.count > 1)
            }
            Input::Sharded { shard, grid, col_major, width } => (Some(Cores::on(grid, shard, col_major, width)), false),
            Input::Dram | Input::L1 => (None, false),
        };
        let (cores, alignment) = match resident {
            Some(cores) if !config.reshard_if_not_optimal => {
                (cores, run.alignment(cores.shard, is_slice, Some(cores.width)))
            }
            _ => {
                let unset = || {
                    error!(
                        Unsupported,
                        "reshard_if_not_optimal needs a shard_layout, unless the input is interleaved in L1"
                    )
                };
                let shard = if resident.is_some() { config.shard_layout.ok_or_else(unset) } else { run.shard() }?;
                let cores =
                    run.place(shard, run.alignment(shard, is_slice, resident.map(|cores| cores.width)), run.step());
                let width = run.channels_per_core(cores.in_splits, run.alignment(shard, is_slice, None));
                (Cores { width, ..cores }, run.alignment(shard, false, Some(width)))
            }
        };
        ensure!(
            config.output_grid.is_none() || cores.shard == Shard::Block,
            InvalidArgument,
            "override_output_sharding_config needs block sharding"
        );
        // ttnn's own preparation ignores it, which is right only if the weight is the same on any cores.
        ensure!(
            !config.override_sharding_config
                || (cores.shard == Shard::Height
                    && config.shard_layout == Some(Shard::Height)
                    && !layer.is_depthwise_1d()),
            Unsupported,
            "override_sharding_config moves the layer to other cores than its weight is prepared for; it is planned \
             only with a height shard_layout, and not for 1-D depthwise layers"
        );
        Ok(Self { run, cores, fold, alignment, from_dram })
    }

    fn weights(&self) -> Result<Planned> {
        let Self { run, cores, fold, alignment, from_dram } = *self;
        let (layer, config, out_splits) = (&run.layer, run.config, run.out_splits(&cores));
        let broadcast_h = (layer.is_depthwise_1d() && layer.groups > 1).then(|| run.block_height(&cores));
        let channels = broadcast_h.map_or(layer.in_channels, |tiles| tiles * TILE);
        let shape = [1, 1, layer.kernel[0] * layer.kernel[1] * channels, layer.out_channels];

        let matrix = WeightOptions { dtype: Some(config.weights_dtype), fold, broadcast_h, ..Default::default() };
        if run.is_matmul && from_dram {
            return Ok(Planned { options: matrix, shape });
        }
        let in_splits = cores.in_splits;
        let padded = WeightOptions {
            in_channels_multiple: in_splits * alignment,
            out_channels_multiple: out_splits * TILE,
            ..matrix
        };
        // Blocks are sized as if the input had not been sliced.
        let block_channels = run.channels_per_core(in_splits, run.alignment(cores.shard, false, Some(cores.width)));
        let options = match (cores.shard, broadcast_h) {
            (Shard::Block, _) => {
                let (layout, full_inner) = (WeightLayout::BlockSharded, config.full_inner_dim);
                WeightOptions { layout, in_splits, out_splits, full_inner, ..padded }
            }
            (_, Some(block_h)) => WeightOptions { block_h, ..padded },
            (Shard::Height, None) if layer.is_depthwise_1d() => padded,
            (shard, None) => {
                let by_kernel_row = shard == Shard::Height && !config.enable_activation_reuse;
                let layout = if by_kernel_row { WeightLayout::RowPadded } else { WeightLayout::Matrix };
                WeightOptions { layout, block_h: run.block_width(shard, block_channels)?, ..padded }
            }
        };
        Ok(Planned { options, shape })
    }
}
