use crate::call::{Argument, Output, c_path, hand_over};
use crate::{ConvertOptions, DType, Desc, Event, MeshTensor, Result, Tensor, status_of};
use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::ptr;
use tenport_sys::*;

handle! {
    /// The devices of one backend. Every transfer returns at once, and its result's `ready` is its event.
    Context, tenport_context_t, tenport_context_retain, tenport_context_release
}

/// As `tenport_transfer_options_t`.
#[derive(Default)]
pub struct Transfer {
    pub name: Option<CString>,
    pub wait_for: Vec<Event>,
    pub stream: i32,
    pub after_queued_work: bool,
    pub format: Option<ConvertOptions>,
}

plain_structs!(tenport_host_options_t, tenport_transfer_options_t);

impl Transfer {
    /// The result points into `self`.
    fn c(&self) -> tenport_transfer_options_t {
        tenport_transfer_options_t {
            name: self.name.as_ref().to_c(),
            wait_for: self.wait_for.as_ptr().cast(),
            wait_count: self.wait_for.len(),
            stream: self.stream,
            after_queued_work: self.after_queued_work.into(),
            format: self.format.as_ref().to_c(),
            ..Default::default()
        }
    }
}

/// The value of a PJRT plugin's option.
pub enum PjrtOption {
    Bool(bool),
    Int(i64),
    Float(f32),
    Text(CString),
    Ints(Vec<i64>),
}

impl Context {
    /// Every CUDA device, by its ordinal.
    pub fn cuda() -> Result<Self> {
        make!(tenport_context_create_cuda(std::ptr::null::<tenport_cuda_options_t>()))
    }

    /// Devices in host memory that hold `capacity` bytes each. 0 sets no limit.
    pub fn host(device_count: usize, capacity: usize) -> Result<Self> {
        make!(tenport_context_create_host(&tenport_host_options_t { device_count, capacity, ..Default::default() }))
    }

    /// A new client of a PJRT plugin.
    ///
    /// # Safety
    /// The file is a PJRT plugin, whose code is run.
    pub unsafe fn pjrt(path: impl AsRef<Path>, options: &[(CString, PjrtOption)]) -> Result<Self> {
        let entry = |(name, value): &(CString, PjrtOption)| {
            // SAFETY: zero is valid for every field of a C struct.
            let mut entry = tenport_pjrt_option_t { name: name.as_ptr(), ..unsafe { std::mem::zeroed() } };
            match value {
                PjrtOption::Bool(flag) => (entry.kind, entry.int_value) = (TENPORT_PJRT_OPTION_BOOL, (*flag).into()),
                PjrtOption::Int(value) => (entry.kind, entry.int_value) = (TENPORT_PJRT_OPTION_INT64, *value),
                PjrtOption::Float(value) => (entry.kind, entry.float_value) = (TENPORT_PJRT_OPTION_FLOAT, *value),
                PjrtOption::Text(text) => {
                    (entry.kind, entry.string_value) = (TENPORT_PJRT_OPTION_STRING, text.as_ptr())
                }
                PjrtOption::Ints(list) => {
                    entry.kind = TENPORT_PJRT_OPTION_INT64_LIST;
                    (entry.list_values, entry.list_count) = (list.as_ptr(), list.len());
                }
            }
            entry
        };
        let entries: Vec<_> = options.iter().map(entry).collect();
        make!(tenport_context_create_pjrt(&c_path(path)?, &entries[..], entries.len()))
    }

    methods! {
        pub fn device_count() -> usize = get tenport_context_device_count();
        pub fn device(index: usize) -> tenport_device_t = get tenport_context_device(index);
        pub fn device_name(index: usize) -> Option<String> = get tenport_context_device_name(index);
        /// Says which dtypes the plugin takes, before the first tensor. The others travel as bytes.
        pub fn set_pjrt_dtypes(dtypes: &[DType]) -> Result<()> =
            call tenport_context_set_pjrt_dtypes(dtypes.as_ptr().cast::<tenport_dtype_t>(), dtypes.len());
        /// A tensor on a PJRT device that shares this one's memory.
        pub fn pjrt_view(tensor: &Tensor) -> Result<Tensor> = make tenport_context_pjrt_view(tensor);
        /// The event completes when the host's memory may be written again.
        pub fn upload(tensor: &Tensor, device_id: i32, transfer: &Transfer) -> Result<(Tensor, Event)> =
            make_two tenport_context_upload(tensor, device_id, &transfer.c());
        /// Each shard goes to the device with its id. The event completes when all have arrived.
        pub fn upload_mesh(tensor: &MeshTensor, transfer: &Transfer) -> Result<(MeshTensor, Event)> =
            make_two tenport_context_upload_mesh(tensor, &transfer.c());
        pub fn copy(tensor: &Tensor, device_id: i32, transfer: &Transfer) -> Result<Tensor> =
            make tenport_context_copy(tensor, device_id, &transfer.c());
        pub fn clear_layout_policy() -> Result<()> =
            call tenport_context_set_layout_policy(None, ptr::null_mut::<c_void>(), None);
    }

    /// `policy` gets a transfer's name and its tensor, and says how that is stored. `None` stores it as it is.
    pub fn set_layout_policy<F>(&self, policy: F) -> Result<()>
    where
        F: Fn(String, Desc) -> Result<Option<ConvertOptions>> + Send + Sync + 'static,
    {
        unsafe extern "C" fn run<F: Fn(String, Desc) -> Result<Option<ConvertOptions>>>(
            policy: *mut c_void,
            name: *const c_char,
            logical: *const tenport_desc_t,
            stored: *mut ConvertOptions,
        ) -> tenport_status_t {
            // SAFETY: the library passes on what it was handed, and lends the rest.
            status_of(unsafe {
                let choice = (*policy.cast::<F>())(String::from_c(name), Desc::from_c(logical));
                choice.map(|choice| choice.into_iter().for_each(|options| *stored = options))
            })
        }
        hand_over(policy, |data, destructor| {
            call!(tenport_context_set_named_layout_policy(self, Some(run::<F> as _), data, destructor))
        })
    }
}

impl Tensor {
    methods! {
        /// The context whose device holds the tensor.
        pub fn context() -> Option<Context> = get tenport_tensor_context();
        pub fn download(format: &ConvertOptions, transfer: &Transfer) -> Result<Self> =
            make tenport_tensor_download(format, &transfer.c());
    }

    /// Fills a tensor of the same shape. One of the two, or both, are on a context's device.
    ///
    /// # Safety
    /// Nothing else reads or writes the destination's memory until the event completes.
    pub unsafe fn transfer_to(&self, transfer: &Transfer, destination: &Self) -> Result<Event> {
        make!(tenport_tensor_transfer_to(self, &transfer.c(), destination))
    }
}

impl MeshTensor {
    methods! {
        /// The event completes when every shard has arrived.
        pub fn download(format: &ConvertOptions, transfer: &Transfer) -> Result<(Self, Event)> =
            make_two tenport_mesh_tensor_download(format, &transfer.c());
    }
}
