use super::boundary::{Growable, lend, produce, read_struct};
use super::context::tenport_context_t;
use super::desc::tenport_desc_t;
use super::event::tenport_event_t;
use super::status::{TENPORT_UNSUPPORTED, outcome_of, tenport_destructor_t, tenport_status_t};
use crate::device::{Backend, Context, DeviceBuffer, DeviceInfo, Pointer, Transfer};
use crate::error::{Result, ensure};
use crate::event::Event;
use crate::layout::Desc;
use crate::tensor::{Device, Memory, UserData};
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

/// One move of a buffer's stored bytes, for a backend to make. The struct and all that it points to are
/// borrowed until the callback returns, except that `host` and the buffers stay valid until `done` completes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_transfer_t {
    pub struct_size: usize,
    /// What the bytes mean: row-major or tiled, and the same on both sides.
    pub desc: *const tenport_desc_t,
    /// The number of bytes, which may be 0.
    pub size: usize,
    /// The memory that upload and fill read, and that download writes. It may have any alignment. NULL in a copy.
    pub host: *mut c_void,
    /// The buffer that download and copy read, and that fill writes. NULL in an upload.
    pub buffer: *mut c_void,
    /// The device that is written, or in a download the one that is read.
    pub device_id: i32,
    /// In a copy, the device of `buffer`. Otherwise the same as `device_id`.
    pub source_device_id: i32,
    /// The caller's hint.
    pub stream: i32,
    /// Nonzero asks to start only after the runtime's own work that is queued on the device.
    pub after_queued_work: u32,
    /// The tensor's name, or "".
    pub name: *const c_char,
    /// Complete it with tenport_event_complete when the bytes have arrived or never will: in the callback, or
    /// after retaining it, later on any thread. Releasing it while it is pending fails the transfer.
    pub done: *mut tenport_event_t,
    /// In upload and fill, an event that may be completed before `done`, once `host` has been read. Otherwise NULL.
    pub host_done: *mut tenport_event_t,
}

/// A runtime's own devices. The library does the waiting and converting, so the callbacks only move bytes.
///
/// They are called from any threads at once, also from inside tenport_event_complete. One that returns a status
/// other than TENPORT_OK has started nothing and made no buffer; to give a message, it fails `done` first.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_backend_t {
    pub struct_size: usize,
    /// Devices have ids from 0. Default 1.
    pub device_count: u32,
    /// A DLDeviceType, if a buffer is what DLPack calls `data` for that type; exports then share it. By default
    /// buffers are opaque, tensors report kDLExtDev, and exports download.
    pub device_type: i32,
    /// Required. Makes a buffer and starts filling it from `host`.
    pub upload: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            transfer: *const tenport_transfer_t,
            out_buffer: *mut *mut c_void,
        ) -> tenport_status_t,
    >,
    /// Required. Starts writing `buffer` to `host`.
    pub download:
        Option<unsafe extern "C" fn(user_data: *mut c_void, transfer: *const tenport_transfer_t) -> tenport_status_t>,
    /// Makes a buffer and starts filling it from `buffer`. If it is NULL or returns TENPORT_UNSUPPORTED, the
    /// copy is staged through the host.
    pub copy: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            transfer: *const tenport_transfer_t,
            out_buffer: *mut *mut c_void,
        ) -> tenport_status_t,
    >,
    /// Starts writing `host` into `buffer`. Without it, tenport_tensor_transfer_to cannot write these devices.
    pub fill:
        Option<unsafe extern "C" fn(user_data: *mut c_void, transfer: *const tenport_transfer_t) -> tenport_status_t>,
    /// Required. Called once for each buffer that upload or copy made, also if `done` failed, when no tensor or
    /// transfer uses it.
    pub free_buffer: Option<unsafe extern "C" fn(user_data: *mut c_void, device_id: i32, buffer: *mut c_void)>,
}

// SAFETY: integers and optional functions only, without padding.
unsafe impl Growable for tenport_backend_t {}

struct Table {
    callbacks: tenport_backend_t,
    devices: Vec<DeviceInfo>,
    user_data: UserData,
}

/// A context's buffers are all dropped before its table is.
struct TableBuffer {
    free: Option<unsafe extern "C" fn(*mut c_void, i32, *mut c_void)>,
    user_data: Pointer,
    device_id: i32,
    handle: Pointer,
}

impl Drop for TableBuffer {
    fn drop(&mut self) {
        // SAFETY: the table made this buffer, and is still alive.
        self.free.inspect(|free| unsafe { free(self.user_data.get(), self.device_id, self.handle.get()) });
    }
}

/// What differs between the four callbacks.
struct Operands<'a> {
    host: Pointer,
    buffer: Pointer,
    from: Option<Device>,
    host_done: Option<&'a Arc<Event>>,
}

