//! Bytes that end at an unmapped page, so that a kernel which touches one more is stopped.

use std::ops::{Deref, DerefMut};

/// The largest size of a page.
const FENCE: usize = if cfg!(target_arch = "x86_64") { 4 << 10 } else { 64 << 10 };

pub struct Fenced {
    pages: memmap2::MmapMut,
    len: usize,
}

impl Fenced {
    pub fn new(bytes: &[u8]) -> Self {
        let end = bytes.len().next_multiple_of(FENCE);
        let mut pages = memmap2::MmapMut::map_anon(end + FENCE).unwrap();
        pages[end - bytes.len()..end].copy_from_slice(bytes);
        // SAFETY: these pages are the end of the mapping, and are never lent.
        assert_eq!(unsafe { libc::mprotect(pages.as_mut_ptr().add(end).cast(), FENCE, libc::PROT_NONE) }, 0);
        Self { pages, len: bytes.len() }
    }
}

impl Deref for Fenced {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.pages[self.pages.len() - FENCE - self.len..][..self.len]
    }
}

impl DerefMut for Fenced {
    fn deref_mut(&mut self) -> &mut [u8] {
        let start = self.pages.len() - FENCE - self.len;
        &mut self.pages[start..][..self.len]
    }
}
