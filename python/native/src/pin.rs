//! Keeps the memory of a torch storage where it is, for as long as Tenport holds it.
//!
//! Resizing is refused, by the flag that torch's own `numpy()` clears. `share_memory_` moves a storage all the same,
//! so the storage also shares the ownership of its allocation.

use crate::c10::{Deleter, Functions, StorageImpl, handle_of};
use crate::interpreter::{UnderGil, call_with, run_deleter};
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A storage that Tenport holds, as it was before.
struct Pinned {
    holders: usize,
    storage: usize,
    uses: u32,
    data: usize,
    was_resizable: bool,
    /// More than one only if the storage has moved meanwhile.
    allocations: SmallVec<[Arc<Allocation>; 1]>,
}

/// By the address of the storage's Python object.
static PINNED: UnderGil<BTreeMap<usize, Pinned>> = UnderGil::new(BTreeMap::new());

struct Allocation {
    deleter: Deleter,
    context: usize,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the storage has given these up.
        unsafe { run_deleter(self.deleter, self.context as *mut c_void) }
    }
}

unsafe extern "C" fn release_share(share: *mut c_void) {
    drop(Arc::from_raw(share.cast::<Allocation>()));
}

/// `None` if it is shared already, or if torch tells the kind of memory by its deleter, as for shared memory.
#[inline]
unsafe fn share_allocation(storage: *mut StorageImpl, functions: &Functions) -> Option<Arc<Allocation>> {
    let (deleter, context) = ((*storage).deleter?, (*storage).context as usize);
    let is_plain = context == (*storage).data || functions.plain_deleters.contains(&(deleter as usize));
    (is_plain && context != 0 && (*storage).device_type == 0).then(|| {
        let allocation = Arc::new(Allocation { deleter, context });
        ((*storage).deleter, (*storage).context) =
            (Some(release_share as Deleter), Arc::into_raw(allocation.clone()) as _);
        allocation
    })
}

/// Gives an allocation back to the storage, if that still has it.
#[inline]
unsafe fn end_share(storage: *mut StorageImpl, allocation: Arc<Allocation>) {
    if (*storage).context.cast_const() == Arc::as_ptr(&allocation).cast() {
        release_share((*storage).context);
        ((*storage).deleter, (*storage).context) = (Some(allocation.deleter), allocation.context as _);
        std::mem::forget(Arc::into_inner(allocation));
    }
}

/// A reference to the tensor's storage, for [`unpin`].
#[inline]
pub unsafe fn pin(x: &Bound<PyAny>, functions: &Functions) -> PyResult<*mut PyObject> {
    let storage = (**handle_of(x)).storage;
    let object = match Bound::from_borrowed_ptr_or_opt(x.py(), *storage.byte_add(functions.object_offset).cast()) {
        Some(known) => known.into_ptr(),
        None => call_with(&Borrowed::from_ptr(x.py(), functions.untyped_storage as *mut PyObject), x)?.into_ptr(),
    };
    PINNED.with(x.py(), |pinned| {
        let (uses, data, was_resizable) = ((*storage).uses.load(Relaxed), (*storage).data, (*storage).resizable);
        let first =
            Pinned { holders: 0, storage: storage as usize, uses, data, was_resizable, allocations: SmallVec::new() };
        let pinned = pinned.entry(object as usize).or_insert(first);
        pinned.holders += 1;
        if let Some(allocation) = share_allocation(storage, functions) {
            pinned.allocations.push(allocation);
        }
        (*storage).resizable = false;
    });
    Ok(object)
}

#[inline]
pub unsafe fn unpin(py: Python, object: *mut PyObject) {
    let last = PINNED.with(py, |pinned| {
        let Entry::Occupied(mut entry) = pinned.entry(object as usize) else { return None };
        entry.get_mut().holders -= 1;
        (entry.get().holders == 0).then(|| entry.remove())
    });
    if let Some(mut before) = last {
        let storage = before.storage as *mut StorageImpl;
        // A new user may be a NumPy array, which relies on the same flag. New memory is shared memory.
        let is_as_before = (*storage).uses.load(Relaxed) <= before.uses && (*storage).data == before.data;
        (*storage).resizable = before.was_resizable && is_as_before;
        while let Some(allocation) = before.allocations.pop() {
            end_share(storage, allocation);
        }
    }
    run_deleter(ffi::Py_DecRef, object);
}
