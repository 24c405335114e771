//! Entering Python from any thread, up to the interpreter's exit.
//!
//! Before 3.14, CPython ends a daemon thread that asks for the GIL during the exit by unwinding its stack, and an
//! unwind through Rust aborts the process. So whatever can run Python code goes through [`call`], [`call_with`] or
//! [`run_deleter`], where such a thread hangs instead, as it does in later releases.

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

/// How long an exit waits for the callbacks that are running.
const GRACE: Duration = Duration::from_secs(2);

static CLOSED: AtomicBool = AtomicBool::new(false);
static RUNNING_CALLBACKS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Whether the library's calls on this thread are the package's own, and not those of code that a callback runs.
    pub static IS_OWN_CALL: Cell<bool> = const { Cell::new(false) };
    static IS_EXITING_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// State that only the holder of the GIL touches, which is cheaper than a mutex.
pub struct UnderGil<T>(RefCell<T>);

// SAFETY: access takes the GIL, and the module declares that it needs one.
unsafe impl<T: Send> Sync for UnderGil<T> {}

impl<T> UnderGil<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// `body` must run no Python code, and so drop no Python object.
    #[inline]
    pub fn with<R>(&self, _: Python, body: impl FnOnce(&mut T) -> R) -> R {
        body(&mut self.0.borrow_mut())
    }
}

/// Gives `body` the C function at `address` as an `F`, which is an `extern "C-unwind"` function pointer.
///
/// Inlined into an `extern "C"` function, its cleanup would be skipped.
#[inline(never)]
unsafe fn hanging_if_ended<F: Copy, R>(address: *const (), body: impl FnOnce(F) -> R) -> R {
    struct Hang;
    impl Drop for Hang {
        fn drop(&mut self) {
            loop {
                thread::park();
            }
        }
    }
    let hang = Hang;
    // The compiler must not see which function it is: its declaration says that it never unwinds.
    let result = body(mem::transmute_copy(&black_box(address)));
    mem::forget(hang);
    result
}

/// `callable(*arguments)`.
pub fn call<'py>(
    callable: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, PyAny>> {
    type Call = unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;
    let arguments = arguments.into_pyobject(callable.py()).map_err(Into::into)?;
    // SAFETY: the type is the function's, which gives a new reference or sets an exception.
    unsafe {
        let function = ffi::PyObject_CallObject as *const ();
        let result = hanging_if_ended(function, |call: Call| call(callable.as_ptr(), arguments.as_ptr()));
        Bound::from_owned_ptr_or_err(callable.py(), result)
    }
}

/// `callable(argument)`, which makes no tuple.
#[inline]
pub fn call_with<'py>(callable: &Bound<'py, PyAny>, argument: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    type Call = unsafe extern "C-unwind" fn(*mut PyObject, ...) -> *mut PyObject;
    // SAFETY: as in `call`.
    unsafe {
        let (function, end) = (ffi::PyObject_CallFunctionObjArgs as *const (), ptr::null_mut::<PyObject>());
        let result = hanging_if_ended(function, |call: Call| call(callable.as_ptr(), argument.as_ptr(), end));
        Bound::from_owned_ptr_or_err(callable.py(), result)
    }
}

/// Calls a deleter that may drop Python objects.
#[inline]
pub unsafe fn run_deleter<T>(deleter: unsafe extern "C" fn(*mut T), object: *mut T) {
    hanging_if_ended(deleter as *const (), |deleter: unsafe extern "C-unwind" fn(*mut T)| deleter(object));
}

/// Runs `body` under the GIL, or not at all once the interpreter is exiting.
///
/// `Python::attach` is not enough. It would miss that ctypes has released the GIL further up this thread's stack.
/// PyO3 does not know of this hold, so `body` must not drop a `Py`.
#[inline]
pub fn with_gil<T>(body: impl FnOnce(Python) -> T) -> Option<T> {
    // SAFETY: the interpreter is alive, and the two GIL calls are paired.
    unsafe {
        if CLOSED.load(SeqCst) && !(IS_EXITING_THREAD.get() && ffi::Py_IsInitialized() != 0) {
            return None;
        }
        let state = ffi::PyGILState_Ensure();
        let result = body(Python::assume_attached());
        ffi::PyGILState_Release(state);
        Some(result)
    }
}

/// As [`with_gil`], for Python code that the exit should let finish.
pub fn run_callback<T>(body: impl FnOnce(Python) -> T) -> Option<T> {
    RUNNING_CALLBACKS.fetch_add(1, SeqCst);
    let (was_own, result) = (IS_OWN_CALL.replace(false), with_gil(|_| Python::attach(body)));
    IS_OWN_CALL.set(was_own);
    RUNNING_CALLBACKS.fetch_sub(1, SeqCst);
    result
}

/// The destructor of a `user_data` that is a reference to a Python object.
pub unsafe extern "C" fn release_object(object: *mut c_void) {
    with_gil(|_| run_deleter(ffi::Py_DecRef, object.cast()));
}

/// An `atexit` handler that keeps other threads out of Python. It does so when `atexit` drops it, which is after the
/// last handler has run, since any of them may wait for a callback.
#[pyclass]
pub struct Closer {
    was_called: bool,
}

#[pymethods]
impl Closer {
    #[new]
    fn new() -> Self {
        Self { was_called: false }
    }

    fn __call__(&mut self) {
        self.was_called = true;
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        // multiprocessing clears the handlers of a forked child, which then lives on.
        if !self.was_called {
            return;
        }
        IS_EXITING_THREAD.set(true);
        CLOSED.store(true, SeqCst);
        // SAFETY: Python drops its objects under the GIL.
        unsafe { Python::assume_attached() }.detach(|| {
            let start = Instant::now();
            while RUNNING_CALLBACKS.load(SeqCst) > 0 && start.elapsed() < GRACE {
                thread::sleep(Duration::from_millis(1));
            }
        });
    }
}
