//! Spreads tasks over the host's executor or the private pool.

mod executor;
mod pool;
pub mod progress;
mod queue;

pub use executor::{Executor, pop_executor, push_executor, set_executor};
pub use pool::{MAX_THREADS, set_thread_count, thread_count};
pub use queue::Queue;

use crate::error::Result;
use crate::kernels::DefaultFloatMode;
use crate::panics;
use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Handing work to a thread that is awake costs about as much as moving this many bytes.
pub const BYTES_PER_THREAD: usize = 192 << 10;
/// The same for one that sleeps.
const BYTES_PER_SLEEPER: usize = 384 << 10;
/// What each of up to four threads moves between two reports of progress. More threads are bound by memory.
const BYTES_PER_ROUND: usize = 32 << 20;
const MAX_SHARES: usize = 64;

thread_local! {
    /// Set within a task, when the other threads have tasks of their own.
    static WORKS_ALONE: Cell<bool> = const { Cell::new(false) };
}

type Worker<'a> = dyn Fn(&mut dyn Iterator<Item = usize>) -> Result<()> + Sync + 'a;

/// Runs `worker` on as many threads as `bytes` of memory traffic are worth, perhaps several times on each.
/// Together the calls are handed each of `0..tasks` once. The first failure ends the work.
#[inline]
pub fn run(
    tasks: usize,
    bytes: usize,
    worker: impl Fn(&mut dyn Iterator<Item = usize>) -> Result<()> + Sync,
) -> Result<()> {
    if tasks < 2 || bytes < 2 * BYTES_PER_THREAD || WORKS_ALONE.get() {
        let _mode = DefaultFloatMode::enter();
        return worker(&mut (0..tasks));
    }
    run_in_rounds(tasks, bytes, &worker)
}

/// As [`run`], for tasks that can fail.
pub fn try_each(tasks: usize, bytes: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    run(tasks, bytes, |mut claimed| Iterator::try_for_each(&mut claimed, &task))
}

/// Runs work that calls none of the host's callbacks: a transfer's, or what is done under a lock. The host's threads
/// may all be waiting for it, and its progress callback may call the library.
pub fn without_host<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    alone_if(executor::find(|own| own.threads().is_some()).is_some(), || progress::unreported(work))
}

/// With `is_alone`, the jobs that `work` starts stay on this thread. A panic becomes its error.
fn alone_if<T>(is_alone: bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_alone = WORKS_ALONE.replace(WORKS_ALONE.get() || is_alone);
    let outcome = panics::catch(work);
    WORKS_ALONE.set(was_alone);
    outcome?
}

/// Progress is reported between rounds, so its callback runs on the calling thread while no task does.
fn run_in_rounds(tasks: usize, bytes: usize, worker: &Worker) -> Result<()> {
    let lender = executor::find(|own| own.threads().is_some());
    let available = lender.as_ref().and_then(|lender| lender.threads()).unwrap_or_else(thread_count);
    let are_awake = lender.as_ref().map_or_else(pool::is_in_use, |lender| lender.spins());
    let share = if are_awake { BYTES_PER_THREAD } else { BYTES_PER_SLEEPER };
    let threads = available.min(tasks).min(bytes / share).max(1);
    let is_watched = executor::find(|own| own.takes_progress()).is_some();
    let rounds = if is_watched { (bytes / BYTES_PER_ROUND / threads.min(4)).max(1) } else { 1 };
    let per_round = tasks.div_ceil(rounds).next_multiple_of(threads);

    for first in (0..tasks).step_by(per_round) {
        progress::report(first, tasks)?;
        let (shares, failure) = (Shares::new(first..tasks.min(first + per_round), threads), OnceLock::new());
        let work = |thread: usize| {
            let _mode = DefaultFloatMode::enter();
            let mut claimed = shares.claims(thread).take_while(|_| failure.get().is_none()).peekable();
            if claimed.peek().is_some() {
                _ = alone_if(true, || worker(&mut claimed)).map_err(|error| failure.set(error));
            }
        };
        match &lender {
            _ if threads == 1 => {}
            Some(lender) => lender.parallel_for(threads, &work),
            None => pool::share(threads, &work),
        }
        // Whatever an executor has left undone.
        work(0);
        failure.into_inner().map_or(Ok(()), Err)?;
    }
    pool::note_use();
    Ok(())
}

/// Task numbers, dealt as one contiguous share a thread so that threads fault in different pages.
struct Shares {
    shares: [Share; MAX_SHARES],
    count: usize,
}

#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Shares {
    fn new(tasks: Range<usize>, threads: usize) -> Self {
        let count = threads.min(MAX_SHARES);
        let (each, larger) = (tasks.len() / count, tasks.len() % count);
        let bound = |share: usize| tasks.start + share.min(count) * each + share.min(larger);
        Self { shares: std::array::from_fn(|share| Share { next: bound(share).into(), end: bound(share + 1) }), count }
    }

    /// A thread's own share, then what is left of the others.
    fn claims(&self, thread: usize) -> impl Iterator<Item = usize> {
        let (before, own) = self.shares[..self.count].split_at(thread % self.count);
        own.iter().chain(before).flat_map(|share| {
            std::iter::from_fn(|| Some(share.next.fetch_add(1, Relaxed)).filter(|&task| task < share.end))
        })
    }
}
