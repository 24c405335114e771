//! Each thread's allocator, which is that of the framework that is calling.

use super::abi::*;
use super::export::prototype;
use super::import::{ImportOptions, import};
use super::managed::take_over;
use crate::convert::Destination;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::Desc;
use crate::panics;
use crate::tensor::TensorRef;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;

thread_local! {
    static ALLOCATOR: Cell<DLPackManagedTensorAllocator> = const { Cell::new(None) };
}

pub fn allocator() -> DLPackManagedTensorAllocator {
    ALLOCATOR.get()
}

pub fn replace_allocator(allocator: DLPackManagedTensorAllocator) -> DLPackManagedTensorAllocator {
    ALLOCATOR.replace(allocator)
}

/// A dense host tensor from this thread's allocator, or from the library if none is set.
pub fn allocate(desc: &Desc) -> Result<TensorRef> {
    let Some(allocator) = allocator() else { return Ok(Destination::Fresh.provide(desc.clone())?.tensor) };
    // A prototype tells only a shape and a dtype, so any other result lies in a vector of its stored bytes.
    if !desc.is_contiguous() || desc.element().is_padded() || desc.dtype().is_encoded() {
        return allocate(&Desc::row_major(DType::UINT8, &[desc.byte_size() as i64])?)?.view(desc.clone(), 0, false);
    }
    // The allocator may write to its prototype, so it gets a copy.
    let asked = desc.clone();
    let (mut managed, mut reported) = (ptr::null_mut(), None::<Error>);
    // SAFETY: whoever set the allocator promised that it follows DLPack.
    let status = panics::foreign(|| unsafe {
        allocator(&mut prototype(&asked), &mut managed, (&raw mut reported).cast(), Some(set_error))
    });
    if status != 0 || managed.is_null() {
        return Err(reported.unwrap_or_else(|| error!(OutOfMemory, "the allocator gave no tensor and no reason")));
    }
    // SAFETY: the allocator handed `managed` over, and a failed import leaves it ours to delete.
    let imported = unsafe { import(managed, ImportOptions::default()).inspect_err(|_| drop(take_over(managed))) };
    let tensor = imported.map_err(|error| error.context("the allocator's tensor"))?;
    let (given, memory) = (tensor.desc(), tensor.memory());
    ensure!(
        given.element() == desc.element() && given.shape() == desc.shape(),
        InvalidArgument,
        "the allocator gave {} {:?} when asked for {} {:?}{}",
        given.dtype(),
        given.shape(),
        desc.dtype(),
        desc.shape(),
        if given.dtype() == desc.dtype() && given.element() != desc.element() {
            ", with other sub-byte padding"
        } else {
            ""
        }
    );
    ensure!(
        given.is_contiguous(),
        InvalidArgument,
        "the allocator gave strides {:?}, not row-major ones",
        given.strides().unwrap_or_default()
    );
    ensure!(
        memory.device.is_host(),
        InvalidArgument,
        "the allocator gave memory on {}, not on the host",
        memory.device
    );
    ensure!(!memory.read_only, InvalidArgument, "the allocator gave a read-only tensor");
    Ok(tensor)
}

unsafe extern "C" fn set_error(reported: *mut c_void, kind: *const c_char, message: *const c_char) {
    // SAFETY: DLPack passes C strings.
    let read = |text: *const c_char| if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    let [kind, message] = [kind, message].map(|text| read(text).to_string_lossy());
    let message = format!("the allocator failed: {kind}: {message}");
    let error = if kind == "MemoryError" { Error::OutOfMemory(message) } else { Error::Aborted(message) };
    // SAFETY: it is the context that `allocate` passed.
    unsafe { *reported.cast() = Some(error) };
}
