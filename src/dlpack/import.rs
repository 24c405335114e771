//! From DLPack's structs to tensors.

use super::abi::*;
use super::managed::{Managed, take_over};
use super::policy::CopyPolicy;
use crate::convert;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Element, MAX_RANK, row_major_strides};
use crate::tensor::{Device, Memory, Owner, Stream, Tensor, TensorRef};
use std::slice;

const MAX_ALIGNMENT: usize = 4096;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ImportOptions {
    pub copy: CopyPolicy,
    pub contiguous: bool,
    /// A power of two, or 0 for any.
    pub alignment: usize,
}

/// Takes over `managed` on success. If that needed a copy, its deleter has run already.
///
/// # Safety
/// `managed` is a managed tensor that the caller owns, and it tells the truth about its memory.
pub unsafe fn import<M: Managed>(managed: *mut M, options: ImportOptions) -> Result<TensorRef> {
    // SAFETY: the caller's promise. `managed` is not used once it has been taken over.
    unsafe {
        if options == ImportOptions::default()
            && let Some(tensor) = import_usual(managed)
        {
            return Ok(tensor);
        }
        let (tensor, flags) = M::contents(managed)?;
        let (desc, memory) = parse(tensor, flags)?;
        if !needs_copy(&desc, memory, options)? {
            return Tensor::wrap(desc, memory, || take_over(managed));
        }
        let borrowed = Tensor::wrap(desc, memory, || Owner::Borrowed)?;
        options.copy.check_may_move(&borrowed)?;
        convert::duplicate_aligned(&borrowed, options.alignment.max(1)).inspect(|_| drop(take_over(managed)))
    }
}

/// The fast path of [`import`] without options. It does not panic, and leaves all refusals to that function.
///
/// # Safety
/// The same.
#[inline(always)]
pub unsafe fn import_usual<M: Managed>(managed: *mut M) -> Option<TensorRef> {
    // SAFETY: the caller's promise.
    unsafe {
        let (tensor, flags) = M::contents(managed).ok()?;
        borrow_usual(
            tensor,
            flags,
            #[inline(always)]
            || take_over(managed),
        )
    }
}

fn needs_copy(desc: &Desc, memory: Memory, options: ImportOptions) -> Result<bool> {
    let alignment = options.alignment.max(1);
    ensure!(
        alignment.is_power_of_two() && alignment <= MAX_ALIGNMENT,
        InvalidArgument,
        "alignment is {alignment}; it must be a power of two up to {MAX_ALIGNMENT}"
    );
    let base = if memory.device.has_addresses() { memory.data.addr() } else { 0 };
    let aligned = desc.count() == 0 || base.wrapping_add((memory.bit_offset / 8) as usize) & (alignment - 1) == 0;
    let reason = match () {
        () if options.contiguous && !desc.is_contiguous() => Some("the tensor is not contiguous"),
        () if !aligned => Some("the data lacks the required alignment"),
        () => None,
    };
    options.copy.copies(reason)
}

/// A tensor over a plain `DLTensor`'s memory, which `owner` or the caller keeps alive.
///
/// # Safety
/// `tensor` tells the truth about its memory. It is not read once `owner` has been called.
pub unsafe fn borrow(tensor: *const DLTensor, flags: u64, owner: impl FnOnce() -> Owner) -> Result<TensorRef> {
    // SAFETY: the caller's promise.
    unsafe {
        let (desc, memory) = parse(&*tensor, flags)?;
        Tensor::wrap(desc, memory, owner)
    }
}

/// The fast path of [`borrow`], as [`import_usual`] is of [`import`].
///
/// # Safety
/// The same.
#[inline(always)]
pub unsafe fn borrow_usual(tensor: *const DLTensor, flags: u64, owner: impl FnOnce() -> Owner) -> Option<TensorRef> {
    // SAFETY: the caller's promise.
    unsafe {
        let DLTensor { data, device, ndim, dtype, shape, strides, byte_offset } = *tensor;
        let is_padded = flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED != 0;
        if ndim as usize > MAX_RANK || shape.is_null() || byte_offset != 0 || is_padded {
            return None;
        }
        let dtype = DType::if_valid(dtype.code, dtype.bits, dtype.lanes)?;
        let device = Device::new(device.device_type, device.device_id).ok()?;
        let read_only = flags & DLPACK_FLAG_BITMASK_READ_ONLY != 0;
        let per_dim = |values: *mut i64| slice::from_raw_parts(values, ndim as usize);
        let strides = (!strides.is_null()).then(|| per_dim(strides));
        Tensor::wrap_usual(
            dtype,
            per_dim(shape),
            strides,
            Memory { data: data.cast(), bit_offset: 0, device, read_only, stream: Stream::of_new_tensor(device) },
            owner,
        )
    }
}

/// # Safety
/// The shape and any strides have `ndim` entries.
#[inline(always)]
unsafe fn parse(tensor: &DLTensor, flags: u64) -> Result<(Desc, Memory)> {
    let DLTensor { data, device, ndim, dtype, shape, strides, byte_offset } = *tensor;
    ensure!((0..=MAX_RANK as i32).contains(&ndim), InvalidArgument, "ndim is {ndim}; it must be 0 to {MAX_RANK}");
    ensure!(ndim == 0 || !shape.is_null(), InvalidArgument, "shape is NULL, but ndim is {ndim}");
    let dtype = DType::new(dtype.code, dtype.bits, dtype.lanes)?;
    ensure!(!dtype.has_row_blocks(), InvalidArgument, "dtype.code is {}, which is none of DLPack's", dtype.code());
    let element = Element::new(dtype, flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED != 0);
    let per_dim = |values: *mut i64| match ndim {
        0 => &[],
        // SAFETY: the caller's promise.
        _ => unsafe { slice::from_raw_parts(values, ndim as usize) },
    };
    let row_major = strides.is_null().then(|| row_major_strides(per_dim(shape)));
    let desc = Desc::strided(element, per_dim(shape), row_major.as_deref().unwrap_or_else(|| per_dim(strides)))?;
    let overflow = || error!(InvalidArgument, "byte_offset {byte_offset} overflows the address space");
    let device = Device::new(device.device_type, device.device_id)?;
    let memory = Memory {
        data: data.cast(),
        bit_offset: byte_offset.checked_mul(8).ok_or_else(overflow)?,
        device,
        read_only: flags & DLPACK_FLAG_BITMASK_READ_ONLY != 0,
        stream: Stream::of_new_tensor(device),
    };
    Ok((desc, memory))
}
