//! The layout of torch's C++ objects. tenport/_interop/torch_private.py checks it before the extension uses it.

use pyo3::prelude::*;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub type Deleter = unsafe extern "C" fn(*mut c_void);

/// The start of c10's class. The package holds both structs to a probe before it gives out [`Functions`].
#[repr(C)]
pub struct TensorImpl {
    head: [usize; 2],
    pub storage: *mut StorageImpl,
}

#[repr(C)]
pub struct StorageImpl {
    vtable: usize,
    pub uses: AtomicU32,
    weak_uses: u32,
    pub data: usize,
    /// What frees the memory, and its argument.
    pub deleter: Option<Deleter>,
    pub context: *mut c_void,
    /// 0 is the CPU.
    pub device_type: i8,
    device_index: [u8; 7],
    pub size: usize,
    size_is_symbolic: bool,
    pub resizable: bool,
}

/// The C++ tensor, which follows the Python object's header.
#[inline]
pub unsafe fn handle_of(x: &Bound<PyAny>) -> *const *const TensorImpl {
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

/// The deleter of a storage that [`torch_storage`] has found, and the deleter's argument.
#[pyfunction]
pub unsafe fn torch_deleter(storage: usize) -> (usize, usize) {
    let storage = &*(storage as *const StorageImpl);
    (storage.deleter.map_or(0, |deleter| deleter as usize), storage.context as usize)
}

/// Addresses that the package finds and keeps valid.
#[derive(Clone, Copy, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Functions {
    /// libtorch's own, which take a C++ tensor.
    pub is_neg: usize,
    pub is_conj: usize,
    /// The Python method.
    pub untyped_storage: usize,
    /// Where in a `StorageImpl` torch keeps that method's result, once it has been called.
    pub object_offset: usize,
    /// Those of borrowed memory and of a storage's slice, which torch does no more with than call them.
    pub plain_deleters: [usize; 2],
}
