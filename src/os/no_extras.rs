//! Stands in for `linux/`. Each answer is the one that Linux gives when it lacks the feature.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

#[cfg(unix)]
pub const TRUNCATION_DROPS_WRITTEN_PAGES: bool = false;

/// Nothing tells which pages have been written, so there is none.
pub enum Pagemap {}

impl Pagemap {
    pub fn open(_written: usize) -> Option<Self> {
        None
    }

    pub fn runs(&self, _addresses: Range<usize>) -> io::Result<Vec<(Range<usize>, bool)>> {
        match *self {}
    }
}

pub fn advise_huge_pages(_start: *mut u8, _len: usize) {}

pub unsafe fn copy_in_kernel(_from: *const u8, _to: *mut u8, _len: usize) -> Option<io::Result<()>> {
    None
}

pub fn count_and_limit() -> Option<(usize, usize)> {
    None
}

#[cfg(unix)]
pub fn boot_id() -> Option<String> {
    None
}

pub fn start_writeback(_file: &File, _start: usize, _len: usize) {}

pub fn create_unnamed(_folder: &Path) -> Option<File> {
    None
}

pub fn give_name(_file: &File, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
