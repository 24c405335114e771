//! Waits that heed Ctrl-C. Python runs signal handlers only between C calls, so a wait is cut into slices, and a call
//! that reads a tensor waits here first.

use crate::errors::{check_status, forget_last_error};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::time::{Duration, Instant};
use tenport_sys::*;

const SLICE: Duration = Duration::from_millis(100);

/// Whether the event completed within `timeout` seconds, with success or not.
#[pyfunction]
#[pyo3(signature = (event, timeout, /))]
pub unsafe fn wait_for_event(py: Python, event: usize, timeout: Option<f64>) -> PyResult<bool> {
    if timeout.is_some_and(f64::is_nan) {
        return Err(PyValueError::new_err("timeout is nan; it must be a number of seconds, or None"));
    }
    let mut start = None;
    while !tenport_event_is_complete(event as _) {
        let left = timeout.unwrap_or(f64::INFINITY) - start.get_or_insert_with(Instant::now).elapsed().as_secs_f64();
        if left <= 0.0 {
            return Ok(false);
        }
        let nanoseconds = (left.min(SLICE.as_secs_f64()) * 1e9) as i64;
        let status = py.detach(|| tenport_event_wait(event as _, nanoseconds));
        if status != TENPORT_TIMED_OUT && !tenport_event_is_complete(event as _) {
            check_status(py, status)?;
        }
        forget_last_error();
        py.check_signals()?;
    }
    Ok(true)
}

/// Waits for the transfer that fills a tensor. If it failed, the call that follows says so.
#[inline]
pub unsafe fn wait_for_tensor(py: Python, tensor: *const tenport_tensor_t) -> PyResult<()> {
    wait_for_event(py, tenport_tensor_ready(tensor) as usize, None).map(drop)
}

/// As [`wait_for_tensor`], for a mesh tensor.
#[pyfunction]
pub unsafe fn wait_for_shards(py: Python, tensor: usize) -> PyResult<()> {
    let count = tenport_mesh_device_count(tenport_mesh_tensor_mesh(tensor as _));
    let shards = (0..count).map(|index| tenport_mesh_tensor_shard(tensor as _, index));
    shards.filter(|shard| !shard.is_null()).try_for_each(|shard| wait_for_tensor(py, shard))
}
