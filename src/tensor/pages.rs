//! Gives back pages of a mapped file, which would otherwise count as the process's memory until it unmaps the file.

use super::{Owner, Tensor};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// The pages whose state is read at a time.
const BATCH: usize = 8192;

/// A fault maps the pages around it too, but none beyond an aligned run of this size.
const FAULT_REACH: usize = 2 << 20;

/// Bits of an entry of Linux's `pagemap`.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const OF_FILE: u64 = 1 << 61;

impl Tensor {
    /// The whole mapped file that the tensor is in.
    fn mapping(self: &Arc<Self>) -> Option<&Arc<Self>> {
        let mut tensor = self;
        while let Owner::Base(base) = &tensor.owner {
            tensor = base;
        }
        matches!(tensor.owner, Owner::Mapped(_)).then_some(tensor)
    }
}

/// The mapping is private, so a page that has been written exists nowhere else. Only the kernel knows which those are,
/// and where it does not say, all pages stay.
pub struct Pages(Option<File>);

impl Pages {
    pub fn for_any(tensors: &[Arc<Tensor>]) -> Self {
        let may_be_written = tensors.iter().filter_map(Tensor::mapping).any(|file| !file.memory.read_only);
        Self(may_be_written.then(|| File::open("/proc/self/pagemap").ok()).flatten())
    }

    /// Unmaps the unwritten pages that lie wholly within `bytes` of a mapped tensor's stored bytes, if it has no
    /// gaps. In a read-only file, those of any tensor, and those around them.
    ///
    /// # Safety
    /// No thread writes the tensor meanwhile.
    pub unsafe fn give_back(&self, tensor: &Arc<Tensor>, bytes: Range<usize>) {
        let Some(file) = tensor.mapping() else { return };
        if file.memory.read_only {
            return give_back_around(file, tensor, bytes);
        }
        // Gaps belong to other tensors, whose first write to a page could fall between the check and the unmapping.
        let has_no_gaps = tensor.desc.is_dense() || tensor.desc.minor_to_major().is_some();
        let Some(pagemap) = self.0.as_ref().filter(|_| has_no_gaps) else { return };
        // SAFETY: the call has no conditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let start = tensor.stored_range().start;
        let end = (start.addr() + bytes.end.min(tensor.byte_size())) / page;
        let mut entries = Vec::new();
        for first in ((start.addr() + bytes.start).div_ceil(page)..end).step_by(BATCH) {
            entries.resize(BATCH.min(end - first), [0; 8]);
            if pagemap.read_exact_at(entries.as_flattened_mut(), 8 * first as u64).is_err() {
                return;
            }
            let has = |entry: &[u8; 8], bits: u64| u64::from_ne_bytes(*entry) & bits != 0;
            let mut at = first;
            for unwritten in entries.split(|entry| has(entry, PRESENT | SWAPPED) && !has(entry, OF_FILE)) {
                if unwritten.iter().any(|entry| has(entry, PRESENT)) {
                    // SAFETY: these pages hold the file's bytes, which the next read brings back.
                    unsafe {
                        libc::madvise(start.with_addr(at * page).cast(), unwritten.len() * page, libc::MADV_DONTNEED)
                    };
                }
                at += unwritten.len() + 1;
            }
        }
    }
}

fn give_back_around(file: &Tensor, tensor: &Tensor, bytes: Range<usize>) {
    let (whole, start) = (file.stored_range(), tensor.stored_range().start.addr());
    let first = ((start + bytes.start) / FAULT_REACH * FAULT_REACH).max(whole.start.addr());
    let end = (start + bytes.end.min(tensor.byte_size())).next_multiple_of(FAULT_REACH).min(whole.end.addr());
    if tensor.byte_size() > 0 && first < end {
        // SAFETY: the pages lie in the mapping, and hold the file's bytes, which the next read brings back.
        unsafe { libc::madvise(whole.start.with_addr(first).cast(), end - first, libc::MADV_DONTNEED) };
    }
}
