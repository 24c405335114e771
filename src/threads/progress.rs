//! Tells the host how far a call has come, and lets it end the call.

use super::executor;
use crate::error::Result;
use std::cell::Cell;

thread_local! {
    /// Where the work at hand starts within its call, and its share. `None` while nothing may be reported.
    static PART: Cell<Option<(f64, f64)>> = const { Cell::new(Some((0.0, 1.0))) };
}

struct Restore(Option<(f64, f64)>);

impl Drop for Restore {
    fn drop(&mut self) {
        PART.set(self.0);
    }
}

/// Runs `size` of the `total` units of the work at hand, after `done` others.
pub fn part<T>(done: usize, size: usize, total: usize, work: impl FnOnce() -> T) -> T {
    let unit = |share: f64| share / total.max(1) as f64;
    let inner = PART.get().map(|(start, share)| (start + unit(share) * done as f64, unit(share) * size as f64));
    let _outer = Restore(PART.replace(inner));
    work()
}

/// Says that `done` of `total` units of the work at hand are over.
pub fn report(done: usize, total: usize) -> Result<()> {
    let (Some((start, share)), Some(listener)) = (PART.get(), executor::find(|own| own.takes_progress())) else {
        return Ok(());
    };
    // The callback may call the library.
    unreported(|| listener.progress((start + share * done as f64 / total.max(1) as f64).min(1.0)))
}

/// Whether a report could cancel the call.
pub fn is_watched() -> bool {
    PART.get().is_some() && executor::find(|own| own.takes_progress()).is_some()
}

/// Runs what is no part of the work at hand, and must not be cancelled with it.
pub fn unreported<T>(work: impl FnOnce() -> T) -> T {
    let _outer = Restore(PART.replace(None));
    work()
}
