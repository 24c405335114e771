//! The options of a weight that describe its side data.

use crate::values::{Count, FromPython, wrong_type, wrong_value};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenport_rs::{Packing, SideField, sys::*};

choices!(Place(i32): "head" = TENPORT_FIELD_HEAD, "tail" = TENPORT_FIELD_TAIL, "end" = TENPORT_FIELD_END);
choices!(Compensation(u32): "s8s8" = TENPORT_COMPENSATION_S8S8, "zero_point" = TENPORT_COMPENSATION_ZERO_POINT);

/// `panel` apart, whose meaning depends on the layout.
pub const KEYWORDS: [&str; 8] =
    ["bias", "scale", "input_zero_point", "compensation", "scale_adjust", "fields", "panel_taps", "panel_rotation"];

options! { Packing: input_zero_point, fields, panel_taps as Count, panel_rotation as Count;
    bias: Vector => |packing, Vector(values)| packing.bias = Some(values),
    scale: Vector => |packing, Vector(values)| packing.scale = Some(values),
    compensation: Vec<Compensation> => |packing, kinds| {
        packing.compensation = kinds.iter().fold(0, |bits, kind| bits | kind.0)
    },
    scale_adjust: Adjustment => |packing, Adjustment(factor)| packing.scale_adjust = factor
}

struct Vector(tenport_rs::Tensor);

from_python!(|object, name| -> Vector {
    FromPython::from_python(object, name).map(Self).map_err(|error| {
        match error.is_instance_of::<PyTypeError>(object.py()) {
            true => wrong_type(object, name, "a tensor with an entry for each output channel"),
            false => error,
        }
    })
});

/// In C, zero would mean the default.
struct Adjustment(f64);

from_python!(|object, name| -> Adjustment {
    let factor = Some(f64::from_python(object, name)?).filter(|&factor| factor != 0.0);
    factor.map(Self).ok_or_else(|| wrong_value(object, name, "1 or 0.5"))
});

from_python!(|field, _| -> SideField {
    if !field.cast::<PyTuple>().is_ok_and(|parts| parts.len() == 4) {
        return Err(wrong_type(field, "an entry of fields", "a tenport.SideField"));
    }
    let (Place(place), dtype, values, sum_factor) = FromPython::from_python(field, "a SideField's member")?;
    Ok(Self { values, dtype, place, sum_factor })
});

pub fn set_panel(packing: &mut Packing, panel: &Bound<PyAny>, layout: i32) -> PyResult<()> {
    let is_free = packing.panel_taps == 0 && packing.panel_rotation == 0;
    match (layout, &Vec::<Count>::from_python(panel, "panel")?[..]) {
        (TENPORT_WEIGHT_XNNPACK, [nr, kr]) => (packing.panel_outputs, packing.panel_inputs) = (nr.0, kr.0),
        (TENPORT_WEIGHT_XNNPACK, [nr, kr, sr]) if is_free => {
            (packing.panel_outputs, packing.panel_inputs, packing.panel_rotation) = (nr.0, kr.0, sr.0)
        }
        (TENPORT_WEIGHT_XNNPACK_DEPTHWISE, [channels, taps]) if is_free => {
            (packing.panel_outputs, packing.panel_taps) = (channels.0, taps.0)
        }
        _ => {
            let due = "(nr, kr) or (nr, kr, sr) for the xnnpack layout, or (channels, taps) for xnnpack_depthwise, and \
                       stands for panel_rotation and panel_taps there; other layouts have no use for it";
            return Err(wrong_value(panel, "panel", due));
        }
    }
    Ok(())
}
