//! The built-in backend: devices in host memory, each with its own capacity and ordered queue.

use super::backend::{Backend, DeviceBuffer, DeviceInfo, Part, Pointer, Transfer, as_given};
use super::format::Stored;
use crate::error::{Result, ensure, error};
use crate::event::Event;
use crate::layout::Desc;
use crate::tensor::{Buffer, Device};
use crate::threads::Queue;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct HostBackend {
    infos: Vec<DeviceInfo>,
    devices: Vec<HostDevice>,
    capacity: usize,
}

#[derive(Default)]
struct HostDevice {
    queue: Queue,
    used: Arc<AtomicUsize>,
}

/// Bytes that count against a device's capacity until this is dropped.
struct Reservation(Arc<AtomicUsize>, usize);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

impl HostBackend {
    /// `capacity` is in bytes, for each device.
    pub fn new(device_count: usize, capacity: Option<usize>) -> Result<Self> {
        let infos = DeviceInfo::numbered(Device::CPU.kind, device_count)?;
        let devices = infos.iter().map(|_| HostDevice::default()).collect();
        Ok(Self { infos, devices, capacity: capacity.unwrap_or(usize::MAX) })
    }

    fn allocate(&self, transfer: &Transfer) -> Result<DeviceBuffer> {
        let (size, capacity) = (transfer.stored.desc.byte_size(), self.capacity);
        let used = &self.devices[transfer.device.id as usize].used;
        let taken = |before: usize| before.checked_add(size).filter(|&after| after <= capacity);
        used.fetch_update(Relaxed, Relaxed, taken).map_err(|before| {
            error!(OutOfMemory, "the device is full: {size} bytes are needed, and {before} of {capacity} are in use")
        })?;
        let (reservation, buffer) = (Reservation(used.clone(), size), Buffer::new(size)?);
        Ok(DeviceBuffer::new(Pointer::new(buffer.as_ptr()), (buffer, reservation)))
    }

    /// # Safety
    /// Both hold `size` bytes until the transfer is done.
    unsafe fn enqueue(&self, transfer: &Transfer, from: Pointer, to: Pointer, size: usize) {
        let done = transfer.done.clone();
        self.devices[transfer.device.id as usize].queue.push(move || {
            // SAFETY: the caller's promise. The two can overlap, since an export shares a device's memory.
            unsafe { to.get::<u8>().copy_from(from.get(), size) };
            done.complete(Ok(()));
        });
    }
}

impl Backend for HostBackend {
    fn devices(&self) -> &[DeviceInfo] {
        &self.infos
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
        // SAFETY: the trait's promise, and the part lies in the buffer.
        unsafe { self.enqueue(transfer, Pointer::new(buffer.get::<u8>().add(part.start)), host, part.len()) };
        Ok(())
    }

    fn can_copy_from(&self, other: &dyn Backend) -> bool {
        (other as &dyn Any).is::<Self>()
    }

    unsafe fn copy(&self, transfer: &Transfer, buffer: Pointer, _: Device) -> Result<Option<DeviceBuffer>> {
        // SAFETY: a buffer is host memory.
        unsafe { self.upload(transfer, buffer, transfer.done) }.map(Some)
    }

    fn can_fill(&self) -> bool {
        true
    }

    unsafe fn fill(&self, transfer: &Transfer, host: Pointer, _: &Arc<Event>, buffer: Pointer) -> Result<()> {
        // SAFETY: the trait's promise.
        unsafe { self.enqueue(transfer, host, buffer, transfer.stored.desc.byte_size()) };
        Ok(())
    }

    unsafe fn describe(&self, buffer: Pointer, given: Option<(Desc, i32)>) -> Result<(Stored, i32)> {
        ensure!(buffer != Pointer::NULL, InvalidArgument, "buffer is NULL");
        as_given(given)
    }
}
