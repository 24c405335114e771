//! A shared pointer whose one counter lies in the object. Unlike `Arc` it has no weak count, so a sole owner frees
//! the object without a locked instruction.

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// 64 bits do not overflow in the life of a process.
pub struct Count(AtomicU64);

impl Count {
    pub fn one() -> Self {
        Self(AtomicU64::new(1))
    }
}

/// # Safety
/// Every value is moved into [`Ref::new`] as soon as it is made, and has a count of its own.
pub unsafe trait Counted: Send + Sync {
    fn count(&self) -> &Count;
}

pub struct Ref<T: Counted>(NonNull<T>);

// SAFETY: the object is both, and its count is atomic.
unsafe impl<T: Counted> Send for Ref<T> {}
// SAFETY: as above.
unsafe impl<T: Counted> Sync for Ref<T> {}

impl<T: Counted> Ref<T> {
    /// The object is built in place: `Box::new` would copy it, which is much of an import's time.
    #[inline(always)]
    pub(super) fn new(make: impl FnOnce() -> T) -> Self {
        Self(Box::leak(Box::write(Box::new_uninit(), make())).into())
    }

    #[inline]
    pub fn of(object: &T) -> Self {
        object.count().0.fetch_add(1, Relaxed);
        Self(object.into())
    }

    pub fn as_ptr(this: &Self) -> *const T {
        this.0.as_ptr()
    }

    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        this.0 == other.0
    }

    pub fn into_raw(this: Self) -> *const T {
        std::mem::ManuallyDrop::new(this).0.as_ptr()
    }

    /// # Safety
    /// The pointer is from [`Self::into_raw`], and is taken back once.
    pub unsafe fn from_raw(pointer: *const T) -> Self {
        // SAFETY: such a pointer is not NULL.
        Self(unsafe { NonNull::new_unchecked(pointer.cast_mut()) })
    }
}

impl<T: Counted> Deref for Ref<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this reference is counted.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Counted> Clone for Ref<T> {
    fn clone(&self) -> Self {
        Self::of(self)
    }
}

impl<T: Counted> Drop for Ref<T> {
    #[inline]
    fn drop(&mut self) {
        let count = &self.count().0;
        if count.load(Relaxed) == 1 || count.fetch_sub(1, Release) == 1 {
            fence(Acquire);
            // SAFETY: this was the last reference, so nobody can make another.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}
