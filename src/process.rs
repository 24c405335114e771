//! State that must not cross `fork()`: threads do not exist in the child, and their locks stay held.

use crate::error::{Result, ensure};
use crate::os;
use once_cell::race::OnceBox;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering};

/// The process that something was made in. Unlike a process id, it costs no system call.
#[derive(Clone, Copy)]
pub struct Origin(u32);

static FORKS: AtomicU32 = AtomicU32::new(0);

impl Origin {
    pub fn here() -> Self {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        if !WATCHING.load(Ordering::Acquire) {
            // Threads that race here register it twice, which does no harm.
            os::process::in_forked_children(count_fork);
            WATCHING.store(true, Ordering::Release);
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// Fails for work that a forked child has inherited.
    pub fn check(self) -> Result<()> {
        ensure!(!self.is_inherited(), Aborted, "the work stayed in the parent process at fork()");
        Ok(())
    }

    /// Whether this is a forked child of that process, without its threads.
    pub fn is_inherited(self) -> bool {
        self.0 != FORKS.load(Ordering::Relaxed)
    }
}

/// A lazily built value that a forked child builds anew. The parent's copy is never touched again.
pub struct PerProcess<T> {
    current: AtomicPtr<(Origin, T)>,
    shared: PhantomData<T>,
}

impl<T: Default> PerProcess<T> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), shared: PhantomData }
    }

    pub fn get(&self) -> &T {
        loop {
            let seen = self.current.load(Ordering::Acquire);
            // SAFETY: a published value is never freed.
            if let Some((_, value)) = unsafe { seen.as_ref() }.filter(|(origin, _)| !origin.is_inherited()) {
                return value;
            }
            let fresh = Box::into_raw(Box::new((Origin::here(), T::default())));
            if self.current.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: `fresh` lost the race, so nobody else has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

/// A `LazyLock` without the lock: threads race to build the value, so a child never waits for one that is gone.
pub struct ForkSafeLazy<T> {
    value: OnceBox<T>,
    build: fn() -> T,
}

impl<T> ForkSafeLazy<T> {
    pub const fn new(build: fn() -> T) -> Self {
        Self { value: OnceBox::new(), build }
    }
}

impl<T> Deref for ForkSafeLazy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.get_or_init(|| Box::new((self.build)()))
    }
}

/// Counts as one, among all the process's threads, until it is dropped.
pub struct Slot(&'static AtomicUsize);

impl Slot {
    /// Also tells how many are taken now.
    pub fn take(counter: &'static AtomicUsize) -> (Self, usize) {
        (Self(counter), counter.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}
