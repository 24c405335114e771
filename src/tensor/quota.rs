//! How many of the process's descriptors and mappings open files may take.

use crate::error::{Result, ensure};
use crate::os;
use crate::process::Slot;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Left for threads and for malloc, whose failure would abort the process.
const SPARE_MAPPINGS: usize = 2048;

static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
/// Up to this many mappings are known to leave enough.
static SAFE_MAPPINGS: AtomicUsize = AtomicUsize::new(64);

/// `None` once files hold an eighth of those that the process may open.
pub fn descriptor() -> Option<Slot> {
    let (slot, taken) = Slot::take(&DESCRIPTORS);
    (taken as u64 <= os::file::max_open() / 8).then_some(slot)
}

pub fn mapping() -> Result<Slot> {
    let (slot, taken) = Slot::take(&MAPPINGS);
    // Counting is slow, so one count lasts for a part of the room that it finds.
    if taken > SAFE_MAPPINGS.load(Relaxed)
        && let Some((used, limit)) = os::mapping::count_and_limit()
    {
        let room = limit.saturating_sub(used + SPARE_MAPPINGS);
        ensure!(
            room > 0,
            OutOfMemory,
            "the process has {used} of the {limit} mappings that it may have, {taken} of them for open files; \
             release some files' tensors first, or raise vm.max_map_count"
        );
        SAFE_MAPPINGS.store(taken + room / 2 + SPARE_MAPPINGS / 8, Relaxed);
    }
    Ok(slot)
}
