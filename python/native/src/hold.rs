//! The torch tensors whose memory Tenport holds. They are found by address, so that autograd hears of a write through
//! any view of them.

use crate::c10::{Functions, handle_of};
use crate::interpreter::{UnderGil, run_deleter, with_gil};
use crate::pin::{pin, unpin};
use crate::tensor::Tensor;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ops::Range;
use tenport_rs::sys::*;

struct Hold {
    tensor: *mut PyObject,
    storage: *mut PyObject,
    addresses: Range<usize>,
}

/// The bits of a hold's size, its first address, and where the hold is. Those of like size that have an address then
/// lie close together.
type Key = (u32, usize, usize);

static HOLDS: UnderGil<BTreeSet<Key>> = UnderGil::new(BTreeSet::new());

unsafe fn key(hold: *const Hold) -> Key {
    let addresses = &(*hold).addresses;
    (usize::BITS - addresses.len().leading_zeros(), addresses.start, hold as usize)
}

/// Holds the elements of `x` that `plain` describes, or else all of its storage, until [`release`].
#[inline]
pub unsafe fn hold(x: &Bound<PyAny>, functions: Functions, plain: Option<&DLTensor>) -> PyResult<*mut c_void> {
    let (storage, whole) = (pin(x, &functions)?, &*(**handle_of(x)).storage);
    let addresses =
        plain.and_then(|plain| addresses(plain)).unwrap_or(whole.data..whole.data.saturating_add(whole.size));
    let hold = Box::into_raw(Box::new(Hold { tensor: x.clone().into_ptr(), storage, addresses }));
    HOLDS.with(x.py(), |holds| holds.insert(key(hold)));
    Ok(hold.cast())
}

/// torch has no negative strides.
unsafe fn addresses(plain: &DLTensor) -> Option<Range<usize>> {
    plain.strides.as_ref()?;
    let reach = |dim| ((*plain.shape.add(dim) - 1).max(0) as usize).saturating_mul(*plain.strides.add(dim) as usize);
    let elements = (0..plain.ndim as usize).map(reach).try_fold(1, usize::checked_add)?;
    let (start, bits) =
        (plain.data as usize + plain.byte_offset as usize, plain.dtype.bits as usize * plain.dtype.lanes as usize);
    Some(start..start.checked_add(elements.checked_mul(bits.div_ceil(8))?)?)
}

pub unsafe extern "C" fn release(hold: *mut c_void) {
    with_gil(|py| {
        HOLDS.with(py, |holds| holds.remove(&key(hold.cast())));
        let Hold { tensor, storage, .. } = *Box::from_raw(hold.cast());
        run_deleter(ffi::Py_DecRef, tensor);
        unpin(py, storage);
    });
}

/// The imported torch tensors that a tensor starts in.
#[pyfunction]
pub fn torch_owners<'py>(py: Python<'py>, tensor: &Tensor) -> Vec<Bound<'py, PyAny>> {
    let (mut owners, mut bits) = (Vec::new(), 0);
    HOLDS.with(py, |holds| {
        while let Some(&(next, ..)) = holds.range((bits + 1, 0, 0)..).next() {
            let address = tensor.data() as usize;
            bits = next;
            let lowest = address.saturating_sub(usize::MAX >> (usize::BITS - bits));
            for &(.., hold) in holds.range((bits, lowest, 0)..=(bits, address, usize::MAX)) {
                // SAFETY: a hold, with its tensor, lives as long as its key is listed.
                unsafe {
                    let Hold { tensor, addresses, .. } = &*(hold as *const Hold);
                    owners.extend(addresses.contains(&address).then(|| Bound::from_borrowed_ptr(py, *tensor)));
                }
            }
        }
    });
    owners
}
