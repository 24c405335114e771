//! Lends torch's OpenMP threads to the package's calls. They spin after each torch op, so a second pool would have no core.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, mem, process, ptr};
use tenport_rs as rs;

/// GCC's entry points, which LLVM's and Intel's runtimes have too.
struct Runtime {
    parallel: unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint),
    max_threads: extern "C" fn() -> c_int,
    thread_number: extern "C" fn() -> c_int,
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

/// Set while the user has given Tenport a count of its own.
pub static HAS_OWN_COUNT: AtomicBool = AtomicBool::new(false);

/// An executor without `parallel_for`, unless a runtime is loaded and this thread may use it.
pub fn executor() -> rs::Executor {
    let Some(runtime) = loaded().filter(|_| may_use_team()) else { return rs::Executor::default() };
    let (own, has_own_count) = (rs::thread_count(), HAS_OWN_COUNT.load(Relaxed));
    let threads = match has_own_count || env::var_os("TENPORT_NUM_THREADS").is_some() {
        true => own,
        false => own.min((runtime.max_threads)().max(1) as usize),
    };
    rs::Executor { parallel_for: Some(Box::new(parallel_for)), threads, spins: true, progress: None }
}

/// A team may be smaller than was asked for. Its tasks then do the work of the others.
fn parallel_for(count: usize, mut task: &(dyn Fn(usize) + Sync)) {
    extern "C" fn member(task: *mut c_void) {
        // SAFETY: it is the task below, which outlives the team's work.
        RUNTIME.get().inspect(|runtime| unsafe {
            (*task.cast::<&(dyn Fn(usize) + Sync)>())((runtime.thread_number)() as usize)
        });
    }
    // SAFETY: it returns once every member has.
    RUNTIME.get().inspect(|runtime| unsafe { (runtime.parallel)(member, (&raw mut task).cast(), count as c_uint, 0) });
}

/// torch loads its runtime for all to see, and may be imported at any time.
fn loaded() -> Option<&'static Runtime> {
    unsafe extern "C" {
        fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    unsafe fn find<F>(name: &CStr) -> Option<F> {
        ptr::NonNull::new(dlsym(ptr::null_mut(), name.as_ptr())).map(|function| mem::transmute_copy(&function))
    }
    thread_local!(static NEXT_LOOK: Cell<Option<Instant>> = const { Cell::new(None) });
    RUNTIME.get().or_else(|| {
        // A search that fails takes longer than a middling call, and loading torch takes longer than this pause.
        let now = Some(Instant::now()).filter(|&now| NEXT_LOOK.get().is_none_or(|next| now >= next))?;
        NEXT_LOOK.set(Some(now + Duration::from_millis(10)));
        // SAFETY: these are the signatures of those names.
        let runtime = unsafe {
            Runtime {
                parallel: find(c"GOMP_parallel")?,
                max_threads: find(c"omp_get_max_threads")?,
                thread_number: find(c"omp_get_thread_num")?,
            }
        };
        Some(RUNTIME.get_or_init(|| runtime))
    })
}

/// Each other thread would get a team of its own.
pub fn is_main_thread() -> bool {
    unsafe extern "C" {
        safe fn PyThread_get_thread_native_id() -> u64;
    }
    PyThread_get_thread_native_id() == u64::from(process::id())
}

/// A child would wait for ever for its parent's team, also if it imported this package only after the fork.
fn may_use_team() -> bool {
    const FORKED_WITHOUT_EXEC: u32 = 0x40;
    unsafe extern "C" {
        safe fn pthread_atfork(prepare: *const c_void, parent: *const c_void, child: extern "C" fn()) -> c_int;
    }
    // The system calls that it takes to find out would be a third of a middling call.
    thread_local!(static ANSWER: Cell<Option<bool>> = const { Cell::new(None) });
    extern "C" fn in_child() {
        ANSWER.set(Some(false));
    }
    let flags =
        || fs::read_to_string("/proc/self/stat").ok()?.rsplit_once(") ")?.1.split(' ').nth(6)?.parse::<u32>().ok();
    let answer = ANSWER.get().unwrap_or_else(|| {
        is_main_thread()
            && flags().is_some_and(|flags| flags & FORKED_WITHOUT_EXEC == 0)
            && pthread_atfork(ptr::null(), ptr::null(), in_child) == 0
    });
    ANSWER.set(Some(answer));
    answer
}
