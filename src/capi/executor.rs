use super::boundary::{Growable, guard, read_struct};
use super::callback::call_back;
use super::status::{tenport_destructor_t, tenport_status_t};
use crate::error::{Result, ensure};
use crate::panics;
use crate::process::Origin;
use crate::tensor::UserData;
use crate::threads::{self, Executor, MAX_THREADS};
use std::ffi::c_void;

/// One of the tasks of an executor's `parallel_for`.
pub type tenport_task_t = Option<unsafe extern "C" fn(context: *mut c_void, index: usize)>;

/// Lends the host's threads to long calls, reports their progress, or does both. A callback that is NULL is taken,
/// with its own `user_data`, from the executor that was pushed before, or else from the process's. Both are called on
/// the thread that called the library, so from several at once. Neither is used by an asynchronous transfer, or while
/// a dump or a live diff takes an op: these work on one thread if there is a `parallel_for`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_executor_t {
    pub struct_size: usize,
    /// Calls `task(context, index)` for each index below `count`, on any threads and in any order, and returns when all
    /// have returned. Tasks never wait for each other, and share out the work as they go, so a late one costs nothing.
    /// The library then starts no thread to compute. A forked child does not use its parent's, and works on one thread.
    pub parallel_for:
        Option<unsafe extern "C" fn(user_data: *mut c_void, count: usize, task: tenport_task_t, context: *mut c_void)>,
    /// The largest `count`, up to 1024. Default: tenport_threads_count. Without `parallel_for` it must be 0.
    pub threads: usize,
    /// Is called before a large conversion, preparation, comparison or save, and then for every 128 MiB or so that it moves.
    /// `fraction` is 0 to 1, and starts again with each pass of a call that makes several. Any status but TENPORT_OK
    /// cancels the call, which returns that status. It then leaves no result and no file, but a buffer of the caller's
    /// may be partly written.
    pub progress: Option<unsafe extern "C" fn(user_data: *mut c_void, fraction: f64) -> tenport_status_t>,
    /// The first argument of both callbacks.
    pub user_data: *mut c_void,
    /// Runs once the executor is replaced or popped, and the last call that uses it has ended.
    pub destructor: tenport_destructor_t,
    /// Not 0 if the threads stay awake between jobs, as OpenMP's do. They then also share jobs too small to wake one for.
    pub spins: u64,
}

// SAFETY: numbers and nullable pointers only, without padding.
unsafe impl Growable for tenport_executor_t {}

struct Lent {
    table: tenport_executor_t,
    user_data: UserData,
    origin: Origin,
}

// SAFETY: the C ABI lets callbacks run on any thread.
unsafe impl Send for Lent {}
// SAFETY: as above.
unsafe impl Sync for Lent {}

/// Calling the result takes over `user_data`.
unsafe fn checked(executor: *const tenport_executor_t) -> Result<impl FnOnce() -> Box<dyn Executor>> {
    let table = read_struct(executor, "executor")?;
    let threads = table.threads;
    ensure!(threads <= MAX_THREADS, InvalidArgument, "executor->threads is {threads}; the limit is {MAX_THREADS}");
    ensure!(
        threads == 0 || table.parallel_for.is_some(),
        InvalidArgument,
        "executor->threads is {threads}, but it has no parallel_for; tenport_threads_set_count sizes the library's pool"
    );
    ensure!(
        table.spins == 0 || table.parallel_for.is_some(),
        InvalidArgument,
        "executor->spins is set, but it has no parallel_for"
    );
    Ok(move || -> Box<dyn Executor> {
        Box::new(Lent { table, user_data: UserData::new(table.user_data, table.destructor), origin: Origin::here() })
    })
}

impl Executor for Lent {
    fn threads(&self) -> Option<usize> {
        self.table.parallel_for.map(|_| match self.table.threads {
            _ if self.origin.is_inherited() => 1,
            0 => threads::thread_count(),
            threads => threads,
        })
    }

    fn spins(&self) -> bool {
        self.table.spins != 0
    }

    fn parallel_for(&self, count: usize, mut work: &(dyn Fn(usize) + Sync)) {
        unsafe extern "C" fn task(context: *mut c_void, index: usize) {
            (*context.cast::<&(dyn Fn(usize) + Sync)>())(index)
        }
        let Some(parallel_for) = self.table.parallel_for else { return };
        // SAFETY: `work` outlives the callback, which waits for its tasks.
        panics::foreign(|| unsafe { parallel_for(self.user_data.pointer(), count, Some(task), (&raw mut work).cast()) })
    }

    fn takes_progress(&self) -> bool {
        self.table.progress.is_some()
    }

    fn progress(&self, fraction: f64) -> Result<()> {
        let Some(progress) = self.table.progress else { return Ok(()) };
        // SAFETY: the table's owner vouches for its callbacks.
        call_back(|| unsafe { progress(self.user_data.pointer(), fraction) })
    }
}

/// Sets the executor of the whole process. NULL goes back to the library's own pool. The struct is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_threads_set_executor(executor: *const tenport_executor_t) -> tenport_status_t {
    guard(|| {
        let make = (!executor.is_null()).then(|| checked(executor)).transpose()?;
        threads::set_executor(make.map(|make| make()));
        Ok(())
    })
}

/// Gives the calling thread's calls an executor, until tenport_env_pop_executor. The struct is copied.
///
/// Errors: TENPORT_UNSUPPORTED (in the destructors of a thread that is ending).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_env_push_executor(executor: *const tenport_executor_t) -> tenport_status_t {
    guard(|| threads::push_executor(checked(executor)?))
}

/// Ends the calling thread's last tenport_env_push_executor.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_env_pop_executor() -> tenport_status_t {
    guard(threads::pop_executor)
}
