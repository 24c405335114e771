//! From Python's arguments to the options of a conversion.

use crate::errors::check_status;
use crate::interpreter::UnderGil;
use crate::package::in_python;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use std::collections::VecDeque;
use std::ffi::{CString, c_char};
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
#[inline(always)]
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
    if let Some(layout) = layout {
        static RECENT: Recent<(tenport_layout_t, Tag)> = Recent::new();
        (options.layout, options.layout_tag) = RECENT.get(layout, || parse_layout(layout))?;
    }
    Ok(options)
}

/// What the last few objects meant. Names and dtypes never change, and a program passes the same ones again and again.
struct Recent<T>(UnderGil<VecDeque<(Py<PyAny>, T)>>);

impl<T: Copy + Send> Recent<T> {
    const fn new() -> Self {
        Self(UnderGil::new(VecDeque::new()))
    }

    #[inline]
    fn get(&self, object: &Bound<PyAny>, parse: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
        let py = object.py();
        if let Some(known) = self.0.with(py, |recent| Some(recent.iter().find(|entry| entry.0.is(object))?.1)) {
            return Ok(known);
        }
        let meaning = parse()?;
        let _evicted = self.0.with(py, |recent| {
            recent.push_front((object.clone().unbind(), meaning));
            recent.split_off(recent.len().min(16))
        });
        Ok(meaning)
    }
}

#[inline]
pub fn parse_dtype(dtype: &Bound<PyAny>) -> PyResult<tenport_dtype_t> {
    static RECENT: Recent<tenport_dtype_t> = Recent::new();
    RECENT.get(dtype, || parse_new_dtype(dtype))
}

fn parse_new_dtype(dtype: &Bound<PyAny>) -> PyResult<tenport_dtype_t> {
    let py = dtype.py();
    let name = if dtype.is_instance_of::<PyString>() { dtype.clone() } else { in_python!(py, dtype_for(dtype))? };
    let (name, mut parsed) = (CString::new(name.extract::<&str>()?)?, TENPORT_DTYPE_DEFAULT);
    // SAFETY: both pointers are live.
    check_status(py, unsafe { tenport_dtype_parse(name.as_ptr(), &mut parsed) })?;
    Ok(parsed)
}

type Tag = [c_char; TENPORT_MAX_TAG_SIZE];

fn parse_layout(layout: &Bound<PyAny>) -> PyResult<(tenport_layout_t, Tag)> {
    // ttnn's layouts have our names.
    let named = if layout.is_instance_of::<PyString>() { None } else { layout.getattr_opt("name")? };
    let name = named.as_ref().unwrap_or(layout).extract::<&str>().unwrap_or_default();
    if let Some(known) = LAYOUTS.iter().find(|known| known.0.eq_ignore_ascii_case(name)) {
        return Ok((known.1, [0; TENPORT_MAX_TAG_SIZE]));
    }
    let tag = in_python!(layout.py(), result_tag(layout))?;
    let tag: &[u8] = tag.extract().map_err(|_| {
        let names = LAYOUTS.map(|known| known.0).join(", ");
        PyValueError::new_err(format!("layout is {layout:?}; it must be a tag, or one of {names}"))
    })?;
    Ok((TENPORT_LAYOUT_BLOCKED, std::array::from_fn(|at| tag.get(at).map_or(0, |&byte| byte as c_char))))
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

/// A struct of the C ABI that has no padding.
pub trait Unpadded {}

impl Unpadded for tenport_convert_options_t {}
impl Unpadded for tenport_conv_options_t {}
impl Unpadded for tenport_desc_t {}
impl Unpadded for tenport_dtype_t {}

pub fn bytes_of(fields: &impl Unpadded) -> &[u8] {
    // SAFETY: every byte belongs to a field.
    unsafe { std::slice::from_raw_parts((&raw const *fields).cast(), size_of_val(fields)) }
}

pub fn as_bytes<'py>(py: Python<'py>, fields: &impl Unpadded) -> Bound<'py, PyBytes> {
    PyBytes::new(py, bytes_of(fields))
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
