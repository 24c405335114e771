//! The calls of tenport_dlpack.h.

use super::boundary::{guard_without_casts, into_handle, object, output, produce_fast};
use super::status::{tenport_destructor_t, tenport_status_t};
use super::tensor::tenport_tensor_t;
use crate::dlpack::abi::{DLManagedTensorVersioned, DLTensor};
use crate::dlpack::{self, env};
use crate::error::error;
use crate::tensor::{Owner, UserData};
use std::ffi::{c_char, c_int, c_void};

/// The same type as DLPackManagedTensorAllocator, which older releases of dlpack.h lack.
pub type tenport_allocator_t = Option<
    unsafe extern "C" fn(
        prototype: *mut DLTensor,
        out: *mut *mut DLManagedTensorVersioned,
        error_ctx: *mut c_void,
        set_error: Option<unsafe extern "C" fn(error_ctx: *mut c_void, kind: *const c_char, message: *const c_char)>,
    ) -> c_int,
>;

/// A tensor over a plain DLTensor's memory, without a copy. `flags` are DLPACK_FLAG_BITMASK_* bits, or 0.
///
/// The shape and strides are copied. The data must stay valid until the last handle, view and export is
/// gone, which `destructor` reports if it is not NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_dlpack_borrow(
    dl_tensor: *const DLTensor,
    flags: u64,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    let owner = move || Owner::Foreign(UserData::new(user_data, destructor));
    let fast = || dlpack::borrow_usual(dl_tensor.as_ref()?, flags, owner).map(into_handle);
    produce_fast(out, fast, move || {
        let tensor = dl_tensor.as_ref().ok_or_else(|| error!(InvalidArgument, "dl_tensor is NULL"))?;
        dlpack::borrow(tensor, flags, owner).map(into_handle)
    })
}

/// Fills a DLTensor without allocating. It borrows the tensor's data, shape and strides, and orders streams as
/// tenport_dlpack_export does.
///
/// `out_flags` gets the DLPACK_FLAG_BITMASK_* bits. It may be NULL, but then a tensor that needs a flag
/// (read-only, or padded sub-byte elements) is refused.
///
/// Errors: TENPORT_COPY_REQUIRED (what only tenport_dlpack_export can express).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_dlpack_fill(
    tensor: *const tenport_tensor_t,
    out: *mut DLTensor,
    out_flags: *mut u64,
) -> tenport_status_t {
    guard_without_casts(|| {
        let (out, (plain, flags)) = (output(out, "out")?, dlpack::fill(&*object(tensor, "tensor")?)?);
        if !out_flags.is_null() {
            out_flags.write(flags);
        } else if flags != 0 {
            return Err(error!(CopyRequired, "the tensor is read-only or has padded elements, but out_flags is NULL"));
        }
        out.write(plain);
        Ok(())
    })
}

/// The calling thread's allocator, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_env_allocator() -> tenport_allocator_t {
    env::allocator()
}

/// Sets the calling thread's allocator, and returns the previous one. NULL unsets it.
///
/// Only calls with the `use_allocator` option use it, so that a result is made straight in the caller's
/// framework. The allocator is called on the calling thread. It is asked for a row-major result as it is. For
/// tiles, blocks, other strides and padded sub-byte elements it is asked for a uint8 vector of the stored bytes,
/// which tenport_tensor_view_bytes gives back. A lazy conversion has no memory, and asks for none.
///
/// Such a call gives TENPORT_INVALID_ARGUMENT if the allocator returns another tensor than it
/// asked for, and TENPORT_OUT_OF_MEMORY (for a "MemoryError") or TENPORT_ABORTED if it fails.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_env_set_allocator(allocator: tenport_allocator_t) -> tenport_allocator_t {
    env::replace_allocator(allocator)
}
