//! The way to the package's Python half. The package hands over `tenport._bridge`, so the extension imports nothing.

use crate::interpreter::{self, UnderGil};
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::collections::BTreeMap;
use std::sync::OnceLock;

static BRIDGE: OnceLock<Py<PyModule>> = OnceLock::new();

#[pyfunction]
pub fn bind(bridge: Py<PyModule>) {
    BRIDGE.get_or_init(|| bridge);
}

pub fn bridge(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    Ok(BRIDGE.get().ok_or_else(|| PyImportError::new_err("tenport is not fully imported yet"))?.bind(py))
}

/// Calls a function of `tenport._bridge`: `in_python!(py, to_numpy(tensor, copy))`.
macro_rules! in_python {
    ($py:expr, $function:ident($($argument:expr),*)) => {
        $crate::package::bridge($py)
            .and_then(|bridge| bridge.getattr(pyo3::intern!($py, stringify!($function))))
            .and_then(|function| $crate::interpreter::call(&function, ($($argument,)*)))
    };
}
pub(crate) use in_python;

/// A new instance of a class whose base is `T`. Its `__init__` is not run.
pub fn blank<'py, T: pyo3::PyTypeCheck>(class: &Bound<'py, PyAny>) -> PyResult<Bound<'py, T>> {
    Ok(interpreter::call_with(&class.getattr(pyo3::intern!(class.py(), "__new__"))?, class)?.cast_into()?)
}

/// The results of one function of the bridge, for values that getters give again and again.
pub struct Memo<K> {
    function: &'static str,
    results: UnderGil<BTreeMap<K, Py<PyAny>>>,
}

impl<K: Ord + Copy> Memo<K> {
    pub const fn new(function: &'static str) -> Self {
        Self { function, results: UnderGil::new(BTreeMap::new()) }
    }

    #[inline]
    pub fn get<'py>(&self, py: Python<'py>, arguments: K) -> PyResult<Bound<'py, PyAny>>
    where
        K: IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
    {
        if let Some(known) = self.results.with(py, |results| Some(results.get(&arguments)?.bind(py).clone())) {
            return Ok(known);
        }
        let result = interpreter::call(&bridge(py)?.getattr(self.function)?, arguments)?;
        self.results.with(py, |results| results.insert(arguments, result.clone().unbind()));
        Ok(result)
    }
}

/// What the last few objects meant. Types, names and dtypes never change, and a program passes the same ones again.
pub struct Recent<T> {
    /// They are kept alive, so that their addresses stay theirs.
    known: UnderGil<Vec<(Py<PyAny>, T)>>,
    limit: usize,
}

impl<T: Copy + Send> Recent<T> {
    pub const fn new(limit: usize) -> Self {
        Self { known: UnderGil::new(Vec::new()), limit }
    }

    #[inline]
    pub fn get(&self, object: &Bound<PyAny>, look_up: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
        let py = object.py();
        if let Some(meaning) = self.known.with(py, |known| Some(known.iter().find(|entry| entry.0.is(object))?.1)) {
            return Ok(meaning);
        }
        let meaning = look_up()?;
        let _evicted = self.known.with(py, |known| {
            known.insert(0, (object.clone().unbind(), meaning));
            known.split_off(known.len().min(self.limit))
        });
        Ok(meaning)
    }
}
