//! Preparing a convolution's weight or bias.

use crate::options::Tagged;
use crate::output::Output;
use crate::packing;
use crate::tensor::Tensor;
use crate::values::{Count, Options, keywords};
use crate::wait::interruptible;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use tenport_rs::{self as rs, Packing, Preparation, sys::*};

choices!(Order(i32): "oihw" = TENPORT_ORDER_OIHW, "hwio" = TENPORT_ORDER_HWIO, "ohwi" = TENPORT_ORDER_OHWI);
choices! { Weights(i32):
    "matrix" = TENPORT_WEIGHT_MATRIX, "dense" = TENPORT_WEIGHT_DENSE, "row_padded" = TENPORT_WEIGHT_ROW_PADDED,
    "block_sharded" = TENPORT_WEIGHT_BLOCK_SHARDED, "depthwise_broadcast" = TENPORT_WEIGHT_DEPTHWISE_BROADCAST,
    "conv3d" = TENPORT_WEIGHT_CONV3D, "blocked" = TENPORT_WEIGHT_BLOCKED, "xnnpack" = TENPORT_WEIGHT_XNNPACK,
    "xnnpack_depthwise" = TENPORT_WEIGHT_XNNPACK_DEPTHWISE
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

/// A preparation, and the side data that goes with it.
pub struct How(Preparation, Option<(Packing, i64)>);

// A weight's groups, or None for a bias, and then the options.
from_python!(|pair, _| -> How {
    let groups = Option::<i64>::from_python(&pair.get_item(0)?, "groups")?;
    let (mut options, mut packing, mut panel) = (rs::ConvOptions::default(), None::<Packing>, None);
    for (name, value) in keywords(&pair.get_item(1)?)? {
        let (name, given) = (name.extract()?, (!value.is_none()).then_some(&value));
        if name != "panel" && !packing::KEYWORDS.contains(&name) {
            options.set(name, given).map_err(|error| with_more_keywords(pair.py(), error))?;
        } else if groups.is_none() && given.is_some() {
            return Err(PyValueError::new_err(format!("{name} is set, but packed weights hold their own bias")));
        } else if name == "panel" {
            panel = given.cloned();
        } else if given.is_some() {
            packing.get_or_insert_default().set(name, given)?;
        }
    }
    panel.map(|panel| packing::set_panel(packing.get_or_insert_default(), &panel, options.layout)).transpose()?;
    Ok(Self(Preparation { groups, options }, packing.zip(groups)))
});

fn with_more_keywords(py: Python, error: PyErr) -> PyErr {
    match error.value(py).to_string() {
        text if text.starts_with("unexpected keyword") => {
            PyTypeError::new_err(format!("{text}, panel, {}", packing::KEYWORDS.join(", ")))
        }
        _ => error,
    }
}

/// Calls the method of this name that a `Packing` has, or else the `Preparation`'s.
macro_rules! either {
    ($how:ident.$method:ident($source:expr $(, $more:expr)?)) => {
        match &$how.1 {
            Some((packing, groups)) => packing.$method($source, *groups, &$how.0.options $(, $more)?),
            None => $how.0.$method($source $(, $more)?),
        }
    };
}

impl How {
    pub fn compile(&self, weight: &rs::Desc) -> rs::Result<rs::Program> {
        match self {
            Self(how, Some((packing, groups))) => packing.compile(weight, *groups, &how.options),
            Self(how, None) => rs::Program::conv_weights(weight, how.groups.unwrap_or(1), &how.options),
        }
    }
}

functions! { |py|
    fn conv_describe(source: rs::Desc, how: How) = either!(how.describe(&source));
    fn conv_prepare(source: Tensor, how: How) = interruptible(py, || either!(how.prepare(&source)));
    fn conv_prepare_mesh(source: rs::MeshTensor, how: How) = interruptible(py, || either!(how.prepare_mesh(&source)));
    fn conv_prepare_into(source: Tensor, how: How, out: Output) = {
        let result = source.describe().and_then(|source| either!(how.describe(&source)));
        out.fill(py, result, |bytes| either!(how.prepare_into(&source, bytes)))
    };
    fn conv_pick_target_groups(weight: rs::Desc, groups: i64, options: rs::ConvOptions) =
        weight.pick_target_groups(groups, &options);
}
