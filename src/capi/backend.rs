use super::boundary::{Growable, lend, produce, read_struct};
use super::context::tenport_context_t;
use super::desc::tenport_desc_t;
use super::event::tenport_event_t;
use super::status::{TENPORT_UNSUPPORTED, outcome_of, tenport_destructor_t, tenport_status_t};
use crate::device::{Backend, Context, DeviceBuffer, DeviceInfo, Part, Pointer, Stored, Transfer};
use crate::error::{Error, Result, ensure};
use crate::event::Event;
use crate::layout::Desc;
use crate::panics;
use crate::tensor::{Device, Memory, UserData};
use crate::threads::progress;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

/// One move of a buffer's stored bytes, for a backend to make. The struct and all that it points to are
/// borrowed until the callback returns, except that `host` and the buffers stay valid until `done` completes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_transfer_t {
    pub struct_size: usize,
    /// What the buffer's bytes mean: row-major, tiled or blocked, and the same on both sides. Strides are never
    /// permuted. A blocked tensor stays blocked, so move the bytes of a layout that you do not know as they are.
    pub desc: *const tenport_desc_t,
    /// The number of bytes to move, which may be 0.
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
    /// transfer uses it. It runs inside a release or a completion, so it must not wait for the backend's threads.
    pub free_buffer: Option<unsafe extern "C" fn(user_data: *mut c_void, device_id: i32, buffer: *mut c_void)>,
    /// Starts writing `size` bytes of `buffer`, from `offset`, to `host`. If it is NULL, or once it has failed with
    /// TENPORT_UNSUPPORTED, reading a view downloads its whole buffer.
    pub download_range: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            transfer: *const tenport_transfer_t,
            offset: usize,
        ) -> tenport_status_t,
    >,
}

// SAFETY: integers and optional functions only, without padding.
unsafe impl Growable for tenport_backend_t {}

struct Callbacks {
    table: tenport_backend_t,
    user_data: Arc<UserData>,
    devices: Vec<DeviceInfo>,
}

/// Frees a buffer that the callbacks made.
struct Made(Option<unsafe extern "C" fn(*mut c_void, i32, *mut c_void)>, Arc<UserData>, Device, Pointer);

impl Drop for Made {
    fn drop(&mut self) {
        let Self(free, user_data, device, buffer) = self;
        // SAFETY: the table made this buffer, and it is not used again.
        free.inspect(|free| panics::foreign(|| unsafe { free(user_data.pointer(), device.id, buffer.get()) }));
    }
}

fn lent(event: &Arc<Event>) -> *mut tenport_event_t {
    lend::<tenport_event_t>(event).cast_mut()
}

impl Callbacks {
    /// `callback` gets the user data and the fields that every move has. It gives `None` if the table lacks it.
    fn start(
        &self,
        transfer: &Transfer,
        callback: impl FnOnce(*mut c_void, tenport_transfer_t) -> Option<tenport_status_t>,
    ) -> Result<()> {
        let Transfer { stored, device, .. } = *transfer;
        let desc = tenport_desc_t::new(&stored.desc, Memory { device, ..Memory::host(ptr::null_mut()) });
        let common = tenport_transfer_t {
            struct_size: size_of::<tenport_transfer_t>(),
            desc: &desc,
            size: stored.desc.byte_size(),
            host: ptr::null_mut(),
            buffer: ptr::null_mut(),
            device_id: device.id,
            source_device_id: device.id,
            stream: transfer.stream,
            after_queued_work: transfer.after_queued_work.into(),
            name: transfer.name.as_ptr(),
            done: lent(transfer.done),
            host_done: ptr::null_mut(),
        };
        let status = progress::unreported(|| panics::foreign(|| callback(self.user_data.pointer(), common)));
        outcome_of(status.unwrap_or(TENPORT_UNSUPPORTED), c"the backend refused the transfer", Error::Device)
    }

    unsafe fn own(&self, buffer: *mut c_void, device: Device) -> DeviceBuffer {
        let buffer = Pointer::new(buffer);
        DeviceBuffer::new(buffer, Made(self.table.free_buffer, self.user_data.clone(), device, buffer))
    }
}

impl Backend for Callbacks {
    fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }

    /// A table is promised row-major strides, and may rely on them.
    fn lays_out(&self, stored: &Stored) -> Result<bool> {
        let refusal = "a backend table has no device layouts, so its strides stay row-major; upload a permuted view";
        ensure!(!stored.desc.is_strided(), Unsupported, "{refusal}");
        Ok(false)
    }

    unsafe fn upload(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>) -> Result<DeviceBuffer> {
        let (host, host_done, mut made) = (host.get(), lent(host_done), ptr::null_mut());
        self.start(transfer, |user_data, common| {
            Some(self.table.upload?(user_data, &tenport_transfer_t { host, host_done, ..common }, &mut made))
        })?;
        Ok(self.own(made, transfer.device))
    }

    fn reads_parts(&self, _: &Desc) -> bool {
        self.table.download_range.is_some()
    }

    unsafe fn download(&self, transfer: &Transfer, buffer: Pointer, part: Part, host: Pointer) -> Result<()> {
        self.start(transfer, |user_data, common| {
            let whole = tenport_transfer_t { host: host.get(), buffer: buffer.get(), ..common };
            let Some(part) = part else { return Some(self.table.download?(user_data, &whole)) };
            Some(self.table.download_range?(user_data, &tenport_transfer_t { size: part.len(), ..whole }, part.start))
        })
    }

    unsafe fn copy(&self, transfer: &Transfer, buffer: Pointer, from: Device) -> Result<Option<DeviceBuffer>> {
        let (buffer, source_device_id, mut made) = (buffer.get(), from.id, ptr::null_mut());
        let started = self.start(transfer, |user_data, common| {
            Some(self.table.copy?(user_data, &tenport_transfer_t { buffer, source_device_id, ..common }, &mut made))
        });
        match started {
            Err(Error::Unsupported(_)) => Ok(None),
            started => started.map(|()| Some(self.own(made, transfer.device))),
        }
    }

    fn can_fill(&self) -> bool {
        self.table.fill.is_some()
    }

    unsafe fn fill(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>, buffer: Pointer) -> Result<()> {
        let (host, host_done, buffer) = (host.get(), lent(host_done), buffer.get());
        self.start(transfer, |user_data, common| {
            Some(self.table.fill?(user_data, &tenport_transfer_t { host, host_done, buffer, ..common }))
        })
    }

    unsafe fn address(&self, buffer: Pointer, _: &Stored) -> Option<*mut u8> {
        (self.table.device_type != 0).then(|| buffer.get())
    }
}

/// A context on a runtime's own backend. The table is copied.
///
/// `destructor` runs when the context, its tensors and its transfers are all gone, and may join the backend's
/// threads: while any transfer or completion callback in the process is unfinished, it gets a thread of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_create(
    backend: *const tenport_backend_t,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
    out: *mut *mut tenport_context_t,
) -> tenport_status_t {
    produce(out, || {
        let table = read_struct(backend, "backend")?;
        ensure!(table.upload.is_some(), InvalidArgument, "backend->upload is NULL");
        ensure!(table.download.is_some(), InvalidArgument, "backend->download is NULL");
        ensure!(table.free_buffer.is_some(), InvalidArgument, "backend->free_buffer is NULL");
        let kind = if table.device_type == 0 { Device::OPAQUE_KIND } else { table.device_type };
        let devices = DeviceInfo::numbered(kind, table.device_count.max(1) as usize)?;
        Ok(Context::new(Callbacks { table, user_data: UserData::new(user_data, destructor).into(), devices }))
    })
}
