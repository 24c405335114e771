use super::boundary::{
    Growable, Handle, get, guard, lend, object, produce, produce_pointer, read_options, read_struct, release, retain,
};
use super::callback::call_back;
use super::convert::tenport_convert_options_t;
use super::desc::{tenport_desc_t, tenport_device_t};
use super::dtype::tenport_dtype_t;
use super::event::{tenport_event_t, timeout};
use super::status::{tenport_destructor_t, tenport_status_t};
use super::tensor::tenport_tensor_t;
use crate::device::{self, Allocation, Context, CudaBackend, HostBackend, LayoutPolicy, Pointer};
use crate::error::ensure;
use crate::feature::{self, Feature};
use crate::layout::Desc;
use crate::tensor::{Device, Memory, UserData};
use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::Arc;

/// The devices of one backend, and the transfers to and from them. Its tensors and transfers keep it alive.
///
/// A context does not cross fork(). In the child, using it or reading its tensors gives TENPORT_UNSUPPORTED;
/// releasing them is safe, and new contexts work.
pub struct tenport_context_t;

impl Handle for tenport_context_t {
    type Ref = Arc<Context>;
    const FEATURE: Option<Feature> = Some(feature::DEVICES);
}

/// The devices of the host backend.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_host_options_t {
    pub struct_size: usize,
    /// Default 1.
    pub device_count: usize,
    /// The bytes that each device holds. Default: no limit.
    pub capacity: usize,
}

// SAFETY: integers only, without padding.
unsafe impl Growable for tenport_host_options_t {}

/// Picks how a device stores a tensor, on the thread that starts the transfer. `logical` describes the tensor
/// without strides, and names the device. `stored` starts as all defaults, and left so it keeps the tensor's
/// own dtype and tiles. A status other than TENPORT_OK refuses the transfer,
/// with the message of tenport_set_last_error.
pub type tenport_layout_policy_t = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        logical: *const tenport_desc_t,
        stored: *mut tenport_convert_options_t,
    ) -> tenport_status_t,
>;

/// The same, and also given the name of the transfer's options, or "".
pub type tenport_named_layout_policy_t = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        name: *const c_char,
        logical: *const tenport_desc_t,
        stored: *mut tenport_convert_options_t,
    ) -> tenport_status_t,
>;

/// A context on the built-in backend: CPU devices with ids from 0, each with its own memory and ordered queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_create_host(
    options: *const tenport_host_options_t,
    out: *mut *mut tenport_context_t,
) -> tenport_status_t {
    produce(out, || {
        let options = read_options(options)?;
        HostBackend::new(options.device_count.max(1), Some(options.capacity).filter(|&bytes| bytes > 0))
            .map(Context::new)
    })
}

/// The options of tenport_context_create_cuda. There are none yet.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_cuda_options_t {
    pub struct_size: usize,
}

// SAFETY: one integer.
unsafe impl Growable for tenport_cuda_options_t {}

/// A context on every CUDA device, by its ordinal. It uses their primary contexts, as CUDA's runtime API does, and a
/// buffer is a CUdeviceptr. Conversions pass through pinned memory in pieces, so they need no host copy of the tensor.
///
/// Errors: TENPORT_UNSUPPORTED (no driver, no device, or a forked child), TENPORT_DEVICE_ERROR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_create_cuda(
    options: *const tenport_cuda_options_t,
    out: *mut *mut tenport_context_t,
) -> tenport_status_t {
    produce(out, || read_options(options).and_then(|_| CudaBackend::new()).map(Context::new))
}

/// Adds a reference, which the caller releases, and returns `context`. NULL gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_retain(context: *const tenport_context_t) -> *mut tenport_context_t {
    retain(context)
}

/// Drops a reference. NULL is fine. It never waits for transfers, which go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_release(context: *mut tenport_context_t) {
    release(context)
}

/// The number of devices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_device_count(context: *const tenport_context_t) -> usize {
    get(context, |context| context.backend().devices().len())
}

/// A device by its place in the context's list, or zeros beyond the list. Transfers and meshes name it by
/// its `device_id`, which is `index` except where a PJRT plugin numbers its hardware otherwise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_device(context: *const tenport_context_t, index: usize) -> tenport_device_t {
    get(context, |context| context.backend().devices().get(index).map(|info| info.device.into()).unwrap_or_default())
}

/// The name of that device for people, borrowed from the context. NULL beyond the list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_device_name(context: *const tenport_context_t, index: usize) -> *const c_char {
    get(context, |context| context.backend().devices().get(index).map(|info| info.name.as_ptr()).unwrap_or_default())
}

/// Sets the policy for tensors that enter the context from now on. NULL stores them as they are, which is the
/// default. `destructor` runs when the policy has been replaced, or the context is gone, and no call uses it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_set_layout_policy(
    context: *mut tenport_context_t,
    policy: tenport_layout_policy_t,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
) -> tenport_status_t {
    guard(|| {
        object(context, "context")?.set_policy(|| {
            let (user_data, policy) = (UserData::new(user_data, destructor), policy?);
            Some(layout_policy(move |_, logical, stored| policy(user_data.pointer(), logical, stored)))
        })
    })
}

