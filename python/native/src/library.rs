//! The library's settings.

use crate::openmp;
use pyo3::prelude::*;
use std::sync::atomic::Ordering::Relaxed;
use tenport_rs as rs;

functions! { |py|
    /// The version of the shared library in use.
    fn version() = rs::version();
    /// The kernel set in use: "avx512", "avx2", "neon" or "portable".
    fn isa() = rs::isa();
    /// How many threads, the caller's included, a large conversion uses.
    fn get_num_threads() = Some(openmp::executor().threads).filter(|&lent| lent > 0).unwrap_or_else(rs::thread_count);
    /// Sets the thread count of the whole process. 0 restores the default. Results do not depend on it.
    fn set_num_threads(count: i32) = py.detach(|| rs::set_thread_count(count)).map(|()| openmp::HAS_OWN_COUNT.store(count > 0, Relaxed));
    fn check_unique() = py.detach(rs::check_unique);
}
