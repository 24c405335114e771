//! The process's end, and the libraries that it loads.

use super::{path_of, wide};
use std::ffi::{CStr, c_void};
use std::sync::Mutex;
use std::{io, ptr};
use windows_sys::Win32::Foundation::{FreeLibrary, STATUS_CONTROL_C_EXIT};
use windows_sys::Win32::System::Diagnostics::Debug::{SEM_FAILCRITICALERRORS, SetThreadErrorMode};
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::Threading::*;

/// Windows has no fork.
pub fn in_forked_children(_handler: extern "C" fn()) {}

/// A DLL's handlers run after Ctrl-C too, which is no orderly exit. It shows in the status with which it has ended
/// the thread that registered them.
pub fn at_exit(handler: extern "C" fn()) {
    static HANDLERS: Mutex<Vec<(extern "C" fn(), usize)>> = Mutex::new(Vec::new());
    extern "C" fn run_last() {
        let Some((handler, thread)) = HANDLERS.try_lock().ok().and_then(|mut all| all.pop()) else { return };
        let mut status = 0;
        // SAFETY: the handle is never closed.
        unsafe { GetExitCodeThread(thread as _, &mut status) };
        if status != STATUS_CONTROL_C_EXIT as u32 {
            handler();
        }
    }
    // SAFETY: the library is never unloaded.
    unsafe {
        let thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, 0, GetCurrentThreadId());
        _ = HANDLERS.lock().map(|mut all| all.push((handler, thread as usize)));
        libc::atexit(run_last);
    }
}

/// A DLL's symbol, for which it stays loaded, or `None` if it has no such. An error is the loader's message.
/// As with `dlopen`, a name without a folder is not looked for in the working directory.
///
/// # Safety
/// Loading runs the file's code.
pub unsafe fn load_symbol(path: &CStr, name: &CStr) -> Result<Option<*mut c_void>, String> {
    let path = path_of(path).map_err(|error| error.to_string())?;
    let (path, search) = match path.components().count() {
        1 => (path.into(), LOAD_LIBRARY_SEARCH_DEFAULT_DIRS),
        _ => (std::path::absolute(path).map_err(|error| error.to_string())?, LOAD_WITH_ALTERED_SEARCH_PATH),
    };
    // SAFETY: the caller's promise.
    unsafe {
        // A damaged file would otherwise open a dialog.
        let mut mode = 0;
        SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mut mode);
        let (library, reason) =
            (LoadLibraryExW(wide(&path).as_ptr(), ptr::null_mut(), search), io::Error::last_os_error());
        SetThreadErrorMode(mode, ptr::null_mut());
        if library.is_null() {
            return Err(reason.to_string());
        }
        let symbol = GetProcAddress(library, name.as_ptr().cast());
        if symbol.is_none() {
            FreeLibrary(library);
        }
        Ok(symbol.map(|symbol| symbol as *mut c_void))
    }
}
