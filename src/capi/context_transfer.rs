use super::boundary::Handle;
use super::boundary::{Growable, array, c_string, into_handle, object, produce, read_options};
use super::context::tenport_context_t;
use super::convert::{caller_buffer, new_memory, tenport_convert_options_t};
use super::event::tenport_event_t;
use super::mesh_tensor::tenport_mesh_tensor_t;
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::device::{self, Request};
use crate::error::{Result, ensure};
use crate::event::Event;
use crate::feature;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

/// How a transfer is named and ordered.
///
/// A device tensor is a context's, or any CUDA tensor.
/// Every transfer returns at once, and keeps alive what it uses. A call that is refused gives its status by
/// return and starts nothing. After TENPORT_OK, any failure comes through the event alone: a full device
/// (TENPORT_OUT_OF_MEMORY), a value that does not fit (TENPORT_OUT_OF_RANGE), or the backend's own status.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_transfer_options_t {
    pub struct_size: usize,
    /// The tensor's name for error messages, or NULL. It is copied.
    pub name: *const c_char,
    /// The transfer starts when all of these, and its tensors' ready events, are complete. If one of them
    /// failed, it fails with that status.
    pub wait_for: *const *const tenport_event_t,
    /// The entries of `wait_for`.
    pub wait_count: usize,
    /// A hint: which of the backend's streams to use. The CUDA backend has four, and the host and PJRT backends one.
    pub stream: i32,
    /// Nonzero also waits for the transfers started earlier on the device that is written (for a download, the
    /// one that is read), whether they fail or not. A backend table is told, and waits for its own work.
    pub after_queued_work: u32,
    /// How an upload or a copy is to be stored, in place of the layout policy's choice. NULL, or all defaults, asks the
    /// policy. A `layout_tag` in XLA's notation, or one without blocks, is the device layout of a PJRT buffer: "{0,1}"
    /// gives a column-major one. If the plugin makes another, the transfer fails with TENPORT_UNSUPPORTED. Rounding or
    /// padding needs a dtype or a layout beside it.
    pub format: *const tenport_convert_options_t,
}

// SAFETY: pointers and integers only, without padding.
unsafe impl Growable for tenport_transfer_options_t {}

unsafe fn read_request<'a>(options: *const tenport_transfer_options_t) -> Result<Request<'a>> {
    feature::DEVICES.require()?;
    let options = read_options(options)?;
    let events = array(options.wait_for, options.wait_count, "wait_for")?.iter();
    let asked = read_options(options.format)?;
    let format = asked.device_format()?;
    ensure!(
        format.is_some() || (asked.saturate, asked.ties_away, asked.pad_value.to_bits()) == (0, 0, 0),
        InvalidArgument,
        "format sets how values are rounded or padded, but no dtype or layout; give one, or leave all to the policy"
    );
    Ok(Request {
        name: (!options.name.is_null()).then(|| c_string(options.name, "name")).transpose()?,
        wait_for: events
            .map(|&event| Ok(Arc::clone(&*object(event, "an entry of wait_for")?)))
            .collect::<Result<_>>()?,
        stream: options.stream,
        after_queued_work: options.after_queued_work != 0,
        format,
    })
}

/// Runs a call whose result is a handle and an event that the caller may not want.
unsafe fn produce_with_event<H: Handle>(
    out: *mut *mut H,
    out_event: *mut *mut tenport_event_t,
    body: impl FnOnce() -> Result<(H::Ref, Arc<Event>)>,
) -> tenport_status_t {
    let mut out_event = out_event.as_mut();
    if let Some(out_event) = &mut out_event {
        **out_event = ptr::null_mut();
    }
    produce(out, || {
        let (result, event) = body()?;
        if let Some(out_event) = out_event {
            *out_event = into_handle(event);
        }
        Ok(result)
    })
}

/// Starts copying a host tensor of any layout to a device, converted in one pass as the layout policy says.
/// See tenport_tensor_ready for the result's event.
///
/// `out_host_done` may be NULL. Its event completes, no later than the ready event, when the library has
/// released `tensor`; whatever its status, the memory may then be reused.
///
/// Errors: TENPORT_NOT_FOUND (the device), TENPORT_UNSUPPORTED (no such cast, or another library's device memory that
/// is not CUDA's), and the layout policy's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_upload(
    context: *const tenport_context_t,
    tensor: *const tenport_tensor_t,
    device_id: i32,
    options: *const tenport_transfer_options_t,
    out: *mut *mut tenport_tensor_t,
    out_host_done: *mut *mut tenport_event_t,
) -> tenport_status_t {
    produce_with_event(out, out_host_done, || {
        object(context, "context")?.upload(&*object(tensor, "tensor")?, device_id, &read_request(options)?)
    })
}

