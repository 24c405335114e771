//! A shared pointer whose one counter lies in the object. Unlike `Arc` it has no weak count, so a sole owner frees
//! the object without a locked instruction.

use std::alloc::{GlobalAlloc, Layout, System, handle_alloc_error};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// The sum of all holders' shares. 63 bits do not overflow in the life of a process.
pub struct Count(AtomicU64);

const REFERENCE: u64 = 2;
/// The share that only one holder can have at a time.
const CLAIM: u64 = 1;

/// # Safety
/// Every value is made in [`Ref::new`], with the count that it gets there.
pub unsafe trait Counted: Send + Sync + Sized {
    fn count(&self) -> &Count;

    /// Drops the object in place, without a panic.
    ///
    /// # Safety
    /// It is not used again.
    unsafe fn destroy(&mut self);
}

pub struct Ref<T: Counted>(NonNull<T>);

// SAFETY: the object is both, and its count is atomic.
unsafe impl<T: Counted> Send for Ref<T> {}
// SAFETY: as above.
unsafe impl<T: Counted> Sync for Ref<T> {}

impl<T: Counted> Ref<T> {
    /// The object is made in its place. `Box` would copy it there, and reach malloc by three more calls.
    #[inline(always)]
    pub(super) fn new(make: impl FnOnce(Count) -> T) -> Self {
        // SAFETY: the object holds a count, so it is not empty.
        let place = NonNull::new(unsafe { System.alloc(Layout::new::<T>()) }.cast::<T>());
        let Some(place) = place else { handle_alloc_error(Layout::new::<T>()) };
        // SAFETY: the place is new, and fits.
        unsafe { place.write(make(Count(AtomicU64::new(REFERENCE)))) };
        Self(place)
    }

    /// # Safety
    /// Nobody else has seen the object yet.
    pub(super) unsafe fn get_mut(this: &mut Self) -> &mut T {
        // SAFETY: the caller's promise.
        unsafe { this.0.as_mut() }
    }

    #[inline]
    pub fn of(object: &T) -> Self {
        object.count().0.fetch_add(REFERENCE, Relaxed);
        Self(object.into())
    }

    /// Takes the object's claim, unless somebody has it. It keeps the object alive as a reference does.
    #[inline]
    pub fn claim(object: &T) -> bool {
        object.count().0.fetch_or(CLAIM, Acquire) & CLAIM == 0
    }

    /// # Safety
    /// The caller has the claim.
    #[inline]
    pub unsafe fn give_up_claim(object: *const T) {
        // SAFETY: the caller's promise.
        unsafe { Self::release(object.cast_mut(), CLAIM) }
    }

    /// # Safety
    /// The caller has this share of the count.
    #[inline(always)]
    unsafe fn release(object: *mut T, share: u64) {
        // SAFETY: the share keeps the object alive. If it is the last, nobody can make another.
        unsafe {
            let count = &(*object).count().0;
            if count.load(Relaxed) == share || count.fetch_sub(share, Release) == share {
                Self::free(object);
            }
        }
    }

    /// # Safety
    /// Every share has been released.
    #[inline(never)]
    unsafe fn free(object: *mut T) {
        fence(Acquire);
        // SAFETY: the caller's promise.
        unsafe {
            (*object).destroy();
            System.dealloc(object.cast(), Layout::new::<T>());
        }
    }

    pub fn as_ptr(this: &Self) -> *const T {
        this.0.as_ptr()
    }

    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        this.0 == other.0
    }

    pub fn into_raw(this: Self) -> *const T {
        ManuallyDrop::new(this).0.as_ptr()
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
        // SAFETY: this is one reference.
        unsafe { Self::release(self.0.as_ptr(), REFERENCE) }
    }
}
