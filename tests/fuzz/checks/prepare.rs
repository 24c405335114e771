//! Any preparation gives a refusal, or the weight's own values and zeros, whatever layout it came in.

use super::calls::*;
use super::convert::{converted, distributed};
use super::input::Input;
use crate::capi::conv::*;
use crate::capi::convert::tenport_convert_options_t;
use crate::capi::desc::tenport_desc_t;
use crate::capi::mesh_tensor::tenport_mesh_tensor_gather;
use crate::mesh::MeshTensor;
use crate::tensor::{Tensor, TensorRef};
use std::sync::Arc;

/// `groups`, and the options.
unsafe fn arguments(input: &mut Input) -> (i64, tenport_conv_options_t) {
    let layout = input.number(&[0, 1, 2, 3, 4, 6]) as i32;
    let tiled = [TENPORT_WEIGHT_MATRIX, TENPORT_WEIGHT_ROW_PADDED, TENPORT_WEIGHT_BLOCK_SHARDED];
    let (folded, broadcast) = input.pick(&[(&[][..], &[][..]), (&[], &[]), (&tiled, &[]), (&[], &tiled)]);
    let mut count = |layouts: &[i32]| match layouts.contains(&layout) || input.rarely() {
        true => input.number(&[0, 0, 0, 1, 2, 2, 3, 4, 16]),
        false => 0,
    };
    let options = tenport_conv_options_t {
        layout,
        target_groups: count(&[layout]),
        in_channels_multiple: count(&[0, 1, 2, 3, 6]),
        out_channels_multiple: count(&[layout]),
        block_h: count(&[TENPORT_WEIGHT_MATRIX, TENPORT_WEIGHT_ROW_PADDED, TENPORT_WEIGHT_DEPTHWISE_BROADCAST]),
        block_w: count(&[TENPORT_WEIGHT_MATRIX, TENPORT_WEIGHT_ROW_PADDED]),
        in_splits: count(&[TENPORT_WEIGHT_BLOCK_SHARDED]),
        out_splits: count(&[TENPORT_WEIGHT_BLOCK_SHARDED]),
        full_inner: count(&[TENPORT_WEIGHT_BLOCK_SHARDED]) as u32,
        fold_height: count(folded),
        fold_width: count(folded),
        broadcast_h: count(broadcast),
        in_block: count(&[TENPORT_WEIGHT_CONV3D]),
        dtype: input.result_dtype(),
        order: input.number(&[0, 1, 2]) as i32,
        transposed: input.flag(),
        no_mirror: input.flag(),
        global_groups: input.flag(),
        saturate: input.flag(),
        ties_away: input.flag(),
        ..init()
    };
    (input.number(&[1, 1, 2, 3, 4, 8, 16, 17]), options)
}

/// The calls that need no data, for descriptions that are invalid or too large to make.
pub unsafe fn describe(input: &mut Input, desc: &tenport_desc_t) {
    let ((groups, options), mut target) = (arguments(input), 0);
    succeeds(tenport_conv_describe_weights(desc, groups, &options, &mut init()));
    succeeds(tenport_conv_describe_bias(desc, &options, &mut init()));
    if succeeds(tenport_conv_pick_target_groups(desc, groups, &options, &mut target)) {
        assert_eq!(groups % target, 0);
    }
}

unsafe fn prepared(weight: &TensorRef, groups: i64, options: &tenport_conv_options_t) -> Option<TensorRef> {
    three_forms(
        |out| tenport_conv_describe_weights(&described(weight), groups, options, out),
        |out| tenport_conv_prepare_weights(handle(weight), groups, options, out),
        |buffer, size| tenport_conv_prepare_weights_into(handle(weight), groups, options, buffer, size),
    )
}

/// Preparation only moves values, so without a cast it keeps the number of each nonzero byte, or of set bits.
unsafe fn assert_only_moved(source: &TensorRef, result: &Tensor, repeats: usize) -> Option<()> {
    let dtype = source.desc().dtype();
    if dtype == result.desc().dtype() && !dtype.is_encoded() {
        let census = |tensor: &Tensor, times: usize| {
            let mut counts = [0; 256];
            for &byte in tensor.bytes().iter() {
                let (kind, count) = if dtype.is_subbyte() { (1, byte.count_ones()) } else { (byte, 1) };
                counts[usize::from(kind)] += count as usize * times;
            }
            counts[1..].to_vec()
        };
        assert!(census(&*converted(source, &init())?, repeats) == census(result, 1), "{:?}", source.desc());
    }
    Some(())
}

pub unsafe fn weights(input: &mut Input, weight: &TensorRef) -> Option<()> {
    let (groups, options) = arguments(input);
    let result = prepared(weight, groups, &options)?;
    if !weight.desc().dtype().is_encoded() {
        let subbyte_padded = weight.desc().element().is_padded().into();
        let contiguous = converted(weight, &tenport_convert_options_t { subbyte_padded, ..init() })?;
        assert!(prepared(&contiguous, groups, &options)?.bytes() == result.bytes());
    }
    let broadcasts = options.layout == TENPORT_WEIGHT_DEPTHWISE_BROADCAST;
    let tiles = if broadcasts { options.block_h.max(1) } else { options.broadcast_h };
    assert_only_moved(weight, &result, (32 * tiles as usize).max(1))
}

pub unsafe fn bias(input: &mut Input, bias: &TensorRef) -> Option<()> {
    let options = &arguments(input).1;
    let result = three_forms(
        |out| tenport_conv_describe_bias(&described(bias), options, out),
        |out| tenport_conv_prepare_bias(handle(bias), options, out),
        |buffer, size| tenport_conv_prepare_bias_into(handle(bias), options, buffer, size),
    )?;
    assert_only_moved(bias, &result, 1)
}

pub unsafe fn mesh_weights(input: &mut Input, weight: &TensorRef) -> Option<()> {
    let (spread, (groups, options)) = (distributed(input, weight)?, arguments(input));
    // These come first, because they stop at results that are too large to make.
    let (whole, shards): (_, Vec<_>) = match options.global_groups {
        0 => (None, spread.present().map(|(_, shard)| prepared(shard, groups, &options)).collect::<Option<_>>()?),
        _ => (Some(prepared(weight, groups, &options)?), Vec::new()),
    };
    let result: Arc<MeshTensor> =
        produced(|out| tenport_conv_prepare_mesh_weights(handle(&spread), groups, &options, out))?;
    for ((_, shard), due) in result.present().zip(shards) {
        assert!(shard.bytes() == due.bytes());
    }
    let whole = whole.filter(|whole| whole.desc().is_strided())?;
    let gathered: TensorRef = produced(|out| tenport_mesh_tensor_gather(handle(&result), &init(), out))?;
    assert!(weight.desc().dtype().is_encoded() || gathered.bytes() == whole.bytes());
    Some(())
}
