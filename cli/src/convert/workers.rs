//! Several files at a time, so that one's values are made while another's are with the kernel or the disk.

use anyhow::Result;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// More would only add stacks, buffers and mappings.
fn most_jobs() -> usize {
    (2 * thread::available_parallelism().map_or(1, NonZeroUsize::get)).clamp(4, 16)
}

/// Stops at the first failure.
pub fn for_each<T: Sync>(items: &[T], jobs: NonZeroUsize, task: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(item) = items.get(next.fetch_add(1, Relaxed)) {
            task(item).inspect_err(|_| next.store(items.len(), Relaxed))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        // This thread works too, so the job gets done with as many others as the system grants.
        let others = 1..jobs.get().min(most_jobs()).min(items.len());
        let others: Vec<_> = others.map_while(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let own = work();
        others.into_iter().map(|other| other.join().expect("a worker does not panic")).fold(own, Result::and)
    })
}
