//! The C ABI's calling conventions, with the promises that every call makes.

use crate::capi::boundary::Shared;
use crate::capi::desc::tenport_desc_t;
use crate::capi::status::*;
use crate::capi::tensor::tenport_tensor_describe;
use crate::naive::{Image, indices};
use crate::tensor::{Tensor, TensorRef};
use std::ffi::CStr;
use std::ops::Deref;
use std::ptr;

/// Larger tensors are described but not made, which keeps each input quick.
pub const MAX_ELEMENTS: usize = 4096;
pub const MAX_BYTES: usize = 1 << 18;

pub fn last_error() -> String {
    unsafe { CStr::from_ptr(tenport_last_error()) }.to_string_lossy().into_owned()
}

/// Whether the call succeeded. It may be refused, but must not panic.
pub fn succeeds(status: tenport_status_t) -> bool {
    assert_ne!(status, TENPORT_INTERNAL_ERROR, "{}", last_error());
    status == TENPORT_OK
}

pub fn handle<T, H>(object: &impl Deref<Target = T>) -> *mut H {
    ptr::from_ref(&**object).cast_mut().cast()
}

/// The object behind the handle that a call produces.
pub unsafe fn produced<R: Shared, H>(call: impl FnOnce(*mut *mut H) -> tenport_status_t) -> Option<R> {
    let mut out = ptr::dangling_mut();
    assert_eq!(succeeds(call(&mut out)), !out.is_null());
    (!out.is_null()).then(|| R::from_raw(out.cast()))
}

/// As TENPORT_INIT.
pub unsafe fn init<T>() -> T {
    let mut value: T = std::mem::zeroed();
    (&raw mut value).cast::<usize>().write(size_of::<T>());
    value
}

pub unsafe fn described(tensor: &TensorRef) -> tenport_desc_t {
    let mut desc = init();
    assert!(succeeds(tenport_tensor_describe(handle(tensor), &mut desc)));
    desc
}

/// Runs the three forms of an operation, which must agree, and gives the result.
pub unsafe fn three_forms<H>(
    describe: impl FnOnce(*mut tenport_desc_t) -> tenport_status_t,
    allocate: impl FnOnce(*mut *mut H) -> tenport_status_t,
    write: impl FnOnce(*mut std::ffi::c_void, usize) -> tenport_status_t,
) -> Option<TensorRef> {
    let mut desc: tenport_desc_t = init();
    if !succeeds(describe(&mut desc)) {
        assert!(produced::<TensorRef, H>(allocate).is_none(), "made what cannot be described");
        return None;
    }
    if desc.byte_size > MAX_BYTES {
        return None;
    }
    let mut buffer = vec![0xA5u8; desc.byte_size];
    let written = succeeds(write(buffer.as_mut_ptr().cast(), buffer.len()));
    let result: Option<TensorRef> = produced(allocate);
    assert_eq!(written, result.is_some(), "{}", last_error());
    let Some(result) = result else {
        assert!(buffer.iter().all(|&byte| byte == 0xA5), "a failed call wrote: {}", last_error());
        return None;
    };
    let made = described(&result);
    assert!((made.shape, made.padded_shape, made.layout) == (desc.shape, desc.padded_shape, desc.layout));
    assert!(result.bytes() == buffer, "the two forms differ for {:?}", result.desc());
    Some(result)
}

/// The bits of each element without its padding, row-major. Block floats give their decoded values.
pub fn elements(tensor: &Tensor) -> Vec<Vec<bool>> {
    if tensor.desc().count() == 0 {
        return Vec::new();
    }
    let (image, dtype) = (Image::of(tensor), tensor.desc().dtype());
    let bits = |index: Vec<i64>| match dtype.is_encoded() {
        true => {
            let word = image.get(&index)[0].to_bits();
            (0..64).map(|bit| word >> bit & 1 == 1).collect()
        }
        false => image.raw(&index)[..dtype.element_bits()].to_vec(),
    };
    indices(tensor.desc().shape()).map(bits).collect()
}

/// Whether the element-by-element references can walk the tensor quickly.
pub fn is_tiny(tensor: &Tensor) -> bool {
    tensor.desc().count() <= 200 && tensor.desc().dtype().element_bits() <= 128
}
