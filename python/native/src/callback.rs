//! Python's callables as the library's callbacks.

use crate::errors;
use crate::interpreter::{call, release_object, run_callback};
use crate::values::{FromPython, Object, ToPython, wrong_type};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenport_rs as rs;

/// A Python callable that the library may call and drop on any thread, up to the interpreter's exit.
pub struct Callback(usize);

from_python!(|object, name| -> Callback {
    object
        .is_callable()
        .then(|| Self(object.clone().into_ptr() as _))
        .ok_or_else(|| wrong_type(object, name, "callable"))
});

impl Callback {
    /// Runs `body` under the GIL, and sends its exception on to whoever gets the failure. The exit skips it.
    pub fn run<R: Default>(&self, body: impl FnOnce(&Bound<PyAny>) -> PyResult<R>) -> rs::Result<R> {
        let result = run_callback(|py| {
            // SAFETY: `self` holds a reference.
            let callable = unsafe { Borrowed::from_ptr(py, self.0 as _) };
            body(&callable).map_err(|error| errors::send(py, error, Some(&callable)))
        });
        result.unwrap_or(Ok(R::default()))
    }

    /// `arguments` is a tuple.
    pub fn call<R: Default + FromPython>(&self, arguments: impl ToPython) -> rs::Result<R> {
        self.run(|callable| R::from_python(&apply(callable, arguments)?, "the callback's result"))
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { release_object(self.0 as _) }
    }
}

pub fn apply<'py>(callable: &Bound<'py, PyAny>, arguments: impl ToPython) -> Object<'py> {
    call(callable, arguments.to_python(callable.py())?.cast_into::<PyTuple>()?)
}
