//! torch's tensors, through its exchange table and the checks that the table leaves out.

use crate::c10::{Functions, handle_of};
use crate::errors::check_table_status;
use crate::hold::{hold, release};
use crate::streams::stream_of;
use crate::tensor::{Tensor, device_of};
use pyo3::prelude::*;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};
use tenport_rs::sys::*;

/// The owner of a function's argument. The caller keeps the torch tensor alive, so it is pinned only if the function
/// has kept it.
#[derive(Clone, Default)]
pub struct Loan(Arc<LatePin>);

#[derive(Default)]
struct LatePin(OnceLock<usize>);

impl Drop for LatePin {
    #[inline]
    fn drop(&mut self) {
        if let Some(&held) = self.0.get() {
            // SAFETY: the reference is ours.
            unsafe { release(held as _) };
        }
    }
}

impl Loan {
    /// # Safety
    /// The loan is of `x`, and the caller has dropped the tensor that it got for it.
    #[inline]
    pub unsafe fn end(self, x: &Bound<PyAny>, functions: Functions) {
        if Arc::strong_count(&self.0) > 1 {
            match hold(x, functions, None) {
                Ok(held) => _ = self.0.0.set(held as usize),
                Err(_) => std::mem::forget(x.clone()),
            }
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
    let stream = stream_of(py, Some(table), device_of(plain))?;

    // torch's managed tensors hold the tensor and not its storage, so they dangle after `x.data = y`.
    let (owner, destroy): (_, unsafe extern "C" fn(_)) = match loan {
        Some(loan) => (Arc::into_raw(loan.0.clone()).cast_mut().cast(), return_loan),
        None => (hold(x, functions, Some(plain))?, release),
    };
    let tensor = Tensor::borrow(plain, 0, stream, owner, destroy).inspect_err(|_| destroy(owner))?;
    let (storage, size) = ((**handle).storage, tensor.byte_size());
    let start = (plain.data as usize).wrapping_add(plain.byte_offset as usize).wrapping_sub((*storage).data);
    Ok((size == 0 || start.saturating_add(size) <= (*storage).size).then_some(tensor))
}
