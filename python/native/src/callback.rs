//! C callbacks whose `user_data` is a Python callable. It gets their pointers as integers.
//!
//! ctypes can make callbacks too, but those crash when a runtime's thread fires them during the exit.

use crate::errors::{self, check_status};
use crate::interpreter::{call, release_object, run_callback};
use crate::values::{FromPython, Object, ToPython, wrong_type};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::ffi::c_void;
use tenport_rs::{self as rs, sys::*};

/// A Python callable that the library may call and drop on any thread, up to the interpreter's exit.
pub struct Callback(usize);

from_python!(|object, name| -> Callback {
    object
        .is_callable()
        .then(|| Self(object.clone().into_ptr() as _))
        .ok_or_else(|| wrong_type(object, name, "callable"))
});

impl Callback {
    /// Runs `body` under the GIL, and sends its exception on to whoever gets the failure. During the exit it is skipped.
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

/// Calls the callable, and sends its exception on to whoever gets the status.
unsafe fn forward(
    callable: *mut c_void,
    arguments: impl for<'py> IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
) -> tenport_status_t {
    let failure = run_callback(|py| {
        let callable = Borrowed::from_ptr(py, callable.cast());
        call(&callable, arguments).err().map(|error| errors::send(py, error, Some(&callable)))
    });
    rs::status_of(failure.flatten().map_or(Ok(()), Err))
}

/// Runs a C call that owns a reference to `callable` if it succeeds.
fn hand_over(
    callable: Bound<PyAny>,
    register: impl Send + FnOnce(*mut c_void, tenport_destructor_t) -> tenport_status_t,
) -> PyResult<()> {
    let (py, address) = (callable.py(), callable.as_ptr() as usize);
    check_status(py.detach(|| register(address as _, Some(release_object))))?;
    std::mem::forget(callable);
    Ok(())
}

/// The callback gets the op. `out_id` is the address of a `uint64_t`.
#[pyfunction]
pub unsafe fn subscribe(hooks: usize, points: u32, callback: Bound<PyAny>, out_id: usize) -> PyResult<()> {
    unsafe extern "C" fn on_op(callable: *mut c_void, op: *mut tenport_op_t) -> tenport_status_t {
        forward(callable, (op as usize,))
    }
    hand_over(callback, |data, release| {
        tenport_hooks_subscribe(hooks as _, points, Some(on_op), data, release, out_id as _)
    })
}

/// Both a `tenport_operand_fetch_t` and a `tenport_operand_store_t`, for a callable that the caller keeps alive.
#[pyfunction]
pub fn operand_callback_address() -> usize {
    unsafe extern "C" fn provide(callable: *mut c_void, operand: usize, shards: usize, count: usize) -> i32 {
        forward(callable, (operand, shards, count))
    }
    provide as *const () as usize
}
