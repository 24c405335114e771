//! From tensors to DLPack's structs.

use super::abi::*;
use super::managed::{Managed, manage};
use super::policy::CopyPolicy;
use crate::convert::{self, Destination, Options};
use crate::error::{Error, Result, ensure, error};
use crate::layout::Desc;
use crate::tensor::{Memory, Tensor, TensorRef};
use std::ptr;

/// A managed tensor that keeps its memory alive by itself. Its deleter frees it.
#[inline(always)]
pub fn export<M: Managed>(tensor: &TensorRef, policy: CopyPolicy) -> Result<*mut M> {
    tensor.wait()?;
    let reason = match shared::<M>(tensor) {
        Ok(shared) if policy != CopyPolicy::Always => return shared.lend_unchanged().map(|()| managed(shared, 0)),
        Ok(_) => None,
        Err(Error::CopyRequired(reason)) => Some(reason),
        Err(error) => return Err(error),
    };
    policy.copies(reason)?;
    let options = if M::HAS_FLAGS { Options::logical(tensor.desc()) } else { Options::default() };
    let copy = convert::convert(tensor, &options, Destination::Fresh)?;
    let copy = if policy == CopyPolicy::Always { copy } else { tensor.lend_copy(copy) };
    Ok(managed(copy, DLPACK_FLAG_BITMASK_IS_COPIED))
}

/// A `DLTensor` that borrows the tensor's memory, shape and strides, and the flags that go with it.
#[inline(always)]
pub fn fill(tensor: &Tensor) -> Result<(DLTensor, u64)> {
    tensor.wait()?;
    let memory = check_expressible(tensor).and_then(|()| tensor.shared_memory());
    let memory = memory.map_err(|reason| error!(CopyRequired, "{reason}; an export can make the copy"))?;
    tensor.lend_unchanged()?;
    Ok(describe(tensor.desc(), memory))
}

/// A tensor in no context over the same memory, which an `M` can describe.
#[inline(always)]
fn shared<M: Managed>(tensor: &TensorRef) -> Result<TensorRef> {
    check_expressible(tensor)?;
    if !M::HAS_FLAGS {
        let (read_only, padded) = (tensor.memory().read_only, tensor.desc().element().is_padded());
        ensure!(!read_only, CopyRequired, "a legacy export cannot say that the tensor is read-only");
        ensure!(!padded, CopyRequired, "a legacy export cannot say that sub-byte elements are padded");
    }
    if tensor.on_device().is_some() { tensor.pinned() } else { Ok(tensor.clone()) }
}

#[inline(always)]
fn check_expressible(tensor: &Tensor) -> Result<()> {
    tensor.check_stored()?;
    ensure!(tensor.desc().is_strided(), CopyRequired, "DLPack cannot describe tiles or blocks");
    let whole_bytes = tensor.memory().bit_offset.is_multiple_of(8);
    ensure!(whole_bytes, CopyRequired, "DLPack cannot describe a packed tensor that starts inside a byte");
    let as_given = tensor.on_device().is_none() || tensor.logical_dtype() == tensor.desc().dtype();
    ensure!(as_given, CopyRequired, "the device stores the tensor as another dtype");
    Ok(())
}

#[inline(always)]
fn managed<M: Managed>(tensor: TensorRef, more_flags: u64) -> *mut M {
    let (plain, flags) = describe(tensor.desc(), tensor.memory());
    manage(plain, flags | more_flags, tensor)
}

#[inline(always)]
fn describe(desc: &Desc, memory: Memory) -> (DLTensor, u64) {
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
    (plain, flags)
}

/// A host `DLTensor` without data that borrows a strided description.
#[inline]
pub(super) fn prototype(desc: &Desc) -> DLTensor {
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
