//! Finds the copies of the library in this process, each of which has global hooks of its own.

pub use super::images::MARK;

use super::images::marked_files;
use crate::error::{Result, ensure};

pub fn check_unique() -> Result<()> {
    let files = marked_files();
    ensure!(
        files.len() <= 1,
        Unsupported,
        "this process has {} copies of Tenport, in {}; callbacks on one never hear the ops of another, \
         so link everything to one shared library",
        files.len(),
        files.join(" and ")
    );
    Ok(())
}
