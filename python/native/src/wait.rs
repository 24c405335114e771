//! Waits and long calls that heed Ctrl-C. Python runs signal handlers only between C calls, so a long call runs them as
//! it goes, a wait is cut into slices, and a call that reads a tensor waits here first.

use crate::errors::{forget_last_error, raise, send};
use crate::interpreter::{IS_OWN_CALL, run_callback};
use crate::openmp::{self, is_main_thread};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tenport_rs::{self as rs, sys::TENPORT_TIMED_OUT};

const SLICE: Duration = Duration::from_millis(100);

/// Makes a call whose work grows with a tensor, without the GIL. A signal handler's exception cancels it.
///
/// The call must run no op callback or provider of a C runtime, whose own calls would be cancelled too.
pub fn interruptible<T: Send>(py: Python, call: impl FnOnce() -> rs::Result<T> + Send) -> rs::Result<T> {
    // It is kept here, because a call of several passes may make light of one that fails.
    let raised = Arc::new(OnceLock::<rs::Error>::new());
    let kept = raised.clone();
    let progress = move |_| match kept.get() {
        Some(error) => Err(error.clone()),
        None => run_signal_handlers().inspect_err(|error| _ = kept.set(error.clone())),
    };
    let watch = rs::Executor { progress: Some(Box::new(progress)), ..openmp::executor() };
    let (was_own, result) = (IS_OWN_CALL.replace(true), py.detach(|| watch.during(call)));
    IS_OWN_CALL.set(was_own);
    raised.get().map_or(result?, |error| Err(error.clone()))
}

fn run_signal_handlers() -> rs::Result<()> {
    thread_local!(static DUE: Cell<Instant> = Cell::new(Instant::now()));
    let (due, start) = (DUE.get(), Instant::now());
    // Only the main thread has handlers.
    if start < due || !IS_OWN_CALL.get() || !is_main_thread() {
        return Ok(());
    }
    let result = run_callback(|py| {
        // Another thread may have kept the GIL. Asking less often then keeps the waits to about 2% of the time.
        DUE.set(start + (start.elapsed() * 50).min(Duration::from_secs(1)));
        py.check_signals().map_err(|error| send(py, error, None))
    });
    result.unwrap_or(Ok(()))
}

/// Whether the event completed within `timeout` seconds, with success or not.
pub fn wait_for_event(py: Python, event: &rs::Event, timeout: Option<f64>) -> PyResult<bool> {
    if timeout.is_some_and(f64::is_nan) {
        return Err(PyValueError::new_err("timeout is nan; it must be a number of seconds, or None"));
    }
    let start = Instant::now();
    while !event.is_complete() {
        let left = timeout.unwrap_or(f64::INFINITY) - start.elapsed().as_secs_f64();
        if left <= 0.0 {
            return Ok(false);
        }
        match py.detach(|| event.wait(Duration::from_secs_f64(left.min(SLICE.as_secs_f64())))) {
            Err(error) if error.status != TENPORT_TIMED_OUT && !event.is_complete() => return Err(raise(error)),
            _ => forget_last_error(),
        }
        py.check_signals()?;
    }
    Ok(true)
}

/// Waits for the transfer that fills a tensor. If it failed, the call that follows says so.
#[inline]
pub fn wait_for_tensor(py: Python, tensor: &rs::Tensor) -> PyResult<()> {
    if tensor.is_ready() { Ok(()) } else { wait_for_event(py, &tensor.ready(), None).map(drop) }
}
