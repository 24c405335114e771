use super::boundary::{Growable, get, into_handle, object, produce_fast, read_options};
use super::desc::tenport_device_t;
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::dlpack::abi::{DLManagedTensor, DLManagedTensorVersioned};
use crate::dlpack::{self, CopyPolicy, ImportOptions, Managed};
use crate::error::{Result, ensure, error};
use crate::tensor::Stream;
use std::ffi::c_void;

/// When an import or an export copies.
pub type tenport_copy_policy_t = i32;
/// Only if the memory cannot be shared as it is.
pub const TENPORT_COPY_IF_NEEDED: tenport_copy_policy_t = 0;
/// Never: the call gives TENPORT_COPY_REQUIRED instead.
pub const TENPORT_COPY_NEVER: tenport_copy_policy_t = 1;
/// Always, to row-major host memory.
pub const TENPORT_COPY_ALWAYS: tenport_copy_policy_t = 2;

/// What an imported tensor must be like. One that is not is copied, as the policy allows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_import_options_t {
    pub struct_size: usize,
    /// When the import copies. Default: only if it must.
    pub copy: tenport_copy_policy_t,
    /// Nonzero requires row-major strides.
    pub require_contiguous: u32,
    /// The data's required alignment in bytes: a power of two up to 4096. Default: any.
    pub alignment: usize,
}

// SAFETY: integers only, without padding.
unsafe impl Growable for tenport_import_options_t {}

fn copy_policy(copy: tenport_copy_policy_t) -> Result<CopyPolicy> {
    match copy {
        TENPORT_COPY_IF_NEEDED => Ok(CopyPolicy::IfNeeded),
        TENPORT_COPY_NEVER => Ok(CopyPolicy::Never),
        TENPORT_COPY_ALWAYS => Ok(CopyPolicy::Always),
        _ => Err(error!(InvalidArgument, "copy is {copy}; it must be a TENPORT_COPY_* policy, 0 to 2")),
    }
}

#[inline(always)]
unsafe fn import<M: Managed>(
    managed: *mut M,
    options: *const tenport_import_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    let is_usual = options.is_null() && !managed.is_null();
    let checked = move || {
        ensure!(!managed.is_null(), InvalidArgument, "managed is NULL");
        let given = read_options(options)?;
        let (copy, contiguous) = (copy_policy(given.copy)?, given.require_contiguous != 0);
        dlpack::import(managed, ImportOptions { copy, contiguous, alignment: given.alignment }).map(into_handle)
    };
    produce_fast(
        out,
        #[inline(always)]
        || if is_usual { dlpack::import_usual(managed).map(into_handle) } else { None },
        checked,
    )
}

#[inline(always)]
unsafe fn export<M: Managed>(
    tensor: *const tenport_tensor_t,
    copy: tenport_copy_policy_t,
    out: *mut *mut M,
) -> tenport_status_t {
    let may_share = matches!(copy, TENPORT_COPY_IF_NEEDED | TENPORT_COPY_NEVER);
    let fast = || if may_share { get(tensor, dlpack::export_usual) } else { None };
    produce_fast(out, fast, move || dlpack::export(&*object(tensor, "tensor")?, copy_policy(copy)?))
}

/// A tensor over a DLPack tensor's memory, on any device, without a copy unless `options` need one.
///
/// On success the library owns `managed` and calls its deleter once: at once after a copy, otherwise when
/// the tensor's memory is no longer used. After a failure the caller still owns it. One of the library's own
/// exports is freed at once, and the new tensor keeps its memory.
///
/// Device memory must be ready on tenport_env_stream, which becomes the tensor's stream.
///
/// Errors: TENPORT_UNSUPPORTED (another major version, or a copy of device memory; TENPORT_COPY_ALWAYS downloads CUDA's),
/// TENPORT_COPY_REQUIRED, TENPORT_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_dlpack_import(
    managed: *mut DLManagedTensorVersioned,
    options: *const tenport_import_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    import(managed, options, out)
}

/// As tenport_dlpack_import, for DLPack's unversioned struct.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_dlpack_import_legacy(
    managed: *mut DLManagedTensor,
    options: *const tenport_import_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    import(managed, options, out)
}

/// A DLPack tensor that keeps the memory alive by itself. The caller owns it, and calls its deleter once.
///
/// Tiles, and packed views that start inside a byte, need a copy: their logical values are exported
/// row-major (block floats as float32) and flagged as copied. Strides are always present.
///
/// It waits for the tensor's ready event, so the memory of a context's tensor is then safe on any stream.
/// The CUDA context's tensors are exported in their stored dtype, and are copied only for TENPORT_COPY_ALWAYS.
/// Another CUDA tensor is made safe on tenport_env_stream, which waits for tenport_tensor_stream. The host does not wait.
///
/// Errors: TENPORT_COPY_REQUIRED, TENPORT_OUT_OF_MEMORY, TENPORT_DEVICE_ERROR, TENPORT_UNSUPPORTED (a copy of another
/// library's device memory, though TENPORT_COPY_ALWAYS downloads CUDA's; or a device that is not CUDA's, if the tensor
/// and the thread have different streams).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_dlpack_export(
    tensor: *const tenport_tensor_t,
    copy: tenport_copy_policy_t,
    out: *mut *mut DLManagedTensorVersioned,
) -> tenport_status_t {
    export(tensor, copy, out)
}

/// As tenport_dlpack_export, for DLPack's unversioned struct. It has no flags, so a read-only tensor and
/// padded sub-byte elements need a copy too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_dlpack_export_legacy(
    tensor: *const tenport_tensor_t,
    copy: tenport_copy_policy_t,
    out: *mut *mut DLManagedTensor,
) -> tenport_status_t {
    export(tensor, copy, out)
}

/// The calling thread's current stream on a device, or NULL for the default one. A device tensor that this thread
/// imports, borrows or wraps is taken to be ready on that stream, and a CUDA tensor that it exports is made so.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_env_stream(device: tenport_device_t) -> *mut c_void {
    device.checked().map(Stream::current).unwrap_or_default().handle()
}

/// Sets the calling thread's current stream on a device, and returns the previous one. NULL unsets it.
/// The caller keeps owning the stream, which must stay alive for as long as tensors that came on it are used.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_env_set_stream(device: tenport_device_t, stream: *mut c_void) -> *mut c_void {
    device.checked().map(|device| Stream::new(stream).make_current(device)).unwrap_or_default().handle()
}
