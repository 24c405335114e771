//! The private thread pool. It starts with the first large job, and lending it a job allocates nothing.

use crate::error::{Result, ensure};
use crate::event::{lock, spin_while};
use crate::process::PerProcess;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{ptr, thread};

pub const MAX_THREADS: usize = 1024;

/// The next job, and a helper's last task, often come sooner than a thread that has gone to sleep wakes.
const PATIENCE: Duration = Duration::from_micros(50);

/// 0 until it is set or first needed.
static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
static POOL: PerProcess<Pool> = PerProcess::new();

thread_local! {
    static LAST_JOB_ENDED: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Whether this thread's jobs follow each other so closely that helpers, once woken, stay awake.
pub fn is_in_use() -> bool {
    LAST_JOB_ENDED.get().is_some_and(|end| end.elapsed() < PATIENCE)
}

pub fn note_use() {
    LAST_JOB_ENDED.set(Some(Instant::now()));
}

pub fn thread_count() -> usize {
    if THREAD_COUNT.load(Relaxed) == 0 {
        let asked = std::env::var("TENPORT_NUM_THREADS").ok().and_then(|count| count.trim().parse().ok());
        let count = asked.filter(|&count| count > 0).or(thread::available_parallelism().ok().map(usize::from));
        let _ = THREAD_COUNT.compare_exchange(0, count.unwrap_or(1).min(MAX_THREADS), Relaxed, Relaxed);
    }
    THREAD_COUNT.load(Relaxed).max(1)
}

/// 0 restores the default.
pub fn set_thread_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_THREADS, InvalidArgument, "count is {count}; the limit is {MAX_THREADS} threads");
    let _state = lock(&POOL.get().state);
    THREAD_COUNT.store(count, Relaxed);
    POOL.get().posted.notify_all();
    Ok(())
}

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    /// Counts the jobs, for threads that spin.
    posts: AtomicUsize,
    posted: Condvar,
    left: Condvar,
}

#[derive(Default)]
struct State {
    /// The jobs that want more helpers, and how many.
    open: Vec<(&'static Job<'static>, usize)>,
    helpers: usize,
    asleep: usize,
}

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    working: AtomicUsize,
}

/// Calls `work(0)`, and offers the other numbers below `threads` to helpers. It waits for those at work, and not for
/// those still waking. `work` must not unwind.
pub fn share(threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let (pool, job) = (POOL.get(), Job { work, working: AtomicUsize::new(0) });
    let mut state = lock(&pool.state);
    // If the system gives no more threads, those that exist do the work.
    while state.helpers + 1 < threads
        && thread::Builder::new().name(format!("tenport-{}", state.helpers)).spawn(move || pool.serve()).is_ok()
    {
        state.helpers += 1;
    }
    // SAFETY: below, the job is withdrawn and its helpers have left before it goes out of scope.
    state.open.push((unsafe { std::mem::transmute::<&Job<'_>, &'static Job<'static>>(&job) }, threads - 1));
    let asleep = state.asleep;
    drop(state);
    pool.posts.fetch_add(1, Relaxed);
    (0..asleep.min(threads - 1)).for_each(|_| pool.posted.notify_one());

    work(0);
    lock(&pool.state).open.retain(|(open, _)| !ptr::addr_eq(*open, &job));
    let is_busy = || job.working.load(Acquire) > 0;
    spin_while(PATIENCE, is_busy);
    if is_busy() {
        drop(pool.left.wait_while(lock(&pool.state), |_| is_busy()));
    }
}

impl Pool {
    fn serve(&self) {
        let (mut state, mut has_spun) = (lock(&self.state), false);
        while state.helpers < thread_count() {
            if let Some((job, wanted)) = state.open.iter_mut().find(|(_, wanted)| *wanted > 0) {
                let (work, working, number) = (job.work, &raw const job.working, *wanted);
                *wanted -= 1;
                job.working.fetch_add(1, Relaxed);
                drop(state);
                work(number);
                (state, has_spun) = (lock(&self.state), false);
                // SAFETY: the job lives until this has counted down.
                unsafe { (*working).fetch_sub(1, Release) };
                self.left.notify_all();
            } else if has_spun {
                state.asleep += 1;
                state = self.posted.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.asleep -= 1;
                has_spun = false;
            } else {
                let posts = self.posts.load(Relaxed);
                drop(state);
                spin_while(PATIENCE, || self.posts.load(Relaxed) == posts);
                (state, has_spun) = (lock(&self.state), true);
            }
        }
        state.helpers -= 1;
    }
}
