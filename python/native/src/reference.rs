//! References that ctypes receives from the library.

use crate::tensor::Tensor;
use pyo3::prelude::*;
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Owns the handle that a C call writes to its `slot`. A bare pointer would leak if Ctrl-C came just after the call.
#[pyclass(frozen, module = "tenport._native")]
pub struct Reference {
    handle: AtomicUsize,
    release: unsafe extern "C" fn(usize),
}

#[pymethods]
impl Reference {
    /// `release` is the address of the handle's `tenport_*_release`.
    #[new]
    unsafe fn new(release: usize) -> Self {
        Self { handle: 0.into(), release: transmute::<usize, unsafe extern "C" fn(usize)>(release) }
    }

    #[getter]
    fn slot(&self) -> usize {
        self.handle.as_ptr() as usize
    }

    #[getter]
    fn handle(&self) -> usize {
        self.handle.load(Relaxed)
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        let (handle, release) = (*self.handle.get_mut(), self.release);
        if handle != 0 {
            // SAFETY: Python drops its objects under the GIL, which a runtime's destructor may need on another thread.
            unsafe { Python::assume_attached().detach(|| release(handle)) };
        }
    }
}

/// Moves a reference to a tensor into a `Tensor`.
#[pyfunction]
#[pyo3(signature = (reference, stream=0, /))]
pub unsafe fn adopt(reference: &Reference, stream: usize) -> Tensor {
    Tensor { inner: tenport_rs::Tensor::from_raw(reference.handle.swap(0, Relaxed) as _), stream }
}
