//! torch's tensors, through its exchange table and the checks that the table leaves out.
//!
//! torch frees a storage's memory when it is resized, so a storage is pinned, by the flag that torch's own `numpy()`
//! clears, for as long as Tenport holds it.

use crate::errors::check_table_status;
use crate::interpreter::{UnderGil, call_with, run_deleter, with_gil};
use crate::tensor::Tensor;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use tenport_sys::*;

/// The start of c10's class. The package holds both structs to a probe before it gives out [`Functions`].
#[repr(C)]
struct TensorImpl {
    head: [usize; 2],
    storage: *mut StorageImpl,
}

#[repr(C)]
struct StorageImpl {
    vtable: usize,
    uses: AtomicU32,
    weak_uses: u32,
    data: usize,
    deleter_and_device: [usize; 3],
    size: usize,
    size_is_symbolic: bool,
    resizable: bool,
}

/// The C++ tensor, which follows the Python object's header.
#[inline]
unsafe fn handle_of(x: &Bound<PyAny>) -> *const *const TensorImpl {
    x.as_ptr().add(1).cast()
}

/// The uses, address, size and resizability of a tensor's storage. None unless the two C++ objects are where the
/// arguments say.
#[pyfunction]
pub unsafe fn torch_storage(x: &Bound<PyAny>, tensor: usize, storage: usize) -> Option<(u32, usize, usize, bool)> {
    let found = Some(*handle_of(x)).filter(|&found| found as usize == tensor)?;
    let found = Some((*found).storage).filter(|&found| found as usize == storage)?;
    let resizable = (&raw const (*found).resizable).cast::<u8>().read() == 1;
    Some(((*found).uses.load(Relaxed), (*found).data, (*found).size, resizable))
}

/// Addresses that the package finds and keeps valid.
#[derive(Clone, Copy, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Functions {
    /// libtorch's own, which take a C++ tensor.
    is_neg: usize,
    is_conj: usize,
    /// The Python method.
    untyped_storage: usize,
    /// Where in a `StorageImpl` torch keeps that method's result, once it has been called.
    object_offset: usize,
}

/// A storage that Tenport holds, as it was before.
struct Pinned {
    holders: usize,
    storage: usize,
    uses: u32,
    data: usize,
    was_resizable: bool,
}

/// By the address of the storage's Python object.
static PINNED: UnderGil<BTreeMap<usize, Pinned>> = UnderGil::new(BTreeMap::new());

/// A reference to the tensor's storage, for [`unpin`].
#[inline]
unsafe fn pin(x: &Bound<PyAny>, functions: Functions) -> PyResult<*mut c_void> {
    let storage = (**handle_of(x)).storage;
    let object = match Bound::from_borrowed_ptr_or_opt(x.py(), *storage.byte_add(functions.object_offset).cast()) {
        Some(known) => known.into_ptr(),
        None => call_with(&Borrowed::from_ptr(x.py(), functions.untyped_storage as *mut PyObject), x)?.into_ptr(),
    };
    PINNED.with(x.py(), |pinned| {
        let (uses, data, was_resizable) = ((*storage).uses.load(Relaxed), (*storage).data, (*storage).resizable);
        let first = Pinned { holders: 0, storage: storage as usize, uses, data, was_resizable };
        pinned.entry(object as usize).or_insert(first).holders += 1;
        (*storage).resizable = false;
    });
    Ok(object.cast())
}

unsafe extern "C" fn unpin(object: *mut c_void) {
    with_gil(|py| {
        PINNED.with(py, |pinned| {
            let Entry::Occupied(mut entry) = pinned.entry(object as usize) else { return };
            entry.get_mut().holders -= 1;
            if entry.get().holders == 0 {
                let before = entry.remove();
                let storage = before.storage as *mut StorageImpl;
                // A new user may be a NumPy array, which relies on the same flag. New memory is shared memory.
                let is_as_before = (*storage).uses.load(Relaxed) <= before.uses && (*storage).data == before.data;
                (*storage).resizable = before.was_resizable && is_as_before;
            }
        });
        run_deleter(ffi::Py_DecRef, object.cast());
    });
}

/// The owner of a function's argument. The caller keeps the torch tensor alive, so it is pinned only if the function
/// has kept it.
#[derive(Clone, Default)]
pub struct Loan(Arc<LatePin>);

#[derive(Default)]
struct LatePin(OnceLock<usize>);

impl Drop for LatePin {
    #[inline]
    fn drop(&mut self) {
        if let Some(&object) = self.0.get() {
            // SAFETY: the reference is ours.
            unsafe { unpin(object as _) };
        }
    }
}

impl Loan {
    /// # Safety
    /// The loan is of `x`, and the caller has dropped the tensor that it got for it.
    #[inline]
    pub unsafe fn end(self, x: &Bound<PyAny>, functions: Functions) {
        if Arc::strong_count(&self.0) > 1 {
            self.0.0.get_or_init(|| pin(x, functions).unwrap_or_else(|_| x.clone().into_ptr().cast()) as usize);
        }
    }
}

unsafe extern "C" fn return_loan(loan: *mut c_void) {
    drop(Arc::from_raw(loan.cast::<LatePin>()));
}

/// `None` for a tensor that torch has negated or conjugated lazily, or whose storage has shrunk under it.
///
/// # Safety
/// `x` is a torch tensor, and `table` is its type's.
#[inline]
pub unsafe fn import(
    x: &Bound<PyAny>,
    table: &DLPackExchangeAPI,
    functions: Functions,
    loan: Option<&Loan>,
) -> PyResult<Option<Tensor>> {
    let (py, handle) = (x.py(), handle_of(x));
    let ask = |check| std::mem::transmute::<usize, unsafe extern "C" fn(*const c_void) -> bool>(check)(handle.cast());
    let is_plain = !(**handle).storage.is_null() && !ask(functions.is_neg) && !ask(functions.is_conj);
    let Some(fill) = table.dltensor_from_py_object_no_sync.filter(|_| is_plain) else { return Ok(None) };
    let mut plain = MaybeUninit::uninit();
    check_table_status(py, fill(x.as_ptr().cast(), plain.as_mut_ptr()))?;
    let plain = plain.assume_init_ref();

    // torch's managed tensors hold the tensor and not its storage, so they dangle after `x.data = y`.
    let (owner, release): (_, unsafe extern "C" fn(_)) = match loan {
        Some(loan) => (Arc::into_raw(loan.0.clone()).cast_mut().cast(), return_loan),
        None => (pin(x, functions)?, unpin),
    };
    let tensor = Tensor::borrow(py, plain, 0, owner, release).inspect_err(|_| release(owner))?;
    let (storage, size) = ((**handle).storage, tensor.get(tenport_tensor_byte_size));
    let start = (plain.data as usize).wrapping_add(plain.byte_offset as usize).wrapping_sub((*storage).data);
    Ok((size == 0 || start.saturating_add(size) <= (*storage).size).then_some(tensor))
}
