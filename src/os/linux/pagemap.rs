//! Which pages of a private mapping have been written, as Linux's `pagemap` tells.

use crate::os::posix::memory::page_size;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Bits of a page's entry.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const OF_FILE: u64 = 1 << 61;

pub struct Pagemap(File);

impl Pagemap {
    /// `None` unless the system knows that the page at `written` is.
    pub fn open(written: usize) -> Option<Self> {
        let pagemap = Self(File::open("/proc/self/pagemap").ok()?);
        pagemap.runs(written..written + 1).ok()?[0].1.then_some(pagemap)
    }

    /// Cuts addresses into runs, and says of each whether its pages have been written.
    pub fn runs(&self, addresses: Range<usize>) -> io::Result<Vec<(Range<usize>, bool)>> {
        let (page, mut start) = (page_size(), addresses.start);
        let mut entries = vec![[0; 8]; addresses.end.div_ceil(page) - start / page];
        self.0.read_exact_at(entries.as_flattened_mut(), 8 * (start / page) as u64)?;
        let is_written = |entry: &[u8; 8]| {
            let bits = u64::from_ne_bytes(*entry);
            bits & (PRESENT | SWAPPED) != 0 && bits & OF_FILE == 0
        };
        let run = |pages: &[[u8; 8]]| {
            let end = addresses.end.min((start / page + pages.len()) * page);
            (std::mem::replace(&mut start, end)..end, is_written(&pages[0]))
        };
        Ok(entries.chunk_by(|a, b| is_written(a) == is_written(b)).map(run).collect())
    }
}
