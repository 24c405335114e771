use super::boundary::{array, c_string, get, guard, object, produce};
use super::context::tenport_context_t;
use super::dtype::tenport_dtype_t;
use super::status::{tenport_destructor_t, tenport_status_t};
use super::tensor::tenport_tensor_t;
use crate::device::pjrt::{self, Client, OptionValue, PjrtBackend, Plugin};
use crate::device::{Context, Pointer};
use crate::error::{Result, error};
use crate::tensor::UserData;
use std::ffi::{CStr, c_char, c_void};

/// Which field of a tenport_pjrt_option_t holds its value.
pub type tenport_pjrt_option_kind_t = i32;
/// `int_value`.
pub const TENPORT_PJRT_OPTION_INT64: tenport_pjrt_option_kind_t = 0;
/// `int_value`, which is true unless it is 0.
pub const TENPORT_PJRT_OPTION_BOOL: tenport_pjrt_option_kind_t = 1;
/// `float_value`.
pub const TENPORT_PJRT_OPTION_FLOAT: tenport_pjrt_option_kind_t = 2;
/// `string_value`.
pub const TENPORT_PJRT_OPTION_STRING: tenport_pjrt_option_kind_t = 3;
/// `list_values`, with `list_count` entries.
pub const TENPORT_PJRT_OPTION_INT64_LIST: tenport_pjrt_option_kind_t = 4;

/// One option for a plugin's client, such as {.name = "cpu_device_count", .int_value = 4}.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_pjrt_option_t {
    /// The plugin's name for the option.
    pub name: *const c_char,
    /// Which of the fields below holds the value.
    pub kind: tenport_pjrt_option_kind_t,
    /// For TENPORT_PJRT_OPTION_FLOAT.
    pub float_value: f32,
    /// For TENPORT_PJRT_OPTION_INT64 and TENPORT_PJRT_OPTION_BOOL.
    pub int_value: i64,
    /// For TENPORT_PJRT_OPTION_STRING.
    pub string_value: *const c_char,
    /// For TENPORT_PJRT_OPTION_INT64_LIST.
    pub list_values: *const i64,
    /// The entries of `list_values`.
    pub list_count: usize,
}

impl tenport_pjrt_option_t {
    unsafe fn checked<'a>(&self) -> Result<(&'a CStr, OptionValue<'a>)> {
        let name = c_string(self.name, "an option's name")?;
        let value = match self.kind {
            TENPORT_PJRT_OPTION_INT64 => Ok(OptionValue::Int64(self.int_value)),
            TENPORT_PJRT_OPTION_BOOL => Ok(OptionValue::Bool(self.int_value != 0)),
            TENPORT_PJRT_OPTION_FLOAT => Ok(OptionValue::Float(self.float_value)),
            TENPORT_PJRT_OPTION_STRING => c_string(self.string_value, "string_value").map(OptionValue::String),
            TENPORT_PJRT_OPTION_INT64_LIST => {
                array(self.list_values, self.list_count, "list_values").map(OptionValue::Int64List)
            }
            kind => Err(error!(InvalidArgument, "kind is {kind}; it must be a TENPORT_PJRT_OPTION_* value, 0 to 4")),
        };
        Ok((name, value.map_err(|error| error.context(format_args!("option {name:?}")))?))
    }
}

/// A context on a new client of the PJRT plugin at `path`, which is opened as dlopen does and stays loaded.
///
/// Its devices are the client's addressable ones. Tiles, and dtypes that PJRT lacks, are uint8 vectors there.
///
/// Errors: TENPORT_NOT_FOUND (no such file), TENPORT_BAD_FILE (not a plugin), TENPORT_UNSUPPORTED (its API
/// version), TENPORT_DEVICE_ERROR and TENPORT_OUT_OF_MEMORY (with the plugin's message).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_create_pjrt(
    path: *const c_char,
    options: *const tenport_pjrt_option_t,
    option_count: usize,
    out: *mut *mut tenport_context_t,
) -> tenport_status_t {
    produce(out, || {
        let options = array(options, option_count, "options")?.iter().map(|option| option.checked());
        let options = options.collect::<Result<Vec<_>>>()?;
        Client::create(Plugin::load(c_string(path, "path")?)?, &options).map(PjrtBackend::new).map(Context::new)
    })
}

/// A context on a runtime's own `const PJRT_Api *` and `PJRT_Client *`. The library never destroys the client:
/// it calls `destructor` when the context, its tensors and its transfers are all gone, as tenport_context_create does.
///
/// Errors: TENPORT_UNSUPPORTED (the API version), TENPORT_DEVICE_ERROR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_wrap_pjrt(
    api: *const c_void,
    client: *mut c_void,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
    out: *mut *mut tenport_context_t,
) -> tenport_status_t {
    produce(out, || {
        Client::borrow(Plugin::new(api)?, Pointer::new(client), || UserData::new(user_data, destructor))
            .map(PjrtBackend::new)
            .map(Context::new)
    })
}

/// Says which dtypes the context's plugin takes, for one that fails or aborts on others. Those then travel as uint8
/// vectors, as tiles do, and uint8 is always taken. Call it once, before the context's first tensor.
///
/// Errors: TENPORT_UNSUPPORTED (another backend).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_set_pjrt_dtypes(
    context: *mut tenport_context_t,
    dtypes: *const tenport_dtype_t,
    count: usize,
) -> tenport_status_t {
    guard(|| {
        let dtypes = array(dtypes, count, "dtypes")?.iter().map(|dtype| dtype.checked()).collect::<Result<Vec<_>>>()?;
        PjrtBackend::of(&*object(context, "context")?)?.set_dtypes(&dtypes)
    })
}

/// The context's `const PJRT_Api *`, or NULL for another backend.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_pjrt_api(context: *const tenport_context_t) -> *const c_void {
    get(context, |context| {
        PjrtBackend::of(context).map(|backend| backend.client.plugin.api().get()).unwrap_or_default()
    })
}

/// The context's `PJRT_Client *`, borrowed from the context, or NULL for another backend.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_pjrt_client(context: *const tenport_context_t) -> *mut c_void {
    get(context, |context| PjrtBackend::of(context).map(|backend| backend.client.handle.get()).unwrap_or_default())
}

/// A device tensor whose PJRT buffer shares the memory of `tensor`, such as a DLPack import, and keeps it alive.
/// It is on the client's device that has the tensor's DLPack type and id. The layout policy does not apply.
///
/// For another library's device memory, the plugin is given tenport_env_stream, and the buffer is ready after the
/// work queued there. With no stream set, that work must have finished.
///
/// Errors: TENPORT_COPY_REQUIRED (strides, sub-byte elements, or host memory that is not 64-byte aligned: upload
/// instead), TENPORT_NOT_FOUND (the device), TENPORT_UNSUPPORTED (another backend, or a plugin without views).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_context_pjrt_view(
    context: *const tenport_context_t,
    tensor: *const tenport_tensor_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || pjrt::view(&*object(context, "context")?, &*object(tensor, "tensor")?))
}
