//! The parts of the C ABI that the command uses, made safe.

mod diff;
mod dtype;
mod files;
mod mesh;
mod tensor;

pub use diff::Diff;
pub use dtype::DType;
pub use files::{AnyTensor, Checkpoint, Reading, open_tensorbin, save_safetensors, save_tensorbin, tensorbin_size};
pub use mesh::MeshTensor;
pub use tensor::{Tensor, layout_tag};

use anyhow::{Result, ensure};
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use tenport_sys::*;

/// A failure carries the library's message.
pub fn check(status: tenport_status_t) -> Result<()> {
    // SAFETY: the last error is always a C string.
    ensure!(status == TENPORT_OK, "{}", unsafe { text(tenport_last_error()) });
    Ok(())
}

/// Runs a call whose last argument receives a handle.
pub fn produce<T>(call: impl FnOnce(*mut *mut T) -> tenport_status_t) -> Result<*mut T> {
    let mut handle = ptr::null_mut();
    check(call(&raw mut handle)).map(|()| handle)
}

pub fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// # Safety
/// `pointer` is a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: promised by the caller.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}
