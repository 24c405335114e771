use super::boundary::{Growable, lend, produce, read_struct};
use super::context::tenport_context_t;
use super::desc::tenport_desc_t;
use super::event::tenport_event_t;
use super::status::{TENPORT_UNSUPPORTED, outcome_of, tenport_destructor_t, tenport_status_t};
use crate::device::{Call, Context, Pointer, Table, TableBackend, Verb};
use crate::error::{Error, Result, ensure};
use crate::panics;
use crate::tensor::{Device, Memory, UserData};
use std::ffi::{c_char, c_void};
use std::ptr;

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

struct Callbacks(tenport_backend_t, UserData);

impl Table for Callbacks {
    fn has(&self, verb: Verb) -> bool {
        match verb {
            Verb::Upload => self.0.upload.is_some(),
            Verb::Download => self.0.download.is_some(),
            Verb::DownloadRange => self.0.download_range.is_some(),
            Verb::Copy => self.0.copy.is_some(),
            Verb::Fill => self.0.fill.is_some(),
        }
    }

    unsafe fn start(&self, verb: Verb, call: Call) -> Result<Pointer> {
        let (Call { transfer, .. }, Self(table, user_data)) = (&call, self);
        let desc = tenport_desc_t::new(
            &transfer.stored.desc,
            Memory { device: transfer.device, ..Memory::host(ptr::null_mut()) },
        );
        let lent = |event| lend::<tenport_event_t>(event).cast_mut();
        let described = tenport_transfer_t {
            struct_size: size_of::<tenport_transfer_t>(),
            desc: &desc,
            size: call.bytes.len(),
            host: call.host.get(),
            buffer: call.buffer.get(),
            device_id: transfer.device.id,
            source_device_id: call.from.id,
            stream: transfer.stream,
            after_queued_work: transfer.after_queued_work.into(),
            name: transfer.name.as_ptr(),
            done: lent(transfer.done),
            host_done: call.host_done.map(lent).unwrap_or_default(),
        };
        let (user_data, mut made) = (user_data.pointer(), ptr::null_mut());
        let status = panics::foreign(|| match verb {
            Verb::Upload => table.upload.map(|upload| upload(user_data, &described, &mut made)),
            Verb::Download => table.download.map(|download| download(user_data, &described)),
            Verb::DownloadRange => {
                table.download_range.map(|download| download(user_data, &described, call.bytes.start))
            }
            Verb::Copy => table.copy.map(|copy| copy(user_data, &described, &mut made)),
            Verb::Fill => table.fill.map(|fill| fill(user_data, &described)),
        });
        outcome_of(status.unwrap_or(TENPORT_UNSUPPORTED), c"the backend refused the transfer", Error::Device)?;
        Ok(Pointer::new(made))
    }

    unsafe fn free(&self, device: Device, buffer: Pointer) {
        self.0.free_buffer.inspect(|free| panics::foreign(|| free(self.1.pointer(), device.id, buffer.get())));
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
        let callbacks = read_struct(backend, "backend")?;
        ensure!(callbacks.upload.is_some(), InvalidArgument, "backend->upload is NULL");
        ensure!(callbacks.download.is_some(), InvalidArgument, "backend->download is NULL");
        ensure!(callbacks.free_buffer.is_some(), InvalidArgument, "backend->free_buffer is NULL");
        let (count, device_type) =
            (callbacks.device_count.max(1), Some(callbacks.device_type).filter(|&kind| kind != 0));
        let table = || Callbacks(callbacks, UserData::new(user_data, destructor));
        TableBackend::new(count as usize, device_type, table).map(Context::new)
    })
}
