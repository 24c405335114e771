//! From tensors to DLPack's structs.

use super::abi::*;
use super::{CopyPolicy, Managed};
use crate::convert::{self, Destination, Options};
use crate::error::{Result, error};
use crate::tensor::Tensor;
use std::ptr;
use std::sync::Arc;

/// A managed tensor that keeps its memory alive by itself. Its deleter frees it.
#[inline(always)]
pub fn export<M: Managed>(tensor: &Arc<Tensor>, policy: CopyPolicy) -> Result<*mut M> {
    tensor.wait()?;
    let (desc, read_only) = (tensor.desc(), tensor.memory().read_only);
    let reason = inexpressible(tensor).or(match M::HAS_FLAGS {
        false if read_only => Some("a legacy export cannot say that the tensor is read-only"),
        false if desc.element().is_padded() => Some("a legacy export cannot say that sub-byte elements are padded"),
        _ => None,
    });
    let (tensor, copied) = if policy.copies(reason)? {
        let options = if M::HAS_FLAGS { Options::logical(desc) } else { Options::default() };
        (convert::convert(tensor, &options, Destination::Fresh)?, DLPACK_FLAG_BITMASK_IS_COPIED)
    } else {
        (if tensor.on_device().is_some() { tensor.pinned()? } else { tensor.clone() }, 0)
    };
    let (plain, flags) = fill(&tensor)?;
    Ok(Box::into_raw(Box::write(
        Box::new_uninit(),
        M::new(plain, flags | copied, Arc::into_raw(tensor).cast_mut().cast(), delete::<M>),
    )))
}

unsafe extern "C" fn delete<M: Managed>(managed: *mut M) {
    if !managed.is_null() {
        drop(Arc::from_raw(Box::from_raw(managed).context().cast::<Tensor>()));
    }
}

/// A `DLTensor` that borrows the tensor's memory, shape and strides, and the flags that go with it.
#[inline(always)]
pub fn fill(tensor: &Tensor) -> Result<(DLTensor, u64)> {
    tensor.wait()?;
    if let Some(reason) = inexpressible(tensor) {
        return Err(error!(CopyRequired, "{reason}; an export can make the copy"));
    }
    let (desc, memory) = (tensor.desc(), tensor.located().unwrap_or(tensor.memory()));
    let is_null = desc.count() == 0 && memory.device.has_addresses();
    let plain = DLTensor {
        data: if is_null { ptr::null_mut() } else { memory.data.cast() },
        device: DLDevice { device_type: memory.device.kind, device_id: memory.device.id },
        byte_offset: memory.bit_offset / 8,
        ..prototype(desc)
    };
    let flag = |set: bool, flag: u64| if set { flag } else { 0 };
    let flags = flag(memory.read_only, DLPACK_FLAG_BITMASK_READ_ONLY)
        | flag(desc.element().is_padded(), DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED);
    Ok((plain, flags))
}

/// A host `DLTensor` without data that borrows a strided description.
#[inline]
pub(super) fn prototype(desc: &crate::layout::Desc) -> DLTensor {
    let dtype = desc.dtype();
    DLTensor {
        data: ptr::null_mut(),
        device: DLDevice { device_type: kDLCPU, device_id: 0 },
        ndim: desc.rank() as i32,
        dtype: DLDataType { code: dtype.code(), bits: dtype.bits(), lanes: dtype.lanes() },
        shape: desc.shape().as_ptr().cast_mut(),
        strides: desc.strides().unwrap_or_default().as_ptr().cast_mut(),
        byte_offset: 0,
    }
}

/// Why DLPack cannot describe the tensor's memory as it is.
#[inline(always)]
fn inexpressible(tensor: &Tensor) -> Option<&'static str> {
    if !tensor.desc().is_strided() {
        Some("DLPack cannot describe tiles")
    } else if !tensor.memory().bit_offset.is_multiple_of(8) {
        Some("DLPack cannot describe a packed tensor that starts inside a byte")
    } else if tensor.on_device().is_none() {
        None
    } else if tensor.logical_dtype() != tensor.desc().dtype() {
        Some("the device stores the tensor as another dtype")
    } else {
        tensor.located().is_none().then_some("the device's backend does not share this memory")
    }
}
