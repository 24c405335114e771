//! Preparing a convolution's weight or bias.

use crate::options::Tagged;
use crate::output::Output;
use crate::tensor::Tensor;
use crate::values::{Count, FromPython};
use crate::wait::interruptible;
use pyo3::prelude::*;
use tenport_rs::{self as rs, Preparation, sys::*};

choices!(Order(i32): "oihw" = TENPORT_ORDER_OIHW, "hwio" = TENPORT_ORDER_HWIO, "ohwi" = TENPORT_ORDER_OHWI);
choices! { Weights(i32):
    "matrix" = TENPORT_WEIGHT_MATRIX, "dense" = TENPORT_WEIGHT_DENSE, "row_padded" = TENPORT_WEIGHT_ROW_PADDED,
    "block_sharded" = TENPORT_WEIGHT_BLOCK_SHARDED, "depthwise_broadcast" = TENPORT_WEIGHT_DEPTHWISE_BROADCAST,
    "conv3d" = TENPORT_WEIGHT_CONV3D, "blocked" = TENPORT_WEIGHT_BLOCKED
}

options! { rs::ConvOptions:
    dtype, order as Order, transposed as bool, target_groups as Count, in_channels_multiple as Count,
    out_channels_multiple as Count, block_h as Count, block_w as Count, in_splits as Count, out_splits as Count,
    full_inner as bool, fold_height as Count, fold_width as Count, broadcast_h as Count, in_block as Count,
    global_groups as bool, saturate as bool, ties_away as bool;
    mirror: bool => |options, mirror| options.no_mirror = (!mirror).into(),
    layout: WeightLayout => |options, layout| (options.layout, options.layout_tag) = layout.0.fields()?
}
record! { rs::ConvOptions:
    layout as Weights, dtype as rs::DType, target_groups, in_channels_multiple, out_channels_multiple, block_h, block_w,
    in_splits, out_splits, fold_height, fold_width, broadcast_h, in_block, transposed, full_inner
}

struct WeightLayout(Tagged);

from_python!(|layout, _| -> WeightLayout { Tagged::read(layout, Weights::NAMES, TENPORT_WEIGHT_BLOCKED).map(Self) });
// A weight's groups, or None for a bias, and then the options.
from_python!(|pair, _| -> Preparation {
    FromPython::from_python(pair, "groups").map(|(groups, options)| Self { groups, options })
});

pub fn prepared(how: &Preparation, source: &Tensor) -> rs::Result<rs::Desc> {
    how.describe(&source.describe()?)
}

functions! { |py|
    fn conv_describe(source: rs::Desc, how: Preparation) = how.describe(&source);
    fn conv_prepare(source: Tensor, how: Preparation) = interruptible(py, || how.prepare(&source));
    fn conv_prepare_mesh(source: rs::MeshTensor, how: Preparation) = interruptible(py, || how.prepare_mesh(&source));
    fn conv_prepare_into(source: Tensor, how: Preparation, out: Output) =
        out.fill(py, prepared(&how, &source), |bytes| how.prepare_into(&source, bytes));
    fn conv_pick_target_groups(weight: rs::Desc, groups: i64, options: rs::ConvOptions) =
        weight.pick_target_groups(groups, &options);
}
