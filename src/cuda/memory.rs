//! Memory on a device, and the pinned host memory that its copies go through.

use super::abi::*;
use super::driver::{Gpu, call};
use crate::error::{Error, Result};
use crate::event::lock;
use crate::layout::Desc;
use crate::process::PerProcess;
use crate::tensor::{Buffer, Device, Memory, Owner, Tensor, TensorRef};
use crate::threads::Queue;
use std::ptr;
use std::sync::{Mutex, mpsc};

/// What one copy moves. Starting it then costs a few percent, and a piece is still in the cache when it is converted.
pub const PIECE_BYTES: usize = 4 << 20;

/// The largest page that a system may have.
const PAGE: usize = 64 << 10;
/// A piece of packed elements may need a byte more.
const POOLED_BYTES: usize = PIECE_BYTES + PAGE;
const MAX_IDLE: usize = 8;

/// Pinning costs more than a copy does. Nobody waits for a buffer, since its holder may be behind a long kernel.
static IDLE: PerProcess<Mutex<Vec<Registered>>> = PerProcess::new();

/// Giving memory back to the driver waits for every kernel on the device. So it happens here, where it holds up nobody.
static RELEASES: PerProcess<Queue> = PerProcess::new();

pub(super) fn release_later(release: impl FnOnce() + Send + 'static) {
    RELEASES.get().push(release);
}

pub struct DeviceMemory {
    gpu: Gpu,
    address: CUdeviceptr,
}

impl DeviceMemory {
    pub fn new(device: Device, size: usize) -> Result<Self> {
        let gpu = Gpu::of(device)?;
        Self::allocate(gpu, size).or_else(|error| {
            let Error::OutOfMemory(_) = error else { return Err(error) };
            // The memory may be waiting to be freed.
            let (released, wait) = mpsc::channel::<()>();
            release_later(move || drop(released));
            _ = wait.recv();
            Self::allocate(gpu, size)
        })
    }

    fn allocate(gpu: Gpu, size: usize) -> Result<Self> {
        let mut memory = Self { gpu, address: 0 };
        // SAFETY: the call follows `cuda.h`, which forbids a size of 0.
        let made = unsafe { call!(memory.gpu, cuMemAlloc_v2(&mut memory.address, size.max(1))) };
        made.map(|()| memory).map_err(|error| error.context(format_args!("cannot allocate {size} bytes")))
    }

    pub fn as_ptr(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address as usize)
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        let (gpu, address) = (self.gpu, self.address);
        if address != 0 {
            // SAFETY: it is ours. The driver first waits for kernels that a consumer has left running on it.
            release_later(move || _ = unsafe { call!(gpu, cuMemFree_v2(address)) });
        }
    }
}

/// The library's own memory, pinned. Unlike memory from the driver, it stays valid if the program resets the device.
struct Registered {
    gpu: Gpu,
    buffer: Buffer,
}

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: no copy uses it any more.
        _ = unsafe { call!(self.gpu, cuMemHostUnregister(self.buffer.as_ptr().cast())) };
    }
}

/// A staging buffer that any device can copy to and from while the host goes on.
pub struct Pinned(Option<Registered>);

impl Pinned {
    pub fn new(device: Device, len: usize) -> Result<Self> {
        let gpu = Gpu::of(device)?;
        if let Some(idle) = (len <= POOLED_BYTES).then(|| lock(IDLE.get()).pop()).flatten() {
            return Ok(Self(Some(idle)));
        }
        // Buffers of this size start at a page, so they share none with other memory.
        let buffer = Buffer::zeroed(len.max(POOLED_BYTES).next_multiple_of(PAGE))?;
        let start = buffer.as_ptr();
        let mut registered = CUDA_ERROR_OUT_OF_MEMORY;
        let outcome = gpu.call("cuMemHostRegister", |functions| {
            // SAFETY: the buffer is ours, and is unregistered before it is freed.
            registered =
                unsafe { (functions.cuMemHostRegister_v2)(start.cast(), buffer.size(), CU_MEMHOSTREGISTER_PORTABLE) };
            registered
        });
        let pinned = Self((registered == CUDA_SUCCESS).then(|| Registered { gpu, buffer }));
        outcome.map(|()| pinned)
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.0.as_ref().map_or(ptr::null_mut(), |registered| registered.buffer.as_ptr())
    }

    /// A tensor whose stored bytes start the buffer.
    ///
    /// # Safety
    /// They fit, and the tensor is dropped before the buffer.
    pub unsafe fn holding(&self, desc: Desc, first_bit: u8) -> Result<TensorRef> {
        let data = self.as_ptr().wrapping_offset(-desc.byte_range(first_bit).0);
        // SAFETY: the caller's promise.
        unsafe { Tensor::wrap(desc, Memory { bit_offset: first_bit.into(), ..Memory::host(data) }, || Owner::Borrowed) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let Some(registered) = self.0.take() else { return };
        if registered.buffer.size() != POOLED_BYTES {
            return release_later(move || drop(registered));
        }
        let mut idle = lock(IDLE.get());
        idle.push(registered);
        // Spare buffers stay in use until their turn comes, so no more pile up behind a long kernel.
        if idle.len() > MAX_IDLE {
            drop(idle);
            release_later(|| {
                let mut idle = lock(IDLE.get());
                let spare = if idle.len() > MAX_IDLE { idle.pop() } else { None };
                drop((idle, spare));
            });
        }
    }
}

/// Whether a host tensor's stored bytes lie in one allocation that the driver knows, which a device can then reach.
pub(super) fn is_pinned(gpu: Gpu, tensor: &Tensor) -> bool {
    let allocation = |address: *mut u8| {
        let (mut id, address) = (0u64, address.addr() as CUdeviceptr);
        // SAFETY: that attribute is 64 bits, and any address may be asked about.
        let known =
            unsafe { call!(gpu, cuPointerGetAttribute((&raw mut id).cast(), CU_POINTER_ATTRIBUTE_BUFFER_ID, address)) };
        known.ok().map(|()| id)
    };
    let bytes = tensor.stored_range();
    allocation(bytes.start).is_some_and(|first| allocation(bytes.end.wrapping_sub(1)) == Some(first))
}
