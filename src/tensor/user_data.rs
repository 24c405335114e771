//! A caller's pointer and its destructor.

use crate::panics;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;

/// A destructor may release a tensor that has one too. Those nested deeper than this run after the outermost,
/// so that a chain of any length takes bounded stack.
const MAX_NESTING: u32 = 32;

struct Destructors {
    nesting: Cell<u32>,
    /// It needs no destructor, so it works in others'.
    postponed: RefCell<ManuallyDrop<Vec<UserData>>>,
}

thread_local! {
    static RUNNING: Destructors =
        const { Destructors { nesting: Cell::new(0), postponed: RefCell::new(ManuallyDrop::new(Vec::new())) } };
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
    #[inline]
    fn drop(&mut self) {
        let Some(destroy) = self.destroy else { return };
        RUNNING.with(|Destructors { nesting, postponed }| {
            let outer = nesting.get();
            if outer == MAX_NESTING {
                return postponed.borrow_mut().push(Self { ..*self });
            }
            nesting.set(outer + 1);
            // SAFETY: promised to `new`.
            panics::foreign(|| unsafe { destroy(self.pointer) });
            while outer == 0 && !postponed.borrow().is_empty() {
                drop(ManuallyDrop::into_inner(postponed.take()));
            }
            nesting.set(outer);
        })
    }
}
