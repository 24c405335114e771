//! Runs tasks in order, on a thread that exists only while there is work.

use crate::event::lock;
use crate::panics;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

/// How long an idle thread stays for the next task.
const LINGER: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub struct Queue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    pushed: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Box<dyn FnOnce() + Send>>,
    has_worker: bool,
}

impl Queue {
    /// Whether it has no worker, and nobody else can give it work.
    pub fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn push(&self, task: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.0.state);
        state.tasks.push_back(Box::new(task));
        let had_worker = std::mem::replace(&mut state.has_worker, true);
        drop(state);
        if had_worker {
            return self.0.pushed.notify_one();
        }
        let shared = self.0.clone();
        if thread::Builder::new().name("tenport-queue".into()).spawn(move || shared.work(LINGER)).is_err() {
            self.0.work(Duration::ZERO); // The system gives no more threads.
        }
    }
}

impl Shared {
    fn work(&self, linger: Duration) {
        loop {
            let waited = self.pushed.wait_timeout_while(lock(&self.state), linger, |state| state.tasks.is_empty());
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            let Some(task) = state.tasks.pop_front() else { return state.has_worker = false };
            drop(state);
            let _ = panics::catch(task);
        }
    }
}
