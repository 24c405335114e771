//! From Python's arguments to the options of a conversion.

use crate::errors::check_status;
use crate::package::in_python;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use std::ffi::CString;
use tenport_sys::*;

const LAYOUTS: [(&str, tenport_layout_t); 5] = [
    ("default", TENPORT_LAYOUT_DEFAULT),
    ("row_major", TENPORT_LAYOUT_ROW_MAJOR),
    ("strided", TENPORT_LAYOUT_STRIDED),
    ("tile", TENPORT_LAYOUT_TILE),
    ("blocked", TENPORT_LAYOUT_BLOCKED),
];

pub fn layout_name(layout: tenport_layout_t) -> Option<&'static str> {
    LAYOUTS.iter().find(|known| known.1 == layout).map(|known| known.0)
}

/// Any object, by its truth.
pub struct Flag(pub bool);

impl FromPyObject<'_, '_> for Flag {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        object.is_truthy().map(Self)
    }
}

/// The arguments of `Tensor.convert`, with the flags in its order.
pub fn parse(
    dtype: Option<&Bound<PyAny>>,
    layout: Option<&Bound<PyAny>>,
    tile: Option<&Bound<PyAny>>,
    pad_value: Option<f64>,
    flags: [Flag; 3],
) -> PyResult<tenport_convert_options_t> {
    let [tile_height, tile_width] = tile.map_or(Ok([0; 2]), parse_tile)?;
    let [saturate, ties_away, subbyte_padded] = flags.map(|flag| flag.0.into());
    let mut options = tenport_convert_options_t {
        dtype: dtype.map_or(Ok(TENPORT_DTYPE_DEFAULT), parse_dtype)?,
        tile_height,
        tile_width,
        pad_value: pad_value.unwrap_or_default(),
        saturate,
        ties_away,
        subbyte_padded,
        ..Default::default()
    };
    layout.map_or(Ok(()), |layout| parse_layout(layout, &mut options))?;
    Ok(options)
}

pub fn parse_dtype(dtype: &Bound<PyAny>) -> PyResult<tenport_dtype_t> {
    let py = dtype.py();
    let name = if dtype.is_instance_of::<PyString>() { dtype.clone() } else { in_python!(py, dtype_for(dtype))? };
    let (name, mut parsed) = (CString::new(name.extract::<&str>()?)?, TENPORT_DTYPE_DEFAULT);
    // SAFETY: both pointers are live.
    check_status(py, unsafe { tenport_dtype_parse(name.as_ptr(), &mut parsed) })?;
    Ok(parsed)
}

fn parse_layout(layout: &Bound<PyAny>, options: &mut tenport_convert_options_t) -> PyResult<()> {
    // ttnn's layouts have our names.
    let named = if layout.is_instance_of::<PyString>() { None } else { layout.getattr_opt("name")? };
    let name = named.as_ref().unwrap_or(layout).extract::<&str>().unwrap_or_default();
    if let Some(known) = LAYOUTS.iter().find(|known| known.0.eq_ignore_ascii_case(name)) {
        options.layout = known.1;
        return Ok(());
    }
    let tag = in_python!(layout.py(), result_tag(layout))?;
    let tag: &[u8] = tag.extract().map_err(|_| {
        let names = LAYOUTS.map(|known| known.0).join(", ");
        PyValueError::new_err(format!("layout is {layout:?}; it must be a tag, or one of {names}"))
    })?;
    options.layout = TENPORT_LAYOUT_BLOCKED;
    options.layout_tag.iter_mut().zip(tag).for_each(|(field, &byte)| *field = byte as _);
    Ok(())
}

fn parse_tile(tile: &Bound<PyAny>) -> PyResult<[i32; 2]> {
    let sides = if tile.is_instance_of::<PyTuple>() { tile.clone() } else { in_python!(tile.py(), tile_sides(tile))? };
    match sides.extract::<[i32; 2]>() {
        Ok([height, width]) if height > 0 && width > 0 => Ok([height, width]),
        _ => Err(PyValueError::new_err(format!(
            "tile is {tile}, which is out of range; it must be a positive height and width"
        ))),
    }
}

/// An options struct. Those can grow, so they have no padding.
pub trait Options {}

impl Options for tenport_convert_options_t {}
impl Options for tenport_conv_options_t {}

pub fn as_bytes<'py>(py: Python<'py>, options: &impl Options) -> Bound<'py, PyBytes> {
    // SAFETY: every byte belongs to a field.
    PyBytes::new(py, unsafe { std::slice::from_raw_parts((&raw const *options).cast(), size_of_val(options)) })
}

/// The bytes of a `tenport_convert_options_t`, for the calls that go through ctypes.
#[pyfunction]
#[pyo3(signature = (
    dtype=None, layout=None, *,
    tile=None, pad_value=None, saturate=Flag(false), ties_away=Flag(false), subbyte_padded=Flag(false)
))]
#[allow(clippy::too_many_arguments)]
pub fn convert_options<'py>(
    py: Python<'py>,
    dtype: Option<&Bound<PyAny>>,
    layout: Option<&Bound<PyAny>>,
    tile: Option<&Bound<PyAny>>,
    pad_value: Option<f64>,
    saturate: Flag,
    ties_away: Flag,
    subbyte_padded: Flag,
) -> PyResult<Bound<'py, PyBytes>> {
    Ok(as_bytes(py, &parse(dtype, layout, tile, pad_value, [saturate, ties_away, subbyte_padded])?))
}