const NO_OPERANDS: Operands = Operands { host: Pointer::NULL, buffer: Pointer::NULL, from: None, host_done: None };

impl Table {
    fn call(
        &self,
        transfer: &Transfer,
        operands: Operands,
        callback: impl FnOnce(*mut c_void, &tenport_transfer_t) -> Option<tenport_status_t>,
    ) -> Result<()> {
        let desc =
            tenport_desc_t::new(transfer.desc, Memory { device: transfer.device, ..Memory::host(ptr::null_mut()) });
        let lent = |event| lend::<tenport_event_t>(event).cast_mut();
        let described = tenport_transfer_t {
            struct_size: size_of::<tenport_transfer_t>(),
            desc: &desc,
            size: desc.byte_size,
            host: operands.host.get(),
            buffer: operands.buffer.get(),
            device_id: transfer.device.id,
            source_device_id: operands.from.unwrap_or(transfer.device).id,
            stream: transfer.stream,
            after_queued_work: transfer.after_queued_work.into(),
            name: transfer.name.as_ptr(),
            done: lent(transfer.done),
            host_done: operands.host_done.map(lent).unwrap_or_default(),
        };
        let status = callback(self.user_data.pointer(), &described).unwrap_or(TENPORT_UNSUPPORTED);
        outcome_of(status, c"the backend refused the transfer", crate::error::Error::Device)
    }

    unsafe fn make(
        &self,
        callback: Option<
            unsafe extern "C" fn(*mut c_void, *const tenport_transfer_t, *mut *mut c_void) -> tenport_status_t,
        >,
        transfer: &Transfer,
        operands: Operands,
    ) -> Result<DeviceBuffer> {
        let mut made = ptr::null_mut();
        self.call(transfer, operands, |user_data, transfer| Some(callback?(user_data, transfer, &mut made)))?;
        let (handle, user_data) = (Pointer::new(made), Pointer::new(self.user_data.pointer()));
        let (free, device_id) = (self.callbacks.free_buffer, transfer.device.id);
        Ok(DeviceBuffer::new(handle, TableBuffer { free, user_data, device_id, handle }))
    }
}

impl Backend for Table {
    fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }

    unsafe fn upload(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>) -> Result<DeviceBuffer> {
        self.make(self.callbacks.upload, transfer, Operands { host, host_done: Some(host_done), ..NO_OPERANDS })
    }

    unsafe fn download(&self, transfer: &Transfer, buffer: Pointer, host: Pointer) -> Result<()> {
        let operands = Operands { host, buffer, ..NO_OPERANDS };
        self.call(transfer, operands, |user_data, transfer| Some(self.callbacks.download?(user_data, transfer)))
    }

    unsafe fn copy(&self, transfer: &Transfer, buffer: Pointer, from: Device) -> Result<Option<DeviceBuffer>> {
        match self.make(self.callbacks.copy, transfer, Operands { buffer, from: Some(from), ..NO_OPERANDS }) {
            Err(crate::error::Error::Unsupported(_)) => Ok(None),
            made => made.map(Some),
        }
    }

    fn can_fill(&self) -> bool {
        self.callbacks.fill.is_some()
    }

    unsafe fn fill(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>, buffer: Pointer) -> Result<()> {
        let operands = Operands { host, buffer, host_done: Some(host_done), ..NO_OPERANDS };
        self.call(transfer, operands, |user_data, transfer| Some(self.callbacks.fill?(user_data, transfer)))
    }

    unsafe fn address(&self, buffer: Pointer, _: &Desc) -> Option<*mut u8> {
        (self.callbacks.device_type != 0).then(|| buffer.get())
    }
}

/// A context on a runtime's own backend. The table is copied.
///
/// `destructor` runs when the context, its tensors and its transfers are all gone. It never runs inside
/// tenport_event_complete, so it may join the backend's threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_create(
    backend: *const tenport_backend_t,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
    out: *mut *mut tenport_context_t,
) -> tenport_status_t {
    produce(out, || {
        let callbacks = read_struct(backend, "backend")?;
        ensure!(callbacks.upload.is_some(), InvalidArgument, "backend->upload is NULL");
        ensure!(callbacks.download.is_some(), InvalidArgument, "backend->download is NULL");
        ensure!(callbacks.free_buffer.is_some(), InvalidArgument, "backend->free_buffer is NULL");
        let kind = if callbacks.device_type == 0 { Device::OPAQUE_KIND } else { callbacks.device_type };
        let devices = DeviceInfo::numbered(kind, callbacks.device_count.max(1) as usize)?;
        Ok(Context::new(Table { callbacks, devices, user_data: UserData::new(user_data, destructor) }))
    })
}
