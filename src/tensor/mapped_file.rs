//! A file that tensors lie in.
//!
//! Its mapping gives them addresses, but the library never reads through those: a page that has been truncated away
//! would kill the process, and one that has been overwritten would give other values. It copies bytes by system calls,
//! which can fail, and then checks that the file is still the one that it opened.

use super::pagemap::{Pagemap, page_size};
use super::quota::{self, Slot};
use crate::error::{Error, Result, ensure};
use memmap2::{MmapOptions, MmapRaw};
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const CANARY_BYTES: usize = 8;

pub struct MappedFile {
    path: PathBuf,
    /// Private, so that a write never reaches the file. Until a part is lent it is read-only, and no data to `ulimit -d`.
    mapping: MmapRaw,
    _mapping_slot: Slot,
    /// Without one, each read opens the path.
    descriptor: Option<(Arc<File>, Slot)>,
    identity: (u64, u64),
    modified: (i64, i64),
    /// Bytes may be appended, as they are to a log.
    may_grow: bool,
    /// What the mapping starts with, in place of the file's `head`. A truncation drops even private pages, so this
    /// shows a copy that has kept the size and the time.
    canary: [u8; CANARY_BYTES],
    head: [u8; CANARY_BYTES],
}

impl MappedFile {
    pub fn open(path: &Path, may_grow: bool) -> Result<Self> {
        // Checked first, because opening a pipe would block.
        ensure!(fs::metadata(path)?.is_file(), BadFile, "this is not a regular file");
        let (file, _mapping_slot) = (File::open(path)?, quota::mapping()?);
        let metadata = file.metadata()?;
        // Without swap reserved for writes, a file may be larger than memory.
        // SAFETY: no reference to the mapped bytes is ever made.
        let mapping =
            unsafe { MmapOptions::new().len(metadata.len() as usize).no_reserve_swap().map_copy_read_only(&file) }?;
        let mut mapped = Self {
            path: std::path::absolute(path)?,
            mapping: mapping.into(),
            _mapping_slot,
            descriptor: None,
            identity: identity(&metadata),
            modified: modified(&metadata),
            may_grow,
            canary: [0; CANARY_BYTES],
            head: [0; CANARY_BYTES],
        };
        mapped.set_canary(&file)?;
        Ok(Self { descriptor: quota::descriptor().map(|slot| (Arc::new(file), slot)), ..mapped })
    }

    fn set_canary(&mut self, file: &File) -> io::Result<()> {
        let (start, len) = (self.start(), self.len().min(CANARY_BYTES));
        if len == 0 {
            return Ok(());
        }
        file.read_exact_at(&mut self.head[..len], 0)?;
        self.protect(0..len, libc::PROT_READ | libc::PROT_WRITE)?;
        // SAFETY: both have `len` bytes. The system writes them, since a plain store could raise SIGBUS already.
        unsafe {
            os_result(libc::syscall(libc::SYS_getrandom, start, len, 0) as isize)?;
            copy_mapped(start, self.canary.as_mut_ptr(), len)?;
        }
        self.protect(0..len, libc::PROT_READ)
    }

    pub fn start(&self) -> *mut u8 {
        self.mapping.as_mut_ptr()
    }

    pub fn len(&self) -> usize {
        self.mapping.len()
    }

    /// Lets these bytes be written, in memory.
    pub(super) fn make_writable(&self, bytes: Range<usize>) -> Result<()> {
        // All of them if the limits allow, because each separate range is another mapping to the system.
        let allow = |bytes| self.protect(bytes, libc::PROT_READ | libc::PROT_WRITE);
        let allowed = allow(0..self.len()).or_else(|_| allow(bytes));
        allowed.map_err(|error| Error::from(error).context(self.path.display()))
    }

    fn protect(&self, bytes: Range<usize>, protection: i32) -> io::Result<()> {
        let start = bytes.start - bytes.start % page_size();
        // SAFETY: the pages lie in the mapping.
        os_result(unsafe { libc::mprotect(self.start().add(start).cast(), bytes.end - start, protection) } as isize)
            .map(drop)
    }

    /// Fails unless what `read` has copied is what the file held when it was opened. `with_writes` adds what has
    /// been written to the mapping since.
    pub fn read<T>(&self, with_writes: bool, read: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let file = self.descriptor.as_ref().map(|(file, _)| file.clone()).or_else(|| self.reopen());
        let pagemap = with_writes.then(|| Pagemap::open(self.start().addr())).flatten();
        if with_writes {
            // They come from the mapping, which not every system can read safely once the file is truncated.
            self.check(file.as_deref())?;
        }
        let outcome = read(&Reader {
            mapped: self,
            file: file.as_deref().filter(|_| !with_writes || pagemap.is_some()),
            pagemap,
        });
        self.check(file.as_deref())?;
        outcome.map_err(|error| error.context(self.path.display()))
    }

