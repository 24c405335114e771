//! How values cross between Python and the wrapper. PyO3's own traits cannot be implemented for another crate's types.

use crate::errors::raise;
use crate::interpreter::call_with;
use crate::package::in_python;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::PathBuf;
use tenport_rs as rs;

pub type Object<'py> = PyResult<Bound<'py, PyAny>>;
pub type List<T> = smallvec::SmallVec<[T; 8]>;

pub trait FromPython: Sized {
    /// `name` is the argument's, for messages.
    fn from_python(object: &Bound<PyAny>, name: &str) -> PyResult<Self>;
}

pub trait ToPython {
    fn to_python(self, py: Python<'_>) -> Object<'_>;
}

/// A struct that is read from keywords, or from a dict of them.
pub trait Options: Default {
    fn set(&mut self, name: &str, value: Option<&Bound<PyAny>>) -> PyResult<()>;
}

impl<T: Options> FromPython for T {
    fn from_python(object: &Bound<PyAny>, _: &str) -> PyResult<Self> {
        let mut fields = Self::default();
        for (name, value) in keywords(object)? {
            fields.set(name.extract()?, (!value.is_none()).then_some(&value))?;
        }
        Ok(fields)
    }
}

pub fn wrong_type(object: &Bound<PyAny>, name: &str, due: &str) -> PyErr {
    PyTypeError::new_err(format!("{name} is {object:?}; it must be {due}"))
}

pub fn wrong_value(object: &Bound<PyAny>, name: &str, due: &str) -> PyErr {
    PyValueError::new_err(format!("{name} is {object:?}; it must be {due}"))
}

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        from_python!(|object, name| -> $kind {
            object.extract().map_err(|error: PyErr| match error.is_instance_of::<PyOverflowError>(object.py()) {
                true => PyValueError::new_err(format!("{name} is {object}, which is out of range")),
                false => wrong_type(object, name, concat!("a number that fits ", stringify!($kind))),
            })
        });
        to_python!(|number: $kind, py| number.into_bound_py_any(py));
    )*};
}

numbers!(u8, u16, i32, u32, i64, u64, usize, f32, f64);

from_python!(|_object, _| -> () { Ok(()) });
from_python!(|object, _| -> bool { object.is_truthy() });
from_python!(|object, _| -> Py<PyAny> { Ok(object.clone().unbind()) });
from_python!(|object, name| -> String {
    Ok(object.cast::<PyString>().map_err(|_| wrong_type(object, name, "a string"))?.to_str()?.to_owned())
});
from_python!(|object, name| -> CString {
    let escaped = |_| object.call_method1("encode", ("utf-8", "surrogateescape"))?.extract::<Vec<u8>>();
    let text = object.cast::<PyString>().map_err(|_| wrong_type(object, name, "a string"))?;
    CString::new(text.to_str().map(Vec::from).or_else(escaped)?).map_err(|_| wrong_value(object, name, "without a NUL"))
});
from_python!(|object, _| -> PathBuf { in_python!(object.py(), fsdecode(object))?.extract() });
from_python!(<T> |object, name| -> Option<T> { (!object.is_none()).then(|| T::from_python(object, name)).transpose() });
// One value, or one string, stands for a list of one.
from_python!(<T> |object, name| -> Vec<T> {
    match call_with(&object.py().get_type::<PyTuple>(), object) {
        Ok(items) if !object.is_instance_of::<PyString>() => {
            items.cast::<PyTuple>()?.iter().map(|item| T::from_python(&item, name)).collect()
        }
        Err(error) if !error.is_instance_of::<PyTypeError>(object.py()) => Err(error),
        _ => Ok(vec![T::from_python(object, name)?]),
    }
});

to_python!(|(): (), py| Ok(py.None().into_bound(py)));
to_python!(|flag: bool, py| flag.into_bound_py_any(py));
to_python!(|extents: &[i64], py| Ok(PyTuple::new(py, extents)?.into_any()));
to_python!(|order: &[i32], py| Ok(PyTuple::new(py, order)?.into_any()));
to_python!(|text: String, py| text.into_bound_py_any(py));
to_python!(|text: CString, py| text.to_string_lossy().into_bound_py_any(py));
to_python!(|object: Py<PyAny>, py| Ok(object.into_bound(py)));
to_python!(|object: Bound<'_, PyAny>, py| object.unbind().to_python(py));
to_python!(<T> |value: Option<T>, py| value.map_or_else(|| ().to_python(py), |value| value.to_python(py)));
to_python!(<T> |result: PyResult<T>, py| result?.to_python(py));
to_python!(<T> |result: rs::Result<T>, py| result.map_err(raise).to_python(py));
to_python!(<T> |items: Vec<T>, py| {
    Ok(PyTuple::new(py, items.into_iter().map(|item| item.to_python(py)).collect::<PyResult<Vec<_>>>()?)?.into_any())
});
to_python!(<T> |entries: BTreeMap<String, T>, py| {
    let dict = PyDict::new(py);
    entries.into_iter().try_for_each(|(key, value)| dict.set_item(key, value.to_python(py)?))?;
    Ok(dict.into_any())
});

macro_rules! tuples {
    ($(($($kind:ident $at:tt),*))*) => {$(
        from_python!(<$($kind),*> |object, name| -> ($($kind,)*) {
            Ok(($($kind::from_python(&object.get_item($at)?, name)?,)*))
        });
        to_python!(<$($kind),*> |parts: ($($kind,)*), py| ($(parts.$at.to_python(py)?,)*).into_bound_py_any(py));
    )*};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// A count for a field in which C takes zero for the default.
pub struct Count(pub i64);

from_python!(|object, name| -> Count {
    Some(i64::from_python(object, name)?)
        .filter(|&count| count > 0)
        .map(Count)
        .ok_or_else(|| wrong_value(object, name, "at least 1"))
});

impl From<Count> for i64 {
    fn from(count: Count) -> Self {
        count.0
    }
}

/// The constant that a string or an enumeration's member names. `other` says what else the argument may be.
pub fn choose<T: Copy>(object: &Bound<PyAny>, name: &str, names: &[(&str, T)], other: &str) -> PyResult<T> {
    let is_text = object.is_instance_of::<PyString>();
    let member = if is_text { object.clone() } else { in_python!(object.py(), getattr(object, "name", ""))? };
    let given = member.extract::<&str>().unwrap_or_default();
    let known = names.iter().find(|known| known.0.eq_ignore_ascii_case(given));
    known.map(|known| known.1).ok_or_else(|| wrong_value(object, name, &format!("{other}one of {}", listed(names))))
}

pub fn listed<T>(names: &[(&str, T)]) -> String {
    names.iter().map(|known| known.0).collect::<Vec<_>>().join(", ")
}

/// Copies into a C struct's array, and gives the count for its field. The library refuses one that is too large.
pub fn fill<T: Copy>(array: &mut [T], values: &[T]) -> i32 {
    array.iter_mut().zip(values).for_each(|(entry, value)| *entry = *value);
    values.len().try_into().unwrap_or(i32::MAX)
}

/// Any mapping as a dict.
pub fn keywords<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let as_dict = || Ok(call_with(&object.py().get_type::<PyDict>(), object)?.cast_into()?);
    object.cast::<PyDict>().map_or_else(|_| as_dict(), |dict| Ok(dict.clone()))
}
