//! Dtypes, devices, layouts and the options of a conversion, as Python names them.

use crate::errors::raise;
use crate::package::{Memo, Recent, in_python};
use crate::values::{choose, listed};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use std::ffi::c_char;
use tenport_rs::{self as rs, sys::*};

choices! { Layout(i32):
    "default" = TENPORT_LAYOUT_DEFAULT, "row_major" = TENPORT_LAYOUT_ROW_MAJOR, "strided" = TENPORT_LAYOUT_STRIDED,
    "tile" = TENPORT_LAYOUT_TILE, "blocked" = TENPORT_LAYOUT_BLOCKED
}

options! { rs::ConvertOptions: dtype, pad_value, saturate as bool, ties_away as bool, subbyte_padded as bool;
    layout: LayoutFields => |options, layout| (options.layout, options.layout_tag) = layout,
    tile: Tile => |options, tile| Tile(options.tile_height, options.tile_width) = tile
}

from_python!(|object, name| -> tenport_dtype_t { Ok(rs::DType::from_python(object, name)?.0) });
from_python!(|object, _| -> rs::DType {
    static RECENT: Recent<rs::DType> = Recent::new(16);
    RECENT.get(object, || {
        let is_name = object.is_instance_of::<PyString>();
        let name = if is_name { object.clone() } else { in_python!(object.py(), DType(object))? };
        name.extract::<&str>()?.parse().map_err(raise)
    })
});
to_python!(|dtype: rs::DType, py| {
    static DTYPES: Memo<(u8, u8, u16)> = Memo::new("dtype_coded");
    DTYPES.get(py, (dtype.0.code, dtype.0.bits, dtype.0.lanes))
});
to_python!(|device: tenport_device_t, py| {
    static DEVICES: Memo<(i32, i32)> = Memo::new("Device");
    DEVICES.get(py, (device.device_type, device.device_id))
});

/// A `layout` argument: one of C's constants, or else oneDNN's tag or XLA's layout.
#[derive(Default)]
pub struct Tagged {
    pub named: i32,
    pub tag: Option<String>,
}

/// The `layout` and `layout_tag` of C's options.
type LayoutFields = (i32, [c_char; TENPORT_MAX_TAG_SIZE]);

impl Tagged {
    /// `blocked` is the constant that goes with a tag.
    pub fn read(layout: &Bound<PyAny>, names: &[(&str, i32)], blocked: i32) -> PyResult<Self> {
        let is_tag = |text: &&str| !names.iter().any(|known| known.0.eq_ignore_ascii_case(text));
        let Some(tag) = layout.cast::<PyString>().ok().and_then(|text| text.to_str().ok()).filter(is_tag) else {
            return Ok(Self { named: choose(layout, "layout", names, "a tag, or ")?, tag: None });
        };
        rs::layout_tag(tag).map_err(raise)?;
        // A plain word is more often a misspelt name than a tag.
        if tag.chars().all(|letter| letter.is_lowercase() || letter == '_') {
            let mut desc = rs::Desc::new(rs::DType::FLOAT32, &[0; TENPORT_MAX_RANK][..tag.len().min(TENPORT_MAX_RANK)]);
            let hint = |error| rs::Error::invalid(format!("{error}. It must be a tag, or one of {}", listed(names)));
            desc.parse_layout(tag).map_err(hint).map_err(raise)?;
        }
        Ok(Self { named: blocked, tag: Some(tag.into()) })
    }

    pub fn fields(&self) -> PyResult<LayoutFields> {
        Ok((self.named, rs::layout_tag(self.tag.as_deref().unwrap_or_default()).map_err(raise)?))
    }
}

from_python!(|object, _| -> Tagged { Self::read(object, Layout::NAMES, TENPORT_LAYOUT_BLOCKED) });
from_python!(|object, name| -> LayoutFields {
    static RECENT: Recent<LayoutFields> = Recent::new(16);
    RECENT.get(object, || Tagged::from_python(object, name)?.fields())
});

/// A height and a width.
#[derive(Default)]
pub struct Tile(pub i32, pub i32);

from_python!(|tile, _| -> Tile {
    let sides = if tile.is_instance_of::<PyTuple>() { tile.clone() } else { in_python!(tile.py(), tile_sides(tile))? };
    match sides.extract::<[i32; 2]>() {
        Ok([height, width]) if height > 0 && width > 0 => Ok(Self(height, width)),
        _ => Err(PyValueError::new_err(format!(
            "tile is {tile}, which is out of range; it must be a positive height and width"
        ))),
    }
});
