//! The private thread pool. It starts with the first large job, and the calling thread always helps.

use crate::error::{Result, ensure};
use crate::event::spin_while;
use crate::kernels::DefaultFloatMode;
use crate::panics;
use crate::process::PerProcess;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, TryLockError};
use std::time::Duration;

const MAX_THREADS: usize = 1024;

/// Waking a thread costs about as much as moving this many bytes.
pub(super) const BYTES_PER_THREAD: usize = 384 << 10;

const PATIENCE: Duration = Duration::from_micros(50);

/// 0 until it is set or first needed.
static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
static HELPERS: PerProcess<Mutex<Option<Arc<ThreadPool>>>> = PerProcess::new();

thread_local! {
    /// Set in a task of [`try_each`], when the other threads have tasks of their own.
    static WORKS_ALONE: Cell<bool> = const { Cell::new(false) };
}

pub fn thread_count() -> usize {
    if THREAD_COUNT.load(Relaxed) == 0 {
        let asked = std::env::var("TENPORT_NUM_THREADS").ok().and_then(|count| count.trim().parse().ok());
        let count = asked.filter(|&count| count > 0).or(std::thread::available_parallelism().ok().map(usize::from));
        let _ = THREAD_COUNT.compare_exchange(0, count.unwrap_or(1).min(MAX_THREADS), Relaxed, Relaxed);
    }
    THREAD_COUNT.load(Relaxed).max(1)
}

/// 0 restores the default.
pub fn set_thread_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_THREADS, InvalidArgument, "count is {count}; the limit is {MAX_THREADS} threads");
    THREAD_COUNT.store(count, Relaxed);
    let mut pool = HELPERS.get().lock().unwrap_or_else(PoisonError::into_inner);
    pool.take_if(|pool| pool.current_num_threads() + 1 != thread_count());
    Ok(())
}

/// `None` if the system gives no threads, in which case the caller works alone.
fn helpers() -> Option<Arc<ThreadPool>> {
    let mut pool = HELPERS.get().lock().unwrap_or_else(PoisonError::into_inner);
    if pool.is_none() && thread_count() > 1 {
        let builder = ThreadPoolBuilder::new().num_threads(thread_count() - 1).thread_name(|i| format!("tenport-{i}"));
        *pool = builder.build().ok().map(Arc::new);
    }
    pool.clone()
}

/// Task numbers, dealt as one contiguous share a thread so that threads fault in different pages.
struct Shares(Vec<Share>);

#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Shares {
    fn new(tasks: usize, threads: usize) -> Self {
        let bound = |thread: usize| (tasks as u128 * thread as u128 / threads as u128) as usize;
        Self((0..threads).map(|thread| Share { next: bound(thread).into(), end: bound(thread + 1) }).collect())
    }

    /// A thread's own share, then what is left of the others.
    fn claims(&self, thread: usize) -> impl Iterator<Item = usize> {
        let shares = self.0[thread..].iter().chain(&self.0[..thread]);
        shares.flat_map(|share| {
            std::iter::from_fn(|| Some(share.next.fetch_add(1, Relaxed)).filter(|&task| task < share.end))
        })
    }
}

type Work<'a> = dyn Fn(usize) + Sync + 'a;

/// Helpers work under the read lock. Closing waits for those at work, and not for those still waking.
struct Gate(Arc<RwLock<Option<&'static Work<'static>>>>);

impl Drop for Gate {
    fn drop(&mut self) {
        // A helper's last task ends sooner than a thread that has gone to sleep wakes.
        spin_while(PATIENCE, || matches!(self.0.try_write(), Err(TryLockError::WouldBlock)));
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Runs `worker` on as many threads as `bytes` of memory traffic are worth. Together they are handed
/// each of `0..tasks` once. A helper that fails before taking a task is no loss; only the caller's error counts.
pub fn run(
    tasks: usize,
    bytes: usize,
    worker: impl Fn(&mut dyn Iterator<Item = usize>) -> Result<()> + Sync,
) -> Result<()> {
    let _mode = DefaultFloatMode::enter();
    let wanted = tasks.min(bytes / BYTES_PER_THREAD);
    let Some(pool) = (wanted > 1 && thread_count() > 1 && !WORKS_ALONE.get()).then(helpers).flatten() else {
        return worker(&mut (0..tasks));
    };

    let threads = wanted.min(pool.current_num_threads() + 1);
    let (shares, panicked) = (Shares::new(tasks, threads), OnceLock::new());
    let help = |thread: usize| {
        let _mode = DefaultFloatMode::enter();
        if let Err(bug) = panics::catch(|| worker(&mut shares.claims(thread))) {
            _ = panicked.set(bug);
        }
    };
    // SAFETY: the gate closes before `help` goes out of scope, also on a panic, and then nobody can reach it.
    let gate =
        Gate(Arc::new(RwLock::new(Some(unsafe { std::mem::transmute::<&Work<'_>, &'static Work<'static>>(&help) }))));
    for thread in 1..threads {
        let gate = gate.0.clone();
        pool.spawn(move || {
            if let Ok(open) = gate.read() {
                open.inspect(|help| help(thread));
            }
        });
    }
    let result = worker(&mut shares.claims(0));
    drop(gate);
    panicked.into_inner().map_or(result, Err)
}

/// As [`run`], for tasks that can fail, and that may start jobs. The first failure ends the work.
pub fn try_each(tasks: usize, bytes: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let failure = OnceLock::new();
    run(tasks, bytes, |claimed| {
        let was_alone = WORKS_ALONE.replace(true);
        let outcome = panics::catch(|| claimed.take_while(|_| failure.get().is_none()).try_for_each(&task));
        WORKS_ALONE.set(was_alone);
        _ = outcome.and_then(|outcome| outcome).map_err(|error| failure.set(error));
        Ok(())
    })?;
    failure.into_inner().map_or(Ok(()), Err)
}
