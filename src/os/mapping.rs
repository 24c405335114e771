//! A file's private mapping, which is touched only by system calls: they fail where a load or a store would raise SIGBUS.

use super::{call, pagemap::page_size, until_done};
use memmap2::{MmapOptions, MmapRaw};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

/// A write never reaches the file. It starts read-only, and so is no data to `ulimit -d`.
pub struct Mapping(MmapRaw);

impl Mapping {
    pub fn new(file: &File, len: usize) -> io::Result<Self> {
        // Without swap reserved for writes, a file may be larger than memory.
        // SAFETY: no reference to the mapped bytes is ever made.
        Ok(Self(unsafe { MmapOptions::new().len(len).no_reserve_swap().map_copy_read_only(file) }?.into()))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Applies to every page that has some of these bytes.
    pub fn set_writable(&self, bytes: Range<usize>, writable: bool) -> io::Result<()> {
        let start = bytes.start - bytes.start % page_size();
        let protection = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        // SAFETY: the pages lie in the mapping.
        call(|| unsafe { libc::mprotect(self.start().add(start).cast(), bytes.end - start, protection) }).map(drop)
    }

    /// Overwrites the first few bytes of a mapping that is still read-only with random ones.
    pub fn randomize(&mut self, len: usize) -> io::Result<()> {
        self.set_writable(0..len, true)?;
        // SAFETY: the bytes lie in the mapping.
        call(|| unsafe { libc::syscall(libc::SYS_getrandom, self.start(), len, 0) })?;
        self.set_writable(0..len, false)
    }

    /// # Safety
    /// The bytes lie in the mapping, and `out` has room for them.
    pub unsafe fn read(&self, bytes: Range<usize>, out: *mut u8) -> io::Result<()> {
        let (from, len) = (self.start().wrapping_add(bytes.start), bytes.len());
        let rest =
            |start: *mut u8, done| libc::iovec { iov_base: start.wrapping_add(done).cast(), iov_len: len - done };
        // SAFETY: both have `len` bytes.
        let copy = |done| unsafe {
            libc::process_vm_readv(libc::syscall(libc::SYS_gettid) as _, &rest(out, done), 1, &rest(from, done), 1, 0)
        };
        match until_done(len, copy) {
            // Emulators and some sandboxes lack the call.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) => {
                // SAFETY: as above.
                unsafe { out.copy_from_nonoverlapping(from, len) };
                Ok(())
            }
            outcome => outcome,
        }
    }
}

/// How many mappings of any kind the process has, and may have.
pub fn count_and_limit() -> Option<(usize, usize)> {
    let limit = fs::read_to_string("/proc/sys/vm/max_map_count").ok()?.trim().parse().ok()?;
    let lines = BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n');
    Some((lines.map_while(|line| line.ok()).count(), limit))
}
