//! When ttnn folds a layer's stride into its channels, and the input that this leaves.

use super::config::{Config, Input, Shard, Shards};
use super::cores::Run;
use super::layer::{Layer, Pair};
use crate::error::{Result, ensure};

fn is_due(layer: &Layer, config: &Config) -> bool {
    let is_patchwise = layer.kernel == layer.stride && layer.dilation == [1, 1];
    let input_can_fold = match config.input {
        Input::Dram => !config.input_tiled || !layer.is_padded(),
        Input::L1 => false,
        Input::Sharded(shards) => shards.shard == Shard::Height,
    };
    let by_default = is_patchwise && layer.stride_divides_input() && input_can_fold;
    layer.transposed.is_none() && layer.stride != [1, 1] && config.enable_kernel_stride_folding.unwrap_or(by_default)
}

/// The run after any folding, and the stride that was folded.
pub fn fold_if_due(run: Run) -> Result<(Run, Pair)> {
    let Run { layer: given, config, chip, .. } = run;
    if !is_due(&given, &config) {
        return Ok((run, [1, 1]));
    }
    let layer = given.folded()?;
    ensure!(
        given.groups == 1 || !Layer { input: layer.input, ..given }.is_depthwise_1d(),
        InvalidArgument,
        "a 1-D depthwise layer cannot fold its stride: ttnn would fold the repeated taps, and get another \
         layer's weight; turn enable_kernel_stride_folding off"
    );
    ensure!(
        config.input_channels.is_none_or(|channels| channels == given.in_channels),
        Unsupported,
        "ttnn folds the stride of an input whose input_channels are not the layer's; turn \
         enable_kernel_stride_folding off"
    );
    let is_matmul = given.kernel == given.stride;
    ensure!(
        !config.reads_dram() || (is_matmul && config.shard_layout.is_none()),
        Unsupported,
        "from DRAM, ttnn's convolution folds the stride into the input but not into its own weight, which is right only \
         if the kernel equals the stride and there is no shard_layout; turn enable_kernel_stride_folding off"
    );
    let input = match config.input {
        Input::Sharded(shards) => {
            let stays_put = !is_matmul || config.shard_layout.is_none_or(|shard| shard == Shard::Height);
            ensure!(
                shards.shard == Shard::Height && shards.width == given.in_channels && stays_put,
                Unsupported,
                "a sharded input is planned with a folded stride only if it is sharded by height, without padded \
                 channels, and stays so; turn enable_kernel_stride_folding off"
            );
            Input::Sharded(Shards { height: 0, width: layer.in_channels, ..shards })
        }
        interleaved => interleaved,
    };
    let config = Config { input, input_tiled: false, input_channels: None, ..config };
    Ok((Run { is_matmul, ..Run::new(layer, config, chip) }, given.stride))
}
