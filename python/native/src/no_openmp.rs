//! Stands in for `openmp.rs` on macOS and Windows, where calls always use the library's own threads.

use std::sync::atomic::AtomicBool;
use tenport_rs as rs;

pub static HAS_OWN_COUNT: AtomicBool = AtomicBool::new(false);

pub fn executor() -> rs::Executor {
    rs::Executor::default()
}

/// Any thread may be. Python itself runs signal handlers only on the one that is.
pub fn is_main_thread() -> bool {
    true
}
