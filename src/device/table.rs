//! The backend over a runtime's own table of callbacks.

use super::backend::{Backend, DeviceBuffer, DeviceInfo, Pointer, Transfer};
use super::format::Stored;
use crate::error::{Error, Result, ensure};
use crate::event::Event;
use crate::layout::Desc;
use crate::tensor::Device;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub enum Verb {
    Upload,
    Download,
    DownloadRange,
    Copy,
    Fill,
}

/// What one callback is given.
pub struct Call<'a> {
    pub transfer: &'a Transfer<'a>,
    /// The buffer's bytes that move.
    pub bytes: Range<usize>,
    pub host: Pointer,
    pub host_done: Option<&'a Arc<Event>>,
    pub buffer: Pointer,
    /// The device of `buffer`.
    pub from: Device,
}

impl<'a> Call<'a> {
    fn about(transfer: &'a Transfer) -> Self {
        let (bytes, from) = (0..transfer.stored.desc.byte_size(), transfer.device);
        Self { transfer, bytes, host: Pointer::NULL, host_done: None, buffer: Pointer::NULL, from }
    }
}

/// The callbacks as their runtime holds them.
pub trait Table: Send + Sync + 'static {
    fn has(&self, verb: Verb) -> bool;

    /// Gives the buffer that an upload or a copy made. `Unsupported` if there is no such callback.
    ///
    /// # Safety
    /// As for [`Backend`]'s methods.
    unsafe fn start(&self, verb: Verb, call: Call) -> Result<Pointer>;

    /// # Safety
    /// `buffer` came from [`Self::start`], and is not used again.
    unsafe fn free(&self, device: Device, buffer: Pointer);
}

pub struct TableBackend<T> {
    table: Arc<T>,
    devices: Vec<DeviceInfo>,
    shares_memory: bool,
}

struct Made<T: Table>(Arc<T>, Device, Pointer);

impl<T: Table> Drop for Made<T> {
    fn drop(&mut self) {
        // SAFETY: the table made this buffer.
        unsafe { self.0.free(self.1, self.2) }
    }
}

impl<T: Table> TableBackend<T> {
    /// Without a DLPack device type, buffers are opaque. `table` is called only on success.
    pub fn new(device_count: usize, device_type: Option<i32>, table: impl FnOnce() -> T) -> Result<Self> {
        let devices = DeviceInfo::numbered(device_type.unwrap_or(Device::OPAQUE_KIND), device_count)?;
        Ok(Self { table: Arc::new(table()), devices, shares_memory: device_type.is_some() })
    }

    /// # Safety
    /// As for [`Table::start`].
    unsafe fn make(&self, verb: Verb, call: Call) -> Result<DeviceBuffer> {
        let device = call.transfer.device;
        // SAFETY: the same promise.
        let handle = unsafe { self.table.start(verb, call) }?;
        Ok(DeviceBuffer::new(handle, Made(self.table.clone(), device, handle)))
    }
}

impl<T: Table> Backend for TableBackend<T> {
    fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }

    unsafe fn upload(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>) -> Result<DeviceBuffer> {
        // SAFETY: the trait's promise.
        unsafe { self.make(Verb::Upload, Call { host, host_done: Some(host_done), ..Call::about(transfer) }) }
    }

    /// A table is promised row-major strides, and may rely on them.
    fn lays_out(&self, stored: &Stored) -> Result<bool> {
        let refusal = "a backend table has no device layouts, so its strides stay row-major; upload a permuted view";
        ensure!(!stored.desc.is_strided(), Unsupported, "{refusal}");
        Ok(false)
    }

    fn reads_parts(&self, _: &Desc) -> bool {
        self.table.has(Verb::DownloadRange)
    }

    unsafe fn download(
        &self,
        transfer: &Transfer,
        buffer: Pointer,
        part: Option<Range<usize>>,
        host: Pointer,
    ) -> Result<()> {
        let whole = Call { host, buffer, ..Call::about(transfer) };
        let (verb, call) = match part {
            Some(bytes) => (Verb::DownloadRange, Call { bytes, ..whole }),
            None => (Verb::Download, whole),
        };
        // SAFETY: the trait's promise.
        unsafe { self.table.start(verb, call) }.map(drop)
    }

    unsafe fn copy(&self, transfer: &Transfer, buffer: Pointer, from: Device) -> Result<Option<DeviceBuffer>> {
        // SAFETY: the trait's promise.
        match unsafe { self.make(Verb::Copy, Call { buffer, from, ..Call::about(transfer) }) } {
            Err(Error::Unsupported(_)) => Ok(None),
            made => made.map(Some),
        }
    }

    fn can_fill(&self) -> bool {
        self.table.has(Verb::Fill)
    }

    unsafe fn fill(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>, buffer: Pointer) -> Result<()> {
        let call = Call { host, buffer, host_done: Some(host_done), ..Call::about(transfer) };
        // SAFETY: the trait's promise.
        unsafe { self.table.start(Verb::Fill, call) }.map(drop)
    }

    unsafe fn address(&self, buffer: Pointer, _: &Stored) -> Option<*mut u8> {
        self.shares_memory.then(|| buffer.get())
    }
}
