//! The library's statuses as Python's exceptions, and Python's exceptions on their way through C.
//!
//! C carries only a status and a message, perhaps to another thread. So a callback's exception waits here, and the
//! call that then fails with its message raises that very object.

use crate::interpreter::{UnderGil, call_with, release_object};
use pyo3::PyTypeInfo;
use pyo3::exceptions::*;
use pyo3::prelude::*;
use pyo3::types::PyString;
use std::collections::VecDeque;
use std::ffi::CStr;
use std::thread::{self, ThreadId};
use tenport_rs::{self as rs, sys::*};

/// Ends the message of every exception that enters C.
const MARK: &str = " (raised in Python)";

/// A runtime may drop failures, and an exception keeps its frames alive.
const MAX_IN_TRANSIT: usize = 64;

struct InTransit {
    exception: Py<PyBaseException>,
    message: String,
    thread: ThreadId,
    /// The callback that raised it.
    source: Option<Py<PyAny>>,
}

/// Oldest first.
static IN_TRANSIT: UnderGil<VecDeque<InTransit>> = UnderGil::new(VecDeque::new());

/// The failure as which `error` travels.
pub fn send(py: Python, error: PyErr, source: Option<&Bound<PyAny>>) -> rs::Error {
    let exception = error.into_value(py).into_bound(py);
    let text = call_with(&py.get_type::<PyString>(), &exception).map(|text| text.to_string()).unwrap_or_default();
    let kind = exception.get_type().name().map(|name| name.to_string()).unwrap_or_default();
    let message = format!("{kind}: {text}{MARK}").replace('\0', "\\0");
    let sent = InTransit {
        exception: exception.unbind(),
        message: message.clone(),
        thread: thread::current().id(),
        source: source.map(|source| source.clone().unbind()),
    };
    let evicted = IN_TRANSIT.with(py, |all| {
        all.push_back(sent);
        if all.len() > MAX_IN_TRANSIT { all.pop_front() } else { None }
    });
    if let Some(evicted) = evicted {
        // SAFETY: the reference is ours.
        unsafe { release_object(evicted.exception.into_ptr().cast()) };
    }
    rs::Error::new(TENPORT_ABORTED, message)
}

/// Takes the exception with the highest rank, and of equals the newest.
fn claim<R: Ord>(py: Python, rank: impl Fn(&InTransit) -> Option<R>) -> Option<PyErr> {
    let claimed = IN_TRANSIT.with(py, |all| {
        let (_, index) = all.iter().enumerate().filter_map(|(index, sent)| Some((rank(sent)?, index))).max()?;
        all.remove(index)
    })?;
    Some(PyErr::from_value(claimed.exception.into_bound(py).into_any()))
}

/// Raises the last exception of a callback that no call has raised again.
#[pyfunction]
pub fn raise_unclaimed(callback: &Bound<PyAny>) -> PyResult<()> {
    claim(callback.py(), |sent| sent.source.as_ref()?.is(callback).then_some(())).map_or(Ok(()), Err)
}

/// The exception for a failure.
pub fn exception(py: Python, rs::Error { status, errno, message }: rs::Error) -> PyErr {
    if errno != 0 && matches!(status, TENPORT_NOT_FOUND | TENPORT_IO_ERROR) {
        // OSError picks its subclass by the number.
        return PyOSError::new_err((errno, message));
    }
    let is_local = |sent: &InTransit| sent.thread == thread::current().id();
    let original = if message.contains(MARK) {
        claim(py, |sent| message.contains(&sent.message).then(|| (sent.message.len(), is_local(sent))))
    } else {
        // C may have passed on the status of a callback that ran on this thread, but not its message.
        claim(py, |sent| (status == TENPORT_ABORTED && sent.source.is_some() && is_local(sent)).then_some(()))
    };
    original.unwrap_or_else(|| {
        // SAFETY: every status has a static name.
        let name = unsafe { CStr::from_ptr(tenport_status_name(status)) }.to_string_lossy();
        let message =
            if message.is_empty() { format!("the call failed with {name} ({status}) and no message") } else { message };
        let kind = match status {
            TENPORT_INVALID_ARGUMENT | TENPORT_BUFFER_TOO_SMALL | TENPORT_READ_ONLY | TENPORT_BAD_FILE => {
                PyValueError::type_object(py)
            }
            TENPORT_UNSUPPORTED => PyNotImplementedError::type_object(py),
            TENPORT_OUT_OF_RANGE => PyOverflowError::type_object(py),
            TENPORT_OUT_OF_MEMORY => PyMemoryError::type_object(py),
            TENPORT_COPY_REQUIRED => PyBufferError::type_object(py),
            TENPORT_NOT_FOUND | TENPORT_UNAVAILABLE => PyLookupError::type_object(py),
            TENPORT_IO_ERROR => PyOSError::type_object(py),
            TENPORT_WOULD_BLOCK => PyBlockingIOError::type_object(py),
            TENPORT_TIMED_OUT => PyTimeoutError::type_object(py),
            TENPORT_MISMATCH => PyAssertionError::type_object(py),
            _ => PyRuntimeError::type_object(py),
        };
        PyErr::from_type(kind, message)
    })
}

/// Raises the exception for a `tenport_status_t` that a C call on this thread has just returned.
#[pyfunction]
#[inline]
pub fn check_status(status: tenport_status_t) -> PyResult<()> {
    rs::check(status).map_err(raise)
}

/// The exception for a call that has just failed on this thread.
#[cold]
pub fn raise(error: rs::Error) -> PyErr {
    forget_last_error();
    Python::attach(|py| exception(py, error))
}

/// A runtime that later fails without a message must not be blamed for an earlier one.
pub fn forget_last_error() {
    rs::status_of(Err(rs::Error::new(TENPORT_ABORTED, "")));
}

/// An exchange table's functions fail with a Python exception set.
#[inline]
pub fn check_table_status(py: Python, status: i32) -> PyResult<()> {
    if status == 0 { Ok(()) } else { Err(PyErr::fetch(py)) }
}

/// Runs a deleter's `body` with no exception set. Objects are also released while one is on its way.
#[inline]
pub fn apart_from_errors(py: Python, body: impl FnOnce()) {
    let pending = PyErr::occurred(py).then(|| PyErr::take(py)).flatten();
    body();
    if let Some(error) = pending {
        error.restore(py);
    }
}
