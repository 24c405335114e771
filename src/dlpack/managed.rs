//! The versioned and the legacy managed tensor, and who owns their memory.

use super::abi::*;
use crate::error::{Result, ensure};
use crate::tensor::{ExportRoom, Owner, Tensor, TensorRef, UserData};
use std::ffi::c_void;
use std::ptr;

type Deleter<M> = unsafe extern "C" fn(*mut M);

pub trait Managed: Sized {
    const HAS_FLAGS: bool;

    /// The deleter of the library's exports, by which an import knows one. It is a static, to have one address.
    fn own_deleter() -> Deleter<Self>;

    fn new(tensor: DLTensor, flags: u64, context: *mut c_void) -> Self;

    /// The context and the deleter.
    ///
    /// # Safety
    /// `managed` points at a managed tensor of any version.
    unsafe fn manager(managed: *const Self) -> (*mut c_void, Option<Deleter<Self>>);

    /// # Safety
    /// As for [`Self::manager`].
    unsafe fn contents<'a>(managed: *const Self) -> Result<(&'a DLTensor, u64)>;
}

/// Another major version may end after `flags`, so no reference to a whole foreign struct is made.
impl Managed for DLManagedTensorVersioned {
    const HAS_FLAGS: bool = true;

    fn own_deleter() -> Deleter<Self> {
        static DELETER: Deleter<DLManagedTensorVersioned> = delete_export;
        DELETER
    }

    fn new(dl_tensor: DLTensor, flags: u64, manager_ctx: *mut c_void) -> Self {
        let version = DLPackVersion { major: DLPACK_MAJOR_VERSION, minor: DLPACK_MINOR_VERSION };
        Self { version, manager_ctx, deleter: Some(Self::own_deleter()), flags, dl_tensor }
    }

    unsafe fn manager(managed: *const Self) -> (*mut c_void, Option<Deleter<Self>>) {
        // SAFETY: every version has these.
        unsafe { ((*managed).manager_ctx, (*managed).deleter) }
    }

    #[inline]
    unsafe fn contents<'a>(managed: *const Self) -> Result<(&'a DLTensor, u64)> {
        // SAFETY: every version starts with its number, and the rest is read only for ours.
        unsafe {
            let major = (*managed).version.major;
            ensure!(major == DLPACK_MAJOR_VERSION, Unsupported, "version.major is {major}; Tenport reads DLPack 1.x");
            Ok((&(*managed).dl_tensor, (*managed).flags))
        }
    }
}

impl Managed for DLManagedTensor {
    const HAS_FLAGS: bool = false;

    fn own_deleter() -> Deleter<Self> {
        static DELETER: Deleter<DLManagedTensor> = delete_export;
        DELETER
    }

    fn new(dl_tensor: DLTensor, _: u64, manager_ctx: *mut c_void) -> Self {
        Self { dl_tensor, manager_ctx, deleter: Some(Self::own_deleter()) }
    }

    unsafe fn manager(managed: *const Self) -> (*mut c_void, Option<Deleter<Self>>) {
        // SAFETY: the caller's promise.
        unsafe { ((*managed).manager_ctx, (*managed).deleter) }
    }

    unsafe fn contents<'a>(managed: *const Self) -> Result<(&'a DLTensor, u64)> {
        // SAFETY: the caller's promise.
        Ok((unsafe { &(*managed).dl_tensor }, 0))
    }
}

/// A managed tensor within `owner`, which it keeps alive, unless another is there already.
#[inline(always)]
pub(super) fn manage_in_place<M: Managed>(
    owner: &Tensor,
    describe: impl FnOnce() -> (DLTensor, u64),
) -> Option<*mut M> {
    const { assert!(size_of::<M>() <= size_of::<ExportRoom>() && align_of::<M>() <= align_of::<ExportRoom>()) };
    if !TensorRef::claim(owner) {
        return None;
    }
    let (managed, (tensor, flags)) = (owner.export_room().get().cast::<M>(), describe());
    // SAFETY: the room fits an `M`, and goes with the claim.
    unsafe { managed.write(M::new(tensor, flags, ptr::from_ref(owner).cast_mut().cast())) };
    Some(managed)
}

/// A managed tensor that keeps `owner` alive.
pub(super) fn manage<M: Managed>(tensor: DLTensor, flags: u64, owner: TensorRef) -> *mut M {
    Box::into_raw(Box::new(M::new(tensor, flags, TensorRef::into_raw(owner).cast_mut().cast())))
}

/// Takes over a managed tensor. The library's own is unwrapped, so that round trips build no chain.
///
/// # Safety
/// `managed` points at a managed tensor of any version, which the caller owns.
#[inline(always)]
pub(super) unsafe fn take_over<M: Managed>(managed: *mut M) -> Owner {
    // SAFETY: the caller's promise, and only this file sets our deleter.
    unsafe {
        match M::manager(managed) {
            (context, Some(deleter)) if ptr::fn_addr_eq(deleter, M::own_deleter()) => {
                let base = (*context.cast::<Tensor>()).base().to_ref();
                deleter(managed);
                Owner::Base(base)
            }
            _ => Owner::Foreign(UserData::new(managed.cast(), Some(delete_import::<M>))),
        }
    }
}

unsafe extern "C" fn delete_export<M: Managed>(managed: *mut M) {
    if managed.is_null() {
        return;
    }
    // SAFETY: DLPack calls a deleter once, with the struct that it came in, so this undoes what made it.
    unsafe {
        let owner = M::manager(managed).0.cast::<Tensor>();
        if managed == (*owner).export_room().get().cast() {
            TensorRef::give_up_claim(owner);
        } else {
            drop((Box::from_raw(managed), TensorRef::from_raw(owner)));
        }
    }
}

unsafe extern "C" fn delete_import<M: Managed>(managed: *mut c_void) {
    // SAFETY: promised to `take_over`.
    unsafe { M::manager(managed.cast()).1.inspect(|deleter| deleter(managed.cast())) };
}
