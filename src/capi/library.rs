use super::boundary::{guard_without_casts, index};
use super::status::tenport_status_t;
use crate::kernels::Isa;
use crate::os::copies;
use crate::threads;
use std::ffi::c_char;

/// The version of the library that is running, such as "1.2.0", as a static string.
/// TENPORT_VERSION_STRING is the version of the header.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The kernel set in use, "avx512", "avx2", "neon" or "portable", as a static string. It is chosen once: the one that
/// TENPORT_ISA in the environment names, if the processor can run it, or else the best. Results do not depend on it.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_isa() -> *const c_char {
    Isa::current().name.as_ptr()
}

/// Succeeds unless another copy of Tenport is loaded in this process. Each copy has its own global hooks, so callbacks
/// on one never hear the ops that are announced to another. It finds shared and static copies of release 1.1
/// or later. It looks anew at each call, so call it once the runtimes are loaded.
///
/// Errors: TENPORT_UNSUPPORTED (the message names each file that holds a copy).
#[unsafe(no_mangle)]
pub extern "C" fn tenport_library_check_unique() -> tenport_status_t {
    guard_without_casts(copies::check_unique)
}

/// How many threads, the caller's included, a large conversion uses. An executor may have a count of its own.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_threads_count() -> i32 {
    threads::thread_count() as i32
}

/// Sets the thread count for the whole process, up to 1024. Results do not depend on it.
///
/// 0 restores the default: TENPORT_NUM_THREADS from the environment, or else the processors available.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_threads_set_count(count: i32) -> tenport_status_t {
    guard_without_casts(|| threads::set_thread_count(index(count, "count")?))
}
