//! A panic inside the library becomes an error, and prints nothing.
//!
//! A program that links the library statically shares its panic hook, so each thread notes whose code it is running.

use crate::error::{Error, Result, error};
use crate::os::copies;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

static HOOKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IN_LIBRARY: Cell<bool> = const { Cell::new(false) };
    static UNWINDING: RefCell<Option<Error>> = const { RefCell::new(None) };
}

/// Runs the library's own code.
#[inline(always)]
pub fn catch<T>(body: impl FnOnce() -> T) -> Result<T> {
    if !HOOKED.load(Relaxed) {
        hook();
    }
    marked(true, || panic::catch_unwind(AssertUnwindSafe(body))).map_err(caught)
}

/// Calls code of the program's, whose panics are its own to report.
#[inline(always)]
pub fn foreign<T>(call: impl FnOnce() -> T) -> T {
    marked(false, call)
}

/// The panic that is unwinding this thread, for a destructor that has somebody to tell.
pub fn unwinding() -> Option<Error> {
    UNWINDING.try_with(|error| error.borrow().clone()).ok().flatten()
}

#[inline(always)]
fn marked<T>(in_library: bool, body: impl FnOnce() -> T) -> T {
    let before = IN_LIBRARY.replace(in_library);
    let result = body();
    IN_LIBRARY.set(before);
    result
}

#[cold]
fn hook() {
    // A thread that is panicking may not touch the hook.
    if thread::panicking() || HOOKED.swap(true, Relaxed) {
        return;
    }
    // Every use of the library comes here, so a static link keeps the mark.
    std::hint::black_box(&copies::MARK);
    let programs = panic::take_hook();
    panic::set_hook(Box::new(move |info| match info.location() {
        Some(place) if IN_LIBRARY.get() => {
            _ = UNWINDING.try_with(|error| error.replace(Some(bug(info.payload(), &format!(" at {place}")))))
        }
        _ => programs(info),
    }));
}

#[cold]
fn caught(payload: Box<dyn Any + Send>) -> Error {
    // The program may have replaced the hook since.
    UNWINDING.try_with(RefCell::take).ok().flatten().unwrap_or_else(|| bug(&*payload, ""))
}

fn bug(payload: &(dyn Any + Send), place: &str) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    error!(Internal, "a bug in Tenport{place}: {}", text.unwrap_or("unknown panic"))
}