/// Starts copying a device tensor to a new buffer on a device of `context`: its own, another, or one of
/// another context. Where the backend has no direct path, the copy is staged through the host. A view, or a
/// tensor from another context, is stored as this context's layout policy says.
///
/// Errors: as tenport_context_upload.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_copy(
    context: *const tenport_context_t,
    tensor: *const tenport_tensor_t,
    device_id: i32,
    options: *const tenport_transfer_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || object(context, "context")?.copy(&*object(tensor, "tensor")?, device_id, &read_request(options)?))
}

/// Starts copying a device tensor to a new host tensor, as tenport_tensor_convert would make it. A NULL
/// `format` gives the logical dtype, row-major. See tenport_tensor_ready for the result's event.
///
/// Errors: TENPORT_UNSUPPORTED (no such cast), TENPORT_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_download(
    tensor: *const tenport_tensor_t,
    format: *const tenport_convert_options_t,
    options: *const tenport_transfer_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let (tensor, format) = (object(tensor, "tensor")?, read_options(format)?);
        device::download(&tensor, &format.checked()?, new_memory(format.use_allocator), &read_request(options)?)
    })
}

/// Starts writing the bytes of tenport_tensor_download's result into `buffer`, which must stay valid until the
/// event completes. If the event fails, the buffer may be partly written.
///
/// Errors: TENPORT_BUFFER_TOO_SMALL, TENPORT_UNSUPPORTED (no such cast).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_download_into(
    tensor: *const tenport_tensor_t,
    format: *const tenport_convert_options_t,
    options: *const tenport_transfer_options_t,
    buffer: *mut c_void,
    size: usize,
    out: *mut *mut tenport_event_t,
) -> tenport_status_t {
    produce(out, || {
        let (tensor, format) = (object(tensor, "tensor")?, read_options(format)?.checked()?);
        device::download_into(&tensor, &format, caller_buffer(buffer, size), &read_request(options)?)
    })
}

/// Starts writing the tensor's values into `destination`, which has the same shape and keeps its dtype and
/// layout. One of the two, or both, are device tensors. The destination's ready event stays as it is, so
/// order its readers by the new event.
///
/// Errors: TENPORT_UNSUPPORTED (a device view, or a backend that cannot fill a buffer, such as PJRT; no such
/// cast), TENPORT_READ_ONLY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_transfer_to(
    tensor: *const tenport_tensor_t,
    options: *const tenport_transfer_options_t,
    destination: *mut tenport_tensor_t,
    out: *mut *mut tenport_event_t,
) -> tenport_status_t {
    produce(out, || {
        let (tensor, destination) = (object(tensor, "tensor")?, object(destination, "destination")?);
        device::transfer_to(&tensor, &destination, &read_request(options)?)
    })
}

/// Starts uploading every present shard, concurrently, to the device with its id in the mesh. Shards that are
/// device tensors are copied. `out_ready` may be NULL; its event completes when all the shards' have.
///
/// Errors: as tenport_context_upload.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_upload_mesh(
    context: *const tenport_context_t,
    tensor: *const tenport_mesh_tensor_t,
    options: *const tenport_transfer_options_t,
    out: *mut *mut tenport_mesh_tensor_t,
    out_ready: *mut *mut tenport_event_t,
) -> tenport_status_t {
    produce_with_event(out, out_ready, || {
        let (context, tensor) = (object(context, "context")?, object(tensor, "tensor")?);
        tensor.upload(&context, &read_request(options)?).map(|(moved, ready)| (Arc::new(moved), ready))
    })
}

/// Starts downloading every present shard, concurrently, into new memory. Replicas are downloaded once.
/// `out_ready` may be NULL; its event completes when all the shards' have.
///
/// Errors: as tenport_tensor_download.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_download(
    tensor: *const tenport_mesh_tensor_t,
    format: *const tenport_convert_options_t,
    options: *const tenport_transfer_options_t,
    out: *mut *mut tenport_mesh_tensor_t,
    out_ready: *mut *mut tenport_event_t,
) -> tenport_status_t {
    produce_with_event(out, out_ready, || {
        let (tensor, format) = (object(tensor, "tensor")?, read_options(format)?);
        let started = tensor.download(&format.checked()?, new_memory(format.use_allocator), &read_request(options)?);
        started.map(|(moved, ready)| (Arc::new(moved), ready))
    })
}
