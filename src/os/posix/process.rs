//! The process's forks and its end, and the libraries that it loads.

use std::ffi::{CStr, c_void};

/// `handler` must be safe to run in a signal handler.
pub fn in_forked_children(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(handler) };
}

/// A shared library's symbol, for which it stays loaded, or `None` if it has no such. An error is the loader's message.
///
/// # Safety
/// Loading runs the file's code.
pub unsafe fn load_symbol(path: &CStr, name: &CStr) -> Result<Option<*mut c_void>, String> {
    // SAFETY: the caller's promise.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
        if library.is_null() {
            let reason = libc::dlerror();
            return Err(if reason.is_null() { c"" } else { CStr::from_ptr(reason) }.to_string_lossy().into());
        }
        let symbol = libc::dlsym(library, name.as_ptr());
        if symbol.is_null() {
            libc::dlclose(library);
        }
        Ok((!symbol.is_null()).then_some(symbol))
    }
}
