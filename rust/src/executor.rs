//! Lending threads to long calls, and watching or cancelling them.

use crate::call::hand_over;
use crate::{Result, status_of};
use std::ffi::c_void;
use tenport_sys::*;

type ParallelFor = dyn Fn(usize, &(dyn Fn(usize) + Sync)) + Send + Sync;

/// As `tenport_executor_t`. A panic in a callback aborts the process.
#[derive(Default)]
pub struct Executor {
    /// Calls the task with each number below the count.
    pub parallel_for: Option<Box<ParallelFor>>,
    pub threads: usize,
    pub spins: bool,
    /// An error cancels the call.
    pub progress: Option<Box<dyn Fn(f64) -> Result<()> + Send + Sync>>,
}

impl Executor {
    /// For the whole process. The default one goes back to the library's own pool.
    pub fn set(self) -> Result<()> {
        self.install(tenport_threads_set_executor)
    }

    /// For the calls that `body` makes on this thread.
    pub fn during<T>(self, body: impl FnOnce() -> T) -> Result<T> {
        struct Pushed;
        impl Drop for Pushed {
            fn drop(&mut self) {
                _ = call!(tenport_env_pop_executor());
            }
        }
        let _pushed = self.install(tenport_env_push_executor).map(|()| Pushed)?;
        Ok(body())
    }

    fn install(self, function: unsafe extern "C" fn(*const tenport_executor_t) -> tenport_status_t) -> Result<()> {
        let table = tenport_executor_t {
            parallel_for: self.parallel_for.as_ref().and(Some(parallel_for as _)),
            threads: self.threads,
            spins: self.spins.into(),
            progress: self.progress.as_ref().and(Some(progress as _)),
            ..Default::default()
        };
        hand_over(self, |user_data, destructor| {
            let table = tenport_executor_t { user_data, destructor, ..table };
            call!(function(&raw const table))
        })
    }
}

unsafe extern "C" fn parallel_for(executor: *mut c_void, count: usize, task: tenport_task_t, context: *mut c_void) {
    // SAFETY: it is the executor that `install` handed over.
    if let (Some(run), Some(task)) = (unsafe { &(*executor.cast::<Executor>()).parallel_for }, task) {
        let context = context.expose_provenance();
        // SAFETY: the library's tasks may run on any thread, and in any number, until this returns.
        run(count, &|index| unsafe { task(std::ptr::with_exposed_provenance_mut(context), index) })
    }
}

unsafe extern "C" fn progress(executor: *mut c_void, fraction: f64) -> tenport_status_t {
    // SAFETY: as above.
    status_of(unsafe { &(*executor.cast::<Executor>()).progress }.as_ref().map_or(Ok(()), |report| report(fraction)))
}
