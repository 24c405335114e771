//! From tensors to DLPack's structs.

use super::abi::*;
use super::managed::{Managed, manage, manage_in_place};
use super::policy::CopyPolicy;
use crate::convert::{self, Destination, Options};
use crate::cuda;
use crate::error::{Error, Result, error};
use crate::layout::Desc;
use crate::tensor::{Memory, Stream, Tensor, TensorRef};
use std::ptr;

/// The fast path of [`export`]. It does not panic, and leaves all refusals to that function.
#[inline(always)]
pub fn export_usual<M: Managed>(tensor: &Tensor) -> Option<*mut M> {
    if !tensor.is_plain() || obstacle::<M>(tensor).is_some() || needs_ordering(tensor) {
        return None;
    }
    manage_in_place(
        tensor,
        #[inline(always)]
        || describe(tensor.desc(), tensor.memory()),
    )
}

/// A managed tensor that keeps its memory alive by itself. Its deleter frees it.
pub fn export<M: Managed>(tensor: &TensorRef, policy: CopyPolicy) -> Result<*mut M> {
    tensor.wait()?;
    let pinned = |()| if tensor.on_device().is_some() { tensor.pinned() } else { Ok(tensor.clone()) };
    let reason = match check_expressible::<M>(tensor).and_then(pinned) {
        Ok(shared) if policy != CopyPolicy::Always => {
            return shared.lend_unchanged().and_then(|()| order(tensor)).map(|()| managed(shared, 0));
        }
        Ok(_) => None,
        Err(Error::CopyRequired(reason)) => Some(reason),
        Err(error) => return Err(error),
    };
    policy.copies(reason)?;
    policy.check_may_move(tensor)?;
    let options = if M::HAS_FLAGS { Options::logical(tensor.desc()) } else { Options::default() };
    let copy = convert::convert(tensor, &options, Destination::Fresh)?;
    let copy = if policy == CopyPolicy::Always { copy } else { tensor.lend_copy(copy) };
    Ok(managed(copy, DLPACK_FLAG_BITMASK_IS_COPIED))
}

/// A `DLTensor` that borrows the tensor's memory, shape and strides, and the flags that go with it.
#[inline(always)]
pub fn fill(tensor: &Tensor) -> Result<(DLTensor, u64)> {
    tensor.wait()?;
    let memory = check_expressible::<DLManagedTensorVersioned>(tensor).and_then(|()| tensor.shared_memory());
    let memory = memory.map_err(|reason| error!(CopyRequired, "{reason}; an export can make the copy"))?;
    tensor.lend_unchanged()?;
    order(tensor)?;
    Ok(describe(tensor.desc(), memory))
}

/// The consumer works on this thread's current stream.
#[inline(always)]
fn needs_ordering(tensor: &Tensor) -> bool {
    !tensor.device().is_host() && !cuda::is_ready_on(tensor, Stream::current(tensor.device()))
}

/// Without a driver there is no work of CUDA's to wait for.
#[inline(always)]
fn order(tensor: &Tensor) -> Result<()> {
    if tensor.on_device().is_some() || (needs_ordering(tensor) && (!tensor.is_cuda() || cuda::has_driver())) {
        cuda::order_before(tensor, Stream::current(tensor.device()))?;
    }
    Ok(())
}

#[inline(always)]
fn check_expressible<M: Managed>(tensor: &Tensor) -> Result<()> {
    tensor.check_stored()?;
    obstacle::<M>(tensor).map_or(Ok(()), |obstacle| Err(error!(CopyRequired, "{obstacle}")))
}

/// Why an `M` cannot describe the tensor's memory.
#[inline(always)]
fn obstacle<M: Managed>(tensor: &Tensor) -> Option<&'static str> {
    let (desc, memory) = (tensor.desc(), tensor.memory());
    Some(match () {
        () if !desc.is_strided() => {
            "DLPack cannot describe tiles or blocks (tenport_tensor_view_bytes gives their bytes)"
        }
        () if desc.dtype().is_encoded() => "DLPack has no dtype for ggml's blocks",
        () if !memory.bit_offset.is_multiple_of(8) => {
            "DLPack cannot describe a packed tensor that starts inside a byte"
        }
        () if tensor.on_device().is_some() && tensor.logical_dtype() != desc.dtype() && !tensor.has_cuda_memory() => {
            "the device stores the tensor as another dtype"
        }
        () if !M::HAS_FLAGS && memory.read_only => "a legacy export cannot say that the tensor is read-only",
        () if !M::HAS_FLAGS && desc.element().is_padded() => {
            "a legacy export cannot say that sub-byte elements are padded"
        }
        () => return None,
    })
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
