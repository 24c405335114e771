//! A file that tensors lie in.
//!
//! Its mapping gives them addresses, but the library never reads through those: a page that has been truncated away
//! would kill the process, and one that has been overwritten would give other values. It copies bytes by system calls,
//! which can fail, and then checks that the file is still the one that it opened.

use super::quota;
use crate::error::{Error, Result, ensure};
use crate::os::file::{Identity, identity, may_be_copied_over, open_without_waiting, read_at};
use crate::os::{Pagemap, mapping::Mapping};
use crate::process::Slot;
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const CANARY_BYTES: usize = 8;

pub struct MappedFile {
    path: PathBuf,
    /// Read-only until a part is lent.
    mapping: Mapping,
    _mapping_slot: Slot,
    /// Without one, each read opens the path.
    descriptor: Option<(Arc<File>, Slot)>,
    identity: Identity,
    /// As it was opened.
    metadata: Metadata,
    /// Bytes may be appended, as they are to a log.
    may_grow: bool,
    /// What the mapping starts with, in place of the file's `head`. On Linux a truncation drops even private pages,
    /// so this shows a copy that has kept the size and the time.
    canary: [u8; CANARY_BYTES],
    head: [u8; CANARY_BYTES],
}

impl MappedFile {
    pub fn open(path: &Path, may_grow: bool) -> Result<Self> {
        // Checked first, because opening a pipe would block.
        ensure!(fs::metadata(path)?.is_file(), BadFile, "this is not a regular file");
        let (file, _mapping_slot) = (File::open(path)?, quota::mapping()?);
        let metadata = file.metadata()?;
        let mut mapped = Self {
            path: std::path::absolute(path)?,
            mapping: Mapping::new(&file, metadata.len() as usize)?,
            _mapping_slot,
            descriptor: None,
            identity: identity(&file)?,
            metadata,
            may_grow,
            canary: [0; CANARY_BYTES],
            head: [0; CANARY_BYTES],
        };
        mapped.set_canary(&file)?;
        Ok(Self { descriptor: quota::descriptor().map(|slot| (Arc::new(file), slot)), ..mapped })
    }

    fn set_canary(&mut self, file: &File) -> io::Result<()> {
        let len = self.len().min(CANARY_BYTES);
        if len == 0 {
            return Ok(());
        }
        // SAFETY: the head has `len` bytes.
        unsafe { read_at(file, 0..len, self.head.as_mut_ptr()) }?;
        self.canary[..len].copy_from_slice(&RandomState::new().hash_one(0u8).to_ne_bytes()[..len]);
        self.mapping.write_head(&self.canary[..len])
    }

    pub fn start(&self) -> *mut u8 {
        self.mapping.start()
    }

    pub fn len(&self) -> usize {
        self.mapping.len()
    }

    /// Lets these bytes be written, in memory.
    pub(super) fn make_writable(&self, bytes: Range<usize>) -> Result<()> {
        // All of them if the limits allow, because each separate range is another mapping to the system.
        let allow = |bytes| self.mapping.set_writable(bytes, true);
        let allowed = allow(0..self.len()).or_else(|_| allow(bytes));
        allowed.map_err(|error| Error::from(error).context(self.path.display()))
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
        let file = open_without_waiting(&self.path).ok()?;
        (identity(&file).ok()? == self.identity).then(|| Arc::new(file))
    }

    fn is_unchanged(&self, file: Option<&File>) -> bool {
        let is_alike = |now: Metadata| match now.len().cmp(&(self.len() as u64)) {
            std::cmp::Ordering::Equal => {
                now.modified().ok() == self.metadata.modified().ok()
                    && !may_be_copied_over(&self.path, &self.metadata, &now)
            }
            other => other.is_gt() && self.may_grow,
        };
        let mut found = [0; CANARY_BYTES];
        file.is_none_or(|file| file.metadata().is_ok_and(is_alike))
            // SAFETY: both have these bytes.
            && unsafe { self.mapping.read(0..self.len().min(CANARY_BYTES), found.as_mut_ptr()) }.is_ok()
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
        // SAFETY: as for `copy`.
        unsafe {
            if let Some(file) = file {
                return read_at(file, bytes, out);
            }
            self.mapped.mapping.read(bytes.clone(), out)?;
            let hidden = self.mapped.head.get(bytes.start..bytes.end.min(CANARY_BYTES)).unwrap_or_default();
            out.copy_from_nonoverlapping(hidden.as_ptr(), hidden.len());
        }
        Ok(())
    }
}
