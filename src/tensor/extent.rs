//! The bytes of one of a file's tensors, which all its views share.

use super::buffer::Buffer;
use super::mapped_file::{MappedFile, Reader};
use crate::error::Result;
use arc_swap::ArcSwapOption;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

/// Of the copies that are kept between calls, in the whole process.
const MAX_KEPT: usize = 8;
const MAX_KEPT_BYTES: usize = 128 << 20;

/// The extents that keep a copy, the oldest first, with its size.
static KEEPERS: Mutex<VecDeque<(Weak<Extent>, usize)>> = Mutex::new(VecDeque::new());

/// Some adjacent bytes of a file.
pub struct Copied {
    pub bytes: Range<usize>,
    pub buffer: Buffer,
}

pub struct Extent {
    pub(super) file: Arc<MappedFile>,
    bytes: Range<usize>,
    /// The address has been given out, so the memory may hold writes that the file lacks.
    is_lent: AtomicBool,
    kept: ArcSwapOption<Copied>,
}

impl Extent {
    pub(super) fn new(file: Arc<MappedFile>, bytes: Range<usize>) -> Self {
        Self { file, bytes, is_lent: false.into(), kept: ArcSwapOption::empty() }
    }

    /// Offsets in the file.
    pub fn bytes(&self) -> Range<usize> {
        self.bytes.clone()
    }

    pub fn offset_of(&self, address: *mut u8) -> usize {
        address.addr().wrapping_sub(self.file.start().addr())
    }

    /// As [`MappedFile::read`].
    pub fn read(&self, read: impl FnOnce(&Reader) -> Result<()>) -> Result<()> {
        self.file.read(self.is_lent.load(Ordering::Acquire), read)
    }

    /// Keeps a copy for later calls, until newer ones displace it.
    pub fn keep(self: &Arc<Self>, copied: &Arc<Copied>) {
        // Waiting is not worth it, and would never end in a child that was forked at the wrong moment.
        let Some(mut keepers) = KEEPERS.try_lock().ok().filter(|_| copied.bytes.len() <= MAX_KEPT_BYTES) else {
            return;
        };
        keepers.retain(|(extent, _)| extent.as_ptr() != Arc::as_ptr(self));
        keepers.push_back((Arc::downgrade(self), copied.bytes.len()));
        self.kept.store(Some(copied.clone()));
        while keepers.len() > MAX_KEPT || keepers.iter().map(|(_, size)| size).sum::<usize>() > MAX_KEPT_BYTES {
            keepers.pop_front().and_then(|(oldest, _)| oldest.upgrade()).inspect(|oldest| oldest.kept.store(None));
        }
    }

    /// `None` once the memory may have been written.
    pub fn kept(&self) -> Option<Arc<Copied>> {
        self.kept.load_full().filter(|_| !self.is_lent.load(Ordering::Acquire))
    }

    #[cold]
    pub(super) fn lend(&self, read_only: bool) -> Result<()> {
        if !self.is_lent.load(Ordering::Acquire) {
            // torch writes even what is read-only, so that is writable too where the limits allow.
            match self.file.make_writable(self.bytes()) {
                Ok(()) => self.is_lent.store(true, Ordering::Release),
                Err(_) if read_only => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
