//! A caller's pointer and its destructor.

use crate::panics;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};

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
    fn drop(&mut self) {
        let Some(destroy) = self.destroy else { return };
        let outer = NESTING.get();
        if outer == MAX_NESTING {
            return POSTPONED.with_borrow_mut(|postponed| postponed.push(Self { ..*self }));
        }
        NESTING.set(outer + 1);
        // SAFETY: promised to `new`.
        panics::foreign(|| unsafe { destroy(self.pointer) });
        while outer == 0 && POSTPONED.with_borrow(|postponed| !postponed.is_empty()) {
            drop(POSTPONED.with_borrow_mut(|postponed| mem::take(&mut **postponed)));
        }
        NESTING.set(outer);
    }
}