    fn check(&self, file: Option<&File>) -> Result<()> {
        let name = self.path.display();
        ensure!(
            self.is_unchanged(file),
            BadFile,
            "{name} has been overwritten or truncated since it was opened; open it again. \
             To update a file that is in use, write a new one and rename it"
        );
        Ok(())
    }

    /// `None` once the file has been deleted or replaced, which leaves it only the mapping.
    fn reopen(&self) -> Option<Arc<File>> {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&self.path).ok()?;
        (identity(&file.metadata().ok()?) == self.identity).then(|| Arc::new(file))
    }

    fn is_unchanged(&self, file: Option<&File>) -> bool {
        let is_alike = |now: Metadata| match now.len().cmp(&(self.len() as u64)) {
            std::cmp::Ordering::Equal => modified(&now) == self.modified,
            other => other.is_gt() && self.may_grow,
        };
        let mut found = [0; CANARY_BYTES];
        file.is_none_or(|file| file.metadata().is_ok_and(is_alike))
            // SAFETY: both have these bytes.
            && unsafe { copy_mapped(self.start(), found.as_mut_ptr(), self.len().min(CANARY_BYTES)) }.is_ok()
            && found == self.canary
    }
}

/// It takes what it can from the file and not from the mapping, whose pages would stay resident.
pub struct Reader<'a> {
    mapped: &'a MappedFile,
    file: Option<&'a File>,
    /// Set if the file may lack some writes.
    pagemap: Option<Pagemap>,
}

impl Reader<'_> {
    /// # Safety
    /// The bytes lie in the file as it was opened, and `out` has room for them.
    pub unsafe fn copy(&self, bytes: Range<usize>, out: *mut u8) -> Result<()> {
        // SAFETY: promised by the caller.
        let Some(pagemap) = &self.pagemap else { return Ok(unsafe { self.copy_from(self.file, bytes, out) }?) };
        let base = self.mapped.start().addr();
        for (addresses, is_written) in pagemap.runs(base + bytes.start..base + bytes.end)? {
            let (file, run) = (self.file.filter(|_| !is_written), addresses.start - base..addresses.end - base);
            // SAFETY: the run lies among the bytes.
            unsafe { self.copy_from(file, run.clone(), out.add(run.start - bytes.start)) }?;
        }
        Ok(())
    }

    /// Without a file, from the mapping.
    unsafe fn copy_from(&self, file: Option<&File>, bytes: Range<usize>, out: *mut u8) -> io::Result<()> {
        let (MappedFile { mapping, head, .. }, start, len) = (self.mapped, bytes.start, bytes.len());
        // SAFETY: as for `copy`.
        unsafe {
            if let Some(descriptor) = file.map(File::as_raw_fd) {
                return until_done(len, |done| {
                    libc::pread(descriptor, out.add(done).cast(), len - done, (start + done) as _)
                });
            }
            copy_mapped(mapping.as_ptr().add(start), out, len)?;
            let hidden = head.get(start..bytes.end.min(CANARY_BYTES)).unwrap_or_default();
            out.copy_from_nonoverlapping(hidden.as_ptr(), hidden.len());
        }
        Ok(())
    }
}

/// A copy that fails where a plain one would raise SIGBUS.
unsafe fn copy_mapped(from: *const u8, to: *mut u8, len: usize) -> io::Result<()> {
    let rest = |start: *const u8, done| libc::iovec { iov_base: start.wrapping_add(done) as _, iov_len: len - done };
    // SAFETY: both have `len` bytes.
    let copy = |done| unsafe {
        libc::process_vm_readv(libc::syscall(libc::SYS_gettid) as _, &rest(to, done), 1, &rest(from, done), 1, 0)
    };
    match until_done(len, copy) {
        // Emulators and some sandboxes lack the call.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) => {
            // SAFETY: as above.
            unsafe { to.copy_from_nonoverlapping(from, len) };
            Ok(())
        }
        outcome => outcome,
    }
}

/// Repeats a system call, which is told how many bytes are done, until all are.
fn until_done(len: usize, call: impl Fn(usize) -> isize) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match os_result(call(done)) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => done += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn os_result(returned: isize) -> io::Result<usize> {
    returned.try_into().map_err(|_| io::Error::last_os_error())
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn modified(metadata: &Metadata) -> (i64, i64) {
    (metadata.mtime(), metadata.mtime_nsec())
}
