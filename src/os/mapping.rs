//! A file's private mapping, which is touched only by system calls: they fail where a load or a store would raise SIGBUS.

pub use super::extras::count_and_limit;

use super::extras;
use super::system::memory;
use memmap2::{MmapOptions, MmapRaw};
use std::fs::File;
use std::io;
use std::ops::Range;

/// A write never reaches the file. It starts read-only, and so is no data to `ulimit -d`.
pub struct Mapping(MmapRaw);

impl Mapping {
    pub fn new(file: &File, len: usize) -> io::Result<Self> {
        // Without swap reserved for writes, a file may be larger than memory.
        // SAFETY: no reference to the mapped bytes is ever made.
        let mapped = unsafe { MmapOptions::new().len(len).no_reserve_swap().map_copy_read_only(file) };
        // Windows always reserves it for such a view. For a read-only one, it does so as pages are made writable.
        // SAFETY: as above.
        #[cfg(windows)]
        let mapped = mapped.or_else(|_| unsafe { MmapOptions::new().len(len).map(file) });
        Ok(Self(mapped?.into()))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Applies to every page that has some of these bytes.
    pub fn set_writable(&self, bytes: Range<usize>, writable: bool) -> io::Result<()> {
        let start = bytes.start - bytes.start % memory::page_size();
        // SAFETY: the pages lie in the mapping.
        unsafe { memory::set_writable(self.start().add(start), bytes.end - start, writable) }
    }

    /// Overwrites the first few bytes of a mapping that is still read-only.
    pub fn write_head(&mut self, head: &[u8]) -> io::Result<()> {
        assert!(head.len() <= self.len());
        self.set_writable(0..head.len(), true)?;
        // SAFETY: the bytes lie in the mapping.
        unsafe { copy(head.as_ptr(), self.start(), head.len()) }?;
        self.set_writable(0..head.len(), false)
    }

    /// # Safety
    /// The bytes lie in the mapping, and `out` has room for them.
    pub unsafe fn read(&self, bytes: Range<usize>, out: *mut u8) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { copy(self.start().add(bytes.start), out, bytes.len()) }
    }
}

/// In the quickest safe way that the system has.
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) -> io::Result<()> {
    // SAFETY: the caller has `len` bytes at both.
    unsafe {
        extras::copy_in_kernel(from, to, len).or_else(|| memory::copy_in_kernel(from, to, len)).unwrap_or_else(|| {
            to.copy_from_nonoverlapping(from, len);
            Ok(())
        })
    }
}
