//! Completion events.
//!
//! Callbacks never nest: those that become due inside one run after it, on the same thread. So a chain of
//! dependent events of any length takes constant stack.

use crate::error::{Error, Result, ensure, error};
use crate::panics;
use crate::process::{ForkSafeLazy, Origin, PerProcess, Slot};
use smallvec::SmallVec;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// A small transfer ends sooner than a thread that has gone to sleep wakes.
const PATIENCE: Duration = Duration::from_micros(20);

type Callback = Box<dyn FnOnce(Result<()>) + Send>;
type Due = (Callback, Result<()>);

pub struct Event {
    outcome: OnceLock<Result<()>>,
    waiting: Mutex<Waiting>,
    completed: Condvar,
    /// The process whose threads will complete it, or `None` if C code does.
    completer: Option<Origin>,
}

#[derive(Default)]
struct Waiting {
    callbacks: SmallVec<[Callback; 1]>,
    has_sleepers: bool,
}

impl Event {
    /// An event that the library completes.
    pub fn new() -> Arc<Self> {
        Self::completed_by(Some(Origin::here()))
    }

    /// An event that C code may complete.
    pub fn manual() -> Arc<Self> {
        Self::completed_by(None)
    }

    fn completed_by(completer: Option<Origin>) -> Arc<Self> {
        Arc::new(Self { outcome: OnceLock::new(), waiting: Mutex::default(), completed: Condvar::new(), completer })
    }

    /// An event that has succeeded.
    pub fn succeeded() -> &'static Arc<Self> {
        static SUCCEEDED: ForkSafeLazy<Arc<Event>> = ForkSafeLazy::new(|| Event::all([]));
        &SUCCEEDED
    }

    /// Completes once every one of `events` has, with the first failure. It keeps none of them alive.
    pub fn all<'a>(events: impl IntoIterator<Item = &'a Arc<Self>>) -> Arc<Self> {
        struct Join {
            joined: Arc<Event>,
            left: AtomicUsize,
            failure: OnceLock<Error>,
        }
        fn arrive(join: &Join, outcome: Result<()>) {
            let _ = outcome.map_err(|error| join.failure.set(error));
            if join.left.fetch_sub(1, Ordering::AcqRel) == 1 {
                join.joined.complete(join.failure.get().cloned().map_or(Ok(()), Err));
            }
        }
        let join = Arc::new(Join { joined: Self::new(), left: 1.into(), failure: OnceLock::new() });
        for event in events {
            join.left.fetch_add(1, Ordering::Relaxed);
            let join = join.clone();
            event.then(move |outcome| arrive(&join, outcome));
        }
        arrive(&join, Ok(()));
        join.joined.clone()
    }

    pub fn is_manual(&self) -> bool {
        self.completer.is_none()
    }

    /// `None` while the event is pending.
    pub fn outcome(&self) -> Option<Result<()>> {
        self.outcome.get().cloned().or_else(|| self.completer?.check().err().map(Err))
    }

    pub fn is_complete(&self) -> bool {
        self.outcome.get().is_some() || self.completer.is_some_and(Origin::is_inherited)
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.outcome.get(), Some(Ok(())))
    }

    /// Wakes the waiters and runs the callbacks. False, with no effect, if the event was complete already.
    pub fn complete(&self, outcome: Result<()>) -> bool {
        if self.is_complete() {
            return false;
        }
        let mut waiting = lock(&self.waiting);
        if self.outcome.set(outcome.clone()).is_err() {
            return false;
        }
        let Waiting { callbacks, has_sleepers } = mem::take(&mut *waiting);
        drop(waiting);
        if has_sleepers {
            self.completed.notify_all();
        }
        run(callbacks.into_iter().map(|callback| (callback, outcome.clone())));
        true
    }

    /// Calls `callback` exactly once, with the outcome.
    pub fn then(&self, callback: impl FnOnce(Result<()>) + Send + 'static) {
        let callback: Callback = Box::new(callback);
        if !self.is_complete() {
            let mut waiting = lock(&self.waiting);
            if self.outcome.get().is_none() {
                return waiting.callbacks.push(callback);
            }
        }
        run(self.outcome().map(|outcome| (callback, outcome)));
    }

    /// The outcome, once there is one. Without a timeout it waits for as long as it takes.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        if let Some(outcome) = self.outcome() {
            return outcome;
        }
        if timeout != Some(Duration::ZERO) {
            check_may_wait()?;
            spin_while(PATIENCE, || self.outcome.get().is_none());
            let pending = |waiting: &mut Waiting| {
                waiting.has_sleepers = true;
                self.outcome.get().is_none()
            };
            match timeout {
                Some(timeout) => drop(self.completed.wait_timeout_while(lock(&self.waiting), timeout, pending)),
                None => drop(self.completed.wait_while(lock(&self.waiting), pending)),
            }
        }
        let timed_out = || Err(error!(TimedOut, "the event is still pending after {:?}", timeout.unwrap_or_default()));
        self.outcome().unwrap_or_else(timed_out)
    }
}

/// Waits without sleeping, for at most `patience`.
pub fn spin_while(patience: Duration, pending: impl Fn() -> bool) {
    let start = Instant::now();
    while pending() && start.elapsed() < patience {
        std::hint::spin_loop();
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if !self.is_complete() {
            self.complete(Err(error!(Aborted, "the event was released before anybody completed it")));
        }
    }
}

thread_local! {
    /// What is due on this thread, or `None` outside callbacks. It needs no destructor, so it works in others'.
    static DUE: RefCell<ManuallyDrop<Option<VecDeque<Due>>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

fn run(due: impl IntoIterator<Item = Due>) {
    let mut due = due.into_iter();
    let mut next = DUE.with_borrow_mut(|queue| {
        let first = if queue.is_none() { Some(due.next()?) } else { None };
        queue.get_or_insert_default().extend(due);
        first
    });
    while let Some((callback, outcome)) = next {
        let _ = panics::catch(|| callback(outcome));
        next = DUE.with_borrow_mut(|queue| queue.as_mut()?.pop_front().or_else(|| queue.take().and(None)));
    }
}

/// Runs `work` under the rules of a callback, for a thread that must not wait.
pub fn as_callback(work: impl FnOnce() + Send + 'static) {
    Event::succeeded().then(|_| work());
}

fn in_callback() -> bool {
    DUE.with_borrow(|queue| queue.is_some())
}

/// A callback may be running on the very thread that would have to do the awaited work.
pub fn check_may_wait() -> Result<()> {
    ensure!(!in_callback(), WouldBlock, "the call would wait inside a completion callback; add a callback instead");
    Ok(())
}

static UNFINISHED: PerProcess<AtomicUsize> = PerProcess::new();

/// Stands for a transfer or a program's callback until it has finished. Either runs the program's code on whichever
/// thread completes an event, and that code may wait for any lock.
pub fn unfinished() -> Slot {
    Slot::take(UNFINISHED.get()).0
}

/// Whether a backend's thread may be this one, or may come to wait for a lock that this one holds.
pub fn joining_may_hang() -> bool {
    in_callback() || UNFINISHED.get().load(Ordering::Acquire) > 0
}

/// Locks a mutex whose contents are valid at every step, so that a panic elsewhere does not matter.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
