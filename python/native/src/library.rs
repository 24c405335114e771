//! The library's settings.

use pyo3::prelude::*;
use tenport_rs as rs;

functions! { |py|
    fn version() = rs::version();
    fn isa() = rs::isa();
    fn check_unique() = py.detach(rs::check_unique);
    fn thread_count() = rs::thread_count();
    fn set_thread_count(count: i32) = py.detach(|| rs::set_thread_count(count));
}
