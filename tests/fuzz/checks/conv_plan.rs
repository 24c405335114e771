//! Any layer, config and chip give a refusal, or options that hold the layer's whole weight.

use super::calls::*;
use super::input::Input;
use crate::capi::conv::*;
use crate::capi::conv_plan::*;
use crate::capi::desc::tenport_desc_t;

unsafe fn layer(input: &mut Input) -> tenport_conv_layer_t {
    let (groups, transposed) = (input.pick(&[1, 1, 2, 32]), input.below(4) == 0);
    let mut number = |usual: &[i64]| input.number(usual);
    tenport_conv_layer_t {
        groups,
        in_channels: number(&[groups, 3 * groups, 64, 960]),
        out_channels: number(&[groups, 3 * groups, 64, 960]),
        batch_size: number(&[0, 2, 8]),
        input_height: number(&[1, 7, 56, 224]),
        input_width: number(&[7, 56, 224, 1000]),
        kernel_height: number(&[1, 2, 3]),
        kernel_width: number(&[1, 2, 7]),
        stride_height: number(&[0, 2]),
        stride_width: number(&[0, 2, 7]),
        dilation_width: number(&[0, 0, 2]),
        padding_top: number(&[0, 0, 1]),
        padding_right: number(&[0, 0, 1, 9]),
        output_padding_width: number(&[0, transposed.into()]),
        has_bias: input.flag(),
        transposed: transposed.into(),
        ..init()
    }
}

unsafe fn config(input: &mut Input) -> tenport_conv_config_t {
    let mut number = |usual: &[i64]| input.number(usual) as i32;
    let (input_shard_layout, slice_type) = (number(&[0, 0, 0, 0, 2, 3, 4]), number(&[0, 0, 0, 1, 2, 3]));
    let sharded = i32::from(input_shard_layout != 0);
    tenport_conv_config_t {
        input_shard_layout,
        input_grid_x: sharded * number(&[1, 8]),
        input_grid_y: sharded * number(&[1, 5]),
        input_shard_width: sharded * number(&[8, 24, 32]),
        shard_layout: number(&[0, 0, 2, 3, 4]),
        enable_kernel_stride_folding: number(&[0, 0, 1, 2]),
        act_block_w_div: number(&[0, 0, 2]),
        input_shard_height: sharded * number(&[0, 49]),
        input_channels: number(&[0, 0, 0, 1024]),
        core_grid_x: number(&[0, 4]),
        core_grid_y: number(&[0, 3]),
        slice_type,
        num_slices: i32::from(slice_type != 0) * number(&[0, 1, 3]),
        act_block_h_override: input.number(&[0, 32, 96]),
        input_tiled: input.flag(),
        input_in_l1: input.flag(),
        output_row_major: input.flag(),
        transpose_shards: input.flag(),
        reshard_if_not_optimal: input.rarely().into(),
        override_sharding_config: input.rarely().into(),
        packer_l1_acc: input.flag(),
        ..init()
    }
}

pub unsafe fn plan(input: &mut Input) -> Option<()> {
    let (layer, config) = (layer(input), config(input));
    let (arch, grid_x) = (input.number(&[1, 2]) as i32, input.number(&[0, 0, 7]) as i32);
    let chip = tenport_chip_t { arch, grid_x, free_l1: input.number(&[0, 0, 200_000]) as i32, ..init() };
    let (mut options, mut label) = (init::<tenport_conv_options_t>(), [0; 4]);
    succeeds(tenport_conv_plan_bias(&layer, &config, &chip, &mut options, label.as_mut_ptr()));
    succeeds(tenport_conv_plan_weights(&layer, &config, &chip, &mut options, label.as_mut_ptr())).then_some(())?;

    let (mut weight, mut result) =
        (tenport_desc_t { dtype: options.dtype, rank: 4, ..init() }, init::<tenport_desc_t>());
    let [first, second] = match layer.transposed {
        0 => [layer.out_channels, layer.in_channels],
        _ => [layer.in_channels, layer.out_channels],
    };
    weight.shape[..4].copy_from_slice(&[first, second / layer.groups, layer.kernel_height, layer.kernel_width]);
    if succeeds(tenport_conv_describe_weights(&weight, layer.groups, &options, &mut result)) {
        assert!(result.shape[2] >= label[2] && result.shape[3] >= label[3] && label[3] == layer.out_channels);
    } else {
        let error = last_error();
        assert!(error.contains("overflows") || error.contains("it must be 1 to"), "{error}");
    }
    Some(())
}
