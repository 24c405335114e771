//! The host's own threads and progress callback, for the process or for one thread's calls.

use crate::error::{Result, error};
use arc_swap::ArcSwapOption;
use std::cell::RefCell;
use std::sync::Arc;

pub trait Executor: Send + Sync {
    /// How many threads it lends. `None` leaves that to the executor below it, or to the private pool.
    fn threads(&self) -> Option<usize>;

    /// Whether those threads stay awake between jobs.
    fn spins(&self) -> bool;

    /// Calls `work` with each number below `count`, and returns when all calls have.
    fn parallel_for(&self, count: usize, work: &(dyn Fn(usize) + Sync));

    fn takes_progress(&self) -> bool;

    /// An error ends the call.
    fn progress(&self, fraction: f64) -> Result<()>;
}

type Shared = Arc<Box<dyn Executor>>;

static OF_PROCESS: ArcSwapOption<Box<dyn Executor>> = ArcSwapOption::const_empty();

thread_local! {
    static PUSHED: RefCell<Vec<Shared>> = const { RefCell::new(Vec::new()) };
}

pub fn set_executor(executor: Option<Box<dyn Executor>>) {
    OF_PROCESS.store(executor.map(Arc::new));
}

/// `make` is called only on success.
pub fn push_executor(make: impl FnOnce() -> Box<dyn Executor>) -> Result<()> {
    let pushed = PUSHED.try_with(|pushed| pushed.borrow_mut().push(Arc::new(make())));
    pushed.map_err(|_| error!(Unsupported, "a thread that is ending cannot have an executor"))
}

pub fn pop_executor() -> Result<()> {
    let popped = PUSHED.try_with(|pushed| pushed.borrow_mut().pop()).ok().flatten();
    popped.map(drop).ok_or_else(|| error!(InvalidArgument, "this thread has pushed no executor"))
}

/// The innermost executor of this thread that `suits`, or else the process's.
pub(super) fn find(suits: fn(&dyn Executor) -> bool) -> Option<Shared> {
    let suits = |executor: &Shared| suits(&***executor);
    let own = PUSHED.try_with(|pushed| pushed.borrow().iter().rfind(|own| suits(own)).cloned());
    own.ok().flatten().or_else(|| OF_PROCESS.load_full().filter(suits))
}
