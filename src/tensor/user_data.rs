//! A caller's pointer and its destructor.

use crate::panics;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;

/// A destructor may release a tensor that has one too. Those nested deeper than this run after the outermost,
/// so that a chain of any length takes bounded stack.
const MAX_NESTING: u32 = 32;

thread_local! {
    static NESTING: Cell<u32> = const { Cell::new(0) };
    /// It needs no destructor, so it works in others'.
    static POSTPONED: RefCell<ManuallyDrop<Vec<UserData>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// The destructor runs when this is dropped.
pub struct UserData {
    pointer: *mut c_void,
    destroy: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: the C ABI lets callbacks and destructors run on any thread.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    /// Build it only once nothing can fail any more: ownership passes on success only.
    ///
    /// # Safety
    /// `destroy` must be callable once with `pointer`, from any thread.
    pub unsafe fn new(pointer: *mut c_void, destroy: Option<unsafe extern "C" fn(*mut c_void)>) -> Self {
        Self { pointer, destroy }
    }

    pub fn pointer(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for UserData {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            // SAFETY: promised to `new`.
            unsafe { run(destroy, self.pointer) }
        }
    }
}

/// # Safety
/// As for [`UserData::new`].
#[inline(never)]
unsafe fn run(destroy: unsafe extern "C" fn(*mut c_void), pointer: *mut c_void) {
    let outer = NESTING.get();
    if outer == MAX_NESTING {
        return postpone(UserData { pointer, destroy: Some(destroy) });
    }
    NESTING.set(outer + 1);
    // SAFETY: the caller's promise.
    panics::foreign(|| unsafe { destroy(pointer) });
    if outer == 0 && POSTPONED.with_borrow(|postponed| !postponed.is_empty()) {
        run_postponed();
    }
    NESTING.set(outer);
}

#[cold]
#[inline(never)]
fn postpone(data: UserData) {
    POSTPONED.with_borrow_mut(|postponed| postponed.push(data));
}

#[cold]
#[inline(never)]
fn run_postponed() {
    while POSTPONED.with_borrow(|postponed| !postponed.is_empty()) {
        drop(ManuallyDrop::into_inner(POSTPONED.take()));
    }
}
