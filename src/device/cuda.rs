//! The backend of CUDA's devices. A buffer is a `CUdeviceptr`.

use super::backend::{Backend, DeviceBuffer, DeviceInfo, InPlace, Part, Pointer, Transfer, as_given};
use super::format::Stored;
use super::staging::assign;
use crate::convert::Options;
use crate::cuda::{DeviceMemory, Gpu, OwnedStream};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::event::Event;
use crate::layout::Desc;
use crate::tensor::{Device, Memory, Owner, Stream, Tensor};
use crate::threads::Queue;
use once_cell::race::OnceBox;
use std::any::Any;
use std::sync::Arc;

/// For each device. A transfer's hint picks one.
const STREAMS: usize = 4;

pub struct CudaBackend {
    infos: Vec<DeviceInfo>,
    /// Made at first use, because a device's context takes hundreds of megabytes.
    streams: Vec<[OnceBox<OwnedStream>; STREAMS]>,
}

impl CudaBackend {
    pub fn new() -> Result<Self> {
        let info = |(id, name)| DeviceInfo::new(Device { kind: Device::CUDA_KIND, id }, Some(name));
        let infos = Vec::from_iter((0..).zip(Gpu::names()?).map(info));
        ensure!(!infos.is_empty(), Unsupported, "the CUDA driver has no device");
        Ok(Self { streams: infos.iter().map(|_| Default::default()).collect(), infos })
    }

    fn memory(&self, transfer: &Transfer, data: *mut u8, device: Device) -> Result<Memory> {
        Ok(Memory { device, stream: self.stream(device, transfer.stream)?, ..Memory::host(data) })
    }
}

/// # Safety
/// Both hold `size` bytes until the transfer is done.
unsafe fn start_copy(transfer: &Transfer, from: Memory, to: Memory, size: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    let bytes =
        |memory| unsafe { Tensor::wrap(Desc::row_major(DType::UINT8, &[size as i64])?, memory, || Owner::Borrowed) };
    let done = transfer.done.clone();
    let finish = move |outcome: Result<_>| _ = done.complete(outcome.map(drop));
    assign(&Queue::default(), bytes(from)?, bytes(to)?, Options::default(), finish);
    Ok(())
}

impl InPlace for CudaBackend {
    fn allocate(&self, transfer: &Transfer) -> Result<DeviceBuffer> {
        let memory = DeviceMemory::new(transfer.device, transfer.stored.desc.byte_size())?;
        Ok(DeviceBuffer::new(Pointer::new(memory.as_ptr()), memory))
    }

    fn stream(&self, device: Device, hint: i32) -> Result<Stream> {
        let slot = &self.streams[device.id as usize][hint as usize % STREAMS];
        slot.get_or_try_init(|| OwnedStream::new(device).map(Box::new)).map(OwnedStream::get)
    }
}

impl Backend for CudaBackend {
    fn devices(&self) -> &[DeviceInfo] {
        &self.infos
    }

    fn in_place(&self) -> Option<&dyn InPlace> {
        Some(self)
    }

    unsafe fn upload(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>) -> Result<DeviceBuffer> {
        let buffer = self.allocate(transfer)?;
        // SAFETY: the trait's promise, which covers the new buffer too.
        unsafe { self.fill(transfer, host, host_done, buffer.handle) }.map(|()| buffer)
    }

    fn reads_parts(&self, _: &Desc) -> bool {
        true
    }

    unsafe fn download(&self, transfer: &Transfer, buffer: Pointer, part: Part, host: Pointer) -> Result<()> {
        let part = part.unwrap_or(0..transfer.stored.desc.byte_size());
        let from = self.memory(transfer, buffer.get::<u8>().wrapping_add(part.start), transfer.device)?;
        // SAFETY: the trait's promise, and the part lies in the buffer.
        unsafe { start_copy(transfer, from, Memory::host(host.get()), part.len()) }
    }

    fn can_copy_from(&self, other: &dyn Backend) -> bool {
        (other as &dyn Any).is::<Self>()
    }

    unsafe fn copy(&self, transfer: &Transfer, buffer: Pointer, from: Device) -> Result<Option<DeviceBuffer>> {
        let (from, copy) = (self.memory(transfer, buffer.get(), from)?, self.allocate(transfer)?);
        let to = self.memory(transfer, copy.handle.get(), transfer.device)?;
        // SAFETY: the trait's promise, which covers the new buffer too.
        unsafe { start_copy(transfer, from, to, transfer.stored.desc.byte_size()) }.map(|()| Some(copy))
    }

    fn can_fill(&self) -> bool {
        true
    }

    unsafe fn fill(&self, transfer: &Transfer, host: Pointer, _: &Arc<Event>, buffer: Pointer) -> Result<()> {
        let to = self.memory(transfer, buffer.get(), transfer.device)?;
        // SAFETY: the trait's promise.
        unsafe { start_copy(transfer, Memory::host(host.get()), to, transfer.stored.desc.byte_size()) }
    }

    unsafe fn describe(&self, buffer: Pointer, given: Option<(Desc, i32)>) -> Result<(Stored, i32)> {
        ensure!(buffer != Pointer::NULL, InvalidArgument, "buffer is NULL");
        as_given(given)
    }
}