/// As tenport_context_set_layout_policy, whose policy it replaces, for one that chooses by the tensor's name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_set_named_layout_policy(
    context: *mut tenport_context_t,
    policy: tenport_named_layout_policy_t,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
) -> tenport_status_t {
    guard(|| {
        object(context, "context")?.set_policy(|| {
            let (user_data, policy) = (UserData::new(user_data, destructor), policy?);
            Some(layout_policy(move |name, logical, stored| {
                policy(user_data.pointer(), name.as_ptr(), logical, stored)
            }))
        })
    })
}

fn layout_policy(
    policy: impl Fn(&CStr, &tenport_desc_t, &mut tenport_convert_options_t) -> tenport_status_t + Send + Sync + 'static,
) -> Arc<LayoutPolicy> {
    Arc::new(move |name: &CStr, logical: &Desc, device: Device| {
        let logical = tenport_desc_t::new(logical, Memory { device, ..Memory::host(ptr::null_mut()) });
        let mut stored = tenport_convert_options_t::zeroed();
        stored.struct_size = size_of_val(&stored);
        call_back(|| policy(name, &logical, &mut stored))
            .map_err(|error| error.context("the layout policy refused the tensor"))?;
        stored.device_format().map_err(|error| error.context("the layout policy's choice"))
    })
}

/// A device tensor over a buffer that the runtime has already: a backend table's handle, a PJRT_Buffer, or
/// for the host and CUDA backends an address.
///
/// `desc` is row-major, tiled or blocked, and its `device.device_id` says where the buffer is. A PJRT buffer knows its
/// device, shape and ready event, so there `desc` may be NULL unless the buffer holds the bytes of tiles.
/// It is described as it lies, so a column-major one has those strides, and a tiled one is blocked. On a device whose
/// memory only downloads see, such as a TPU, tiles are described only if `desc` has them too.
///
/// `logical_dtype` is what reads restore; TENPORT_DTYPE_DEFAULT means the stored one. `ready` may be NULL if
/// the contents are there. The library never frees the buffer: it calls `destructor` when it is done with it.
///
/// Errors: TENPORT_NOT_FOUND (the device), TENPORT_UNSUPPORTED (no cast to `logical_dtype`, or a PJRT layout that
/// no description has).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_wrap_buffer(
    context: *const tenport_context_t,
    desc: *const tenport_desc_t,
    logical_dtype: tenport_dtype_t,
    buffer: *mut c_void,
    ready: *const tenport_event_t,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let (context, ready) = (object(context, "context")?, object(ready, "ready").ok());
        let given = (!desc.is_null()).then(|| read_struct(desc, "desc")).transpose()?;
        let (bit_offset, read_only) = given.map_or((0, false), |given| (given.bit_offset, given.read_only != 0));
        ensure!(bit_offset == 0, InvalidArgument, "bit_offset is {bit_offset}; wrap the whole buffer, and take a view");
        let given = given.map(|given| given.checked().map(|desc| (desc, given.device.device_id))).transpose()?;
        let owner = || UserData::new(user_data, destructor);
        context.wrap(Pointer::new(buffer), given, read_only, logical_dtype.optional()?, ready.as_deref(), owner)
    })
}

/// The context whose device holds the tensor, borrowed from the tensor. NULL for any other tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_context(tensor: *const tenport_tensor_t) -> *const tenport_context_t {
    get(tensor, |tensor| Allocation::of(tensor).map(|allocation| lend(allocation.context())).unwrap_or_default())
}

/// A device tensor's buffer, of the kind that tenport_context_wrap_buffer takes, borrowed from the tensor.
/// NULL until tenport_tensor_ready succeeds, for a view, and for a tensor in no context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_buffer(tensor: *const tenport_tensor_t) -> *mut c_void {
    get(tensor, |tensor| {
        let allocation = Allocation::of_whole(tensor).filter(|_| tensor.ready().has_succeeded());
        allocation.map(|allocation| allocation.handle().get()).unwrap_or_default()
    })
}

/// Waits only until that buffer exists, which as a rule is when the upload or copy has started. Its contents arrive
/// with tenport_tensor_ready, and PJRT runs a program that is queued on it after them. `timeout_ns` is as for
/// tenport_event_wait. `*out` is borrowed from the tensor: do not destroy it.
///
/// Errors: those of tenport_event_wait on the ready event; TENPORT_INVALID_ARGUMENT (a view, or a tensor in no context).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_wait_buffer(
    tensor: *const tenport_tensor_t,
    timeout_ns: i64,
    out: *mut *mut c_void,
) -> tenport_status_t {
    produce_pointer(out, || {
        feature::DEVICES.require()?;
        device::wait_buffer(&*object(tensor, "tensor")?, timeout(timeout_ns)).map(Pointer::get)
    })
}
