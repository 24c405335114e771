//! The library's settings, for the whole process.

use crate::Result;
use tenport_sys::*;

/// Of the shared library in use.
pub fn version() -> String {
    get!(tenport_version())
}

/// The kernel set in use.
pub fn isa() -> String {
    get!(tenport_isa())
}

/// How many threads, the caller's included, a large job uses.
pub fn thread_count() -> usize {
    get!(tenport_threads_count())
}

/// 0 restores the default.
pub fn set_thread_count(count: i32) -> Result<()> {
    call!(tenport_threads_set_count(count))
}

/// Fails if the process has loaded another copy of the library.
pub fn check_unique() -> Result<()> {
    call!(tenport_library_check_unique())
}
