//! C callbacks whose `user_data` is a Python callable. It gets their pointers as integers.
//!
//! ctypes can make callbacks too, but those crash when a runtime's thread fires them during the exit.

use crate::errors::{self, check_status};
use crate::interpreter::{call, release_object, run_callback};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::ffi::{CStr, c_char, c_void};
use tenport_sys::*;

/// Calls the callable, and sends its exception on to whoever gets the status.
unsafe fn forward(
    callable: *mut c_void,
    arguments: impl for<'py> IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
) -> tenport_status_t {
    let failure = run_callback(|py| {
        let callable = Borrowed::from_ptr(py, callable.cast());
        call(&callable, arguments).err().map(|error| errors::send(py, error, Some(&callable)))
    });
    failure.flatten().map_or(TENPORT_OK, |message| tenport_set_last_error(TENPORT_ABORTED, message.as_ptr()))
}

/// Runs a C call that owns a reference to `callable` if it succeeds.
fn hand_over(
    callable: Bound<PyAny>,
    register: impl Send + FnOnce(*mut c_void, tenport_destructor_t) -> tenport_status_t,
) -> PyResult<()> {
    let (py, address) = (callable.py(), callable.as_ptr() as usize);
    check_status(py, py.detach(|| register(address as _, Some(release_object))))?;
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

/// The policy gets the tensor's name, its logical description, and the options to fill.
#[pyfunction]
pub unsafe fn set_layout_policy(context: usize, policy: Bound<PyAny>) -> PyResult<()> {
    unsafe extern "C" fn choose(
        callable: *mut c_void,
        name: *const c_char,
        logical: *const tenport_desc_t,
        stored: *mut tenport_convert_options_t,
    ) -> tenport_status_t {
        forward(callable, (name as usize, logical as usize, stored as usize))
    }
    hand_over(policy, |data, release| {
        tenport_context_set_named_layout_policy(context as _, Some(choose), data, release)
    })
}

/// The callback gets an exception or None. One that it raises has nobody to go to, and is printed.
#[pyfunction]
pub unsafe fn add_event_callback(event: usize, callback: Bound<PyAny>) -> PyResult<()> {
    unsafe extern "C" fn on_done(callable: *mut c_void, status: tenport_status_t, message: *const c_char) {
        run_callback(|py| {
            let callable = Borrowed::from_ptr(py, callable.cast());
            let message = CStr::from_ptr(message).to_string_lossy().into_owned();
            let failure = (status != TENPORT_OK).then(|| errors::exception(py, status, message).into_value(py));
            if let Err(error) = call(&callable, (failure,)) {
                error.write_unraisable(py, Some(&callable));
            }
        });
    }
    hand_over(callback, |data, release| tenport_event_add_callback(event as _, Some(on_done), data, release))
}

/// Both a `tenport_operand_fetch_t` and a `tenport_operand_store_t`, for a callable that the caller keeps alive.
#[pyfunction]
pub fn operand_callback_address() -> usize {
    unsafe extern "C" fn provide(callable: *mut c_void, operand: usize, shards: usize, count: usize) -> i32 {
        forward(callable, (operand, shards, count))
    }
    provide as *const () as usize
}
