// Generated from include/ by `make header`.
pub const TENPORT_VERSION_MAJOR: i32 = 1;
pub const TENPORT_VERSION_MINOR: i32 = 2;
pub const TENPORT_VERSION_PATCH: i32 = 0;
pub const TENPORT_OK: i32 = 0;
pub const TENPORT_INVALID_ARGUMENT: i32 = 1;
pub const TENPORT_UNSUPPORTED: i32 = 2;
pub const TENPORT_OUT_OF_RANGE: i32 = 3;
pub const TENPORT_OUT_OF_MEMORY: i32 = 4;
pub const TENPORT_BUFFER_TOO_SMALL: i32 = 5;
pub const TENPORT_READ_ONLY: i32 = 6;
pub const TENPORT_COPY_REQUIRED: i32 = 7;
pub const TENPORT_NOT_FOUND: i32 = 8;
pub const TENPORT_IO_ERROR: i32 = 9;
pub const TENPORT_BAD_FILE: i32 = 10;
pub const TENPORT_UNAVAILABLE: i32 = 11;
pub const TENPORT_WOULD_BLOCK: i32 = 12;
pub const TENPORT_TIMED_OUT: i32 = 13;
pub const TENPORT_DEVICE_ERROR: i32 = 14;
pub const TENPORT_ABORTED: i32 = 15;
pub const TENPORT_INTERNAL_ERROR: i32 = 16;
pub const TENPORT_MISMATCH: i32 = 17;
pub const TENPORT_CODE_INT: u8 = 0;
pub const TENPORT_CODE_UINT: u8 = 1;
pub const TENPORT_CODE_FLOAT: u8 = 2;
pub const TENPORT_CODE_HANDLE: u8 = 3;
pub const TENPORT_CODE_BFLOAT: u8 = 4;
pub const TENPORT_CODE_COMPLEX: u8 = 5;
pub const TENPORT_CODE_BOOL: u8 = 6;
pub const TENPORT_CODE_FLOAT8_E3M4: u8 = 7;
pub const TENPORT_CODE_FLOAT8_E4M3: u8 = 8;
pub const TENPORT_CODE_FLOAT8_E4M3B11FNUZ: u8 = 9;
pub const TENPORT_CODE_FLOAT8_E4M3FN: u8 = 10;
pub const TENPORT_CODE_FLOAT8_E4M3FNUZ: u8 = 11;
pub const TENPORT_CODE_FLOAT8_E5M2: u8 = 12;
pub const TENPORT_CODE_FLOAT8_E5M2FNUZ: u8 = 13;
pub const TENPORT_CODE_FLOAT8_E8M0FNU: u8 = 14;
pub const TENPORT_CODE_FLOAT6_E2M3FN: u8 = 15;
pub const TENPORT_CODE_FLOAT6_E3M2FN: u8 = 16;
pub const TENPORT_CODE_FLOAT4_E2M1FN: u8 = 17;
pub const TENPORT_CODE_BCOMPLEX: u8 = 18;
pub const TENPORT_CODE_BLOCK_FLOAT: u8 = 128;
pub const TENPORT_CODE_GGML: u8 = 160;
pub const TENPORT_DTYPE_NAME_SIZE: usize = 32;
pub const TENPORT_MAX_RANK: usize = 64;
pub const TENPORT_MAX_BLOCKS: usize = 12;
pub const TENPORT_NO_STRIDE: i64 = -9223372036854775807;
pub const TENPORT_DEVICE_CPU: i32 = 1;
pub const TENPORT_LAYOUT_DEFAULT: i32 = 0;
pub const TENPORT_LAYOUT_ROW_MAJOR: i32 = 1;
pub const TENPORT_LAYOUT_STRIDED: i32 = 2;
pub const TENPORT_LAYOUT_TILE: i32 = 3;
pub const TENPORT_LAYOUT_BLOCKED: i32 = 4;
pub const TENPORT_MAX_TAG_SIZE: usize = 96;
pub const TENPORT_COPY_IF_NEEDED: i32 = 0;
pub const TENPORT_COPY_NEVER: i32 = 1;
pub const TENPORT_COPY_ALWAYS: i32 = 2;
pub const TENPORT_MAX_MESH_DEVICES: usize = 65536;
pub const TENPORT_PLACEMENT_PER_DEVICE: i32 = 0;
pub const TENPORT_PLACEMENT_REPLICATE: i32 = 1;
pub const TENPORT_PLACEMENT_SHARD: i32 = 2;
pub const TENPORT_PLACEMENT_ORDERED_SHARD: i32 = 256;
pub const TENPORT_WAIT_FOREVER: i64 = -1;
pub const TENPORT_PJRT_OPTION_INT64: i32 = 0;
pub const TENPORT_PJRT_OPTION_BOOL: i32 = 1;
pub const TENPORT_PJRT_OPTION_FLOAT: i32 = 2;
pub const TENPORT_PJRT_OPTION_STRING: i32 = 3;
pub const TENPORT_PJRT_OPTION_INT64_LIST: i32 = 4;
pub const TENPORT_FIELD_HEAD: i32 = 0;
pub const TENPORT_FIELD_TAIL: i32 = 1;
pub const TENPORT_FIELD_END: i32 = 2;
pub const TENPORT_COMPENSATION_S8S8: i32 = 1;
pub const TENPORT_COMPENSATION_ZERO_POINT: i32 = 2;
pub const TENPORT_WEIGHT_MATRIX: i32 = 0;
pub const TENPORT_WEIGHT_DENSE: i32 = 1;
pub const TENPORT_WEIGHT_ROW_PADDED: i32 = 2;
pub const TENPORT_WEIGHT_BLOCK_SHARDED: i32 = 3;
pub const TENPORT_WEIGHT_DEPTHWISE_BROADCAST: i32 = 4;
pub const TENPORT_WEIGHT_CONV3D: i32 = 6;
pub const TENPORT_WEIGHT_BLOCKED: i32 = 7;
pub const TENPORT_WEIGHT_XNNPACK: i32 = 8;
pub const TENPORT_WEIGHT_XNNPACK_DEPTHWISE: i32 = 9;
pub const TENPORT_ORDER_OIHW: i32 = 0;
pub const TENPORT_ORDER_HWIO: i32 = 1;
pub const TENPORT_ORDER_OHWI: i32 = 2;
pub const TENPORT_MEMORY_LAYOUT_INTERLEAVED: i32 = 0;
pub const TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED: i32 = 2;
pub const TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED: i32 = 3;
pub const TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED: i32 = 4;
pub const TENPORT_MEMORY_LAYOUT_ND_SHARDED: i32 = 5;
pub const TENPORT_FOLDING_AUTO: i32 = 0;
pub const TENPORT_FOLDING_ON: i32 = 1;
pub const TENPORT_FOLDING_OFF: i32 = 2;
pub const TENPORT_SLICE_NONE: i32 = 0;
pub const TENPORT_SLICE_L1_FULL: i32 = 1;
pub const TENPORT_SLICE_DRAM_HEIGHT: i32 = 2;
pub const TENPORT_SLICE_DRAM_WIDTH: i32 = 3;
pub const TENPORT_CHIP_CUSTOM: i32 = 0;
pub const TENPORT_CHIP_WORMHOLE: i32 = 1;
pub const TENPORT_CHIP_BLACKHOLE: i32 = 2;
pub const TENPORT_MAX_CORE_RANGES: usize = 256;
pub const TENPORT_BUFFER_TYPE_DRAM: i32 = 0;
pub const TENPORT_BUFFER_TYPE_L1: i32 = 1;
pub const TENPORT_BUFFER_TYPE_SYSTEM_MEMORY: i32 = 2;
pub const TENPORT_BUFFER_TYPE_L1_SMALL: i32 = 3;
pub const TENPORT_BUFFER_TYPE_TRACE: i32 = 4;
pub const TENPORT_SHARD_STRATEGY_ROUND_ROBIN: i32 = 0;
pub const TENPORT_SHARD_STRATEGY_GRID: i32 = 1;
pub const TENPORT_SHARD_STRATEGY_CONTIGUOUS: i32 = 2;
pub const TENPORT_ATTRIBUTE_INT: i32 = 1;
pub const TENPORT_ATTRIBUTE_FLOAT: i32 = 2;
pub const TENPORT_ATTRIBUTE_STRING: i32 = 3;
pub const TENPORT_ATTRIBUTE_INTS: i32 = 4;
pub const TENPORT_ATTRIBUTE_FLOATS: i32 = 5;
pub const TENPORT_ATTRIBUTE_STRINGS: i32 = 6;
pub const TENPORT_DIRECTION_PLAIN: i32 = 0;
pub const TENPORT_DIRECTION_IN_PLACE: i32 = 1;
pub const TENPORT_DIRECTION_UNKNOWN: i32 = 2;
pub const TENPORT_HOOK_BEFORE_PROGRAM: u32 = 1;
pub const TENPORT_HOOK_AFTER_PROGRAM: u32 = 2;
pub const TENPORT_HOOK_BEFORE_OP: u32 = 4;
pub const TENPORT_HOOK_AFTER_OP: u32 = 8;
pub const TENPORT_DUMP_FILES: i32 = 0;
pub const TENPORT_DUMP_VALUES: i32 = 1;
pub const TENPORT_DUMP_OUTPUTS: i32 = 2;
pub const TENPORT_DIFF_OPS: i32 = 0;
pub const TENPORT_DIFF_CULPRITS: i32 = 1;
pub const TENPORT_DIFF_MISSING: i32 = 2;
pub const TENPORT_VERDICT_SOUND: i32 = 0;
pub const TENPORT_VERDICT_CULPRIT: i32 = 1;
pub const TENPORT_VERDICT_UNJUDGED: i32 = 2;
pub const TENPORT_VERDICT_UNPAIRED: i32 = 3;
pub const TENPORT_VERDICT_MISSING: i32 = 4;
pub const TENPORT_REPORT_TEXT: i32 = 0;
pub const TENPORT_REPORT_JSON: i32 = 1;
pub const TENPORT_REPORT_HTML: i32 = 2;
pub const DLPACK_MAJOR_VERSION: u32 = 1;
pub const DLPACK_MINOR_VERSION: u32 = 4;
pub const DLPACK_FLAG_BITMASK_READ_ONLY: u64 = 1;
pub const DLPACK_FLAG_BITMASK_IS_COPIED: u64 = 2;
pub const DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED: u64 = 4;
pub const TENPORT_DTYPE_DEFAULT: tenport_dtype_t = dtype(0);
pub const TENPORT_BOOL: tenport_dtype_t = dtype(67590);
pub const TENPORT_INT8: tenport_dtype_t = dtype(67584);
pub const TENPORT_INT16: tenport_dtype_t = dtype(69632);
pub const TENPORT_INT32: tenport_dtype_t = dtype(73728);
pub const TENPORT_INT64: tenport_dtype_t = dtype(81920);
pub const TENPORT_UINT8: tenport_dtype_t = dtype(67585);
pub const TENPORT_UINT16: tenport_dtype_t = dtype(69633);
pub const TENPORT_UINT32: tenport_dtype_t = dtype(73729);
pub const TENPORT_UINT64: tenport_dtype_t = dtype(81921);
pub const TENPORT_FLOAT16: tenport_dtype_t = dtype(69634);
pub const TENPORT_FLOAT32: tenport_dtype_t = dtype(73730);
pub const TENPORT_FLOAT64: tenport_dtype_t = dtype(81922);
pub const TENPORT_BFLOAT16: tenport_dtype_t = dtype(69636);
pub const TENPORT_COMPLEX64: tenport_dtype_t = dtype(81925);
pub const TENPORT_COMPLEX128: tenport_dtype_t = dtype(98309);
pub const TENPORT_BFLOAT8_B: tenport_dtype_t = dtype(67712);
pub const TENPORT_BFLOAT4_B: tenport_dtype_t = dtype(66688);
pub const TENPORT_Q4_0: tenport_dtype_t = dtype(66722);
pub const TENPORT_Q4_1: tenport_dtype_t = dtype(66723);
pub const TENPORT_Q5_0: tenport_dtype_t = dtype(66982);
pub const TENPORT_Q5_1: tenport_dtype_t = dtype(66983);
pub const TENPORT_Q8_0: tenport_dtype_t = dtype(67752);
pub const TENPORT_Q2_K: tenport_dtype_t = dtype(66218);
pub const TENPORT_Q3_K: tenport_dtype_t = dtype(66475);
pub const TENPORT_Q4_K: tenport_dtype_t = dtype(66732);
pub const TENPORT_Q5_K: tenport_dtype_t = dtype(66989);
pub const TENPORT_Q6_K: tenport_dtype_t = dtype(67246);
pub const TENPORT_IQ2_XXS: tenport_dtype_t = dtype(66224);
pub const TENPORT_IQ2_XS: tenport_dtype_t = dtype(66225);
pub const TENPORT_IQ3_XXS: tenport_dtype_t = dtype(66482);
pub const TENPORT_IQ1_S: tenport_dtype_t = dtype(65971);
pub const TENPORT_IQ4_NL: tenport_dtype_t = dtype(66740);
pub const TENPORT_IQ3_S: tenport_dtype_t = dtype(66485);
pub const TENPORT_IQ2_S: tenport_dtype_t = dtype(66230);
pub const TENPORT_IQ4_XS: tenport_dtype_t = dtype(66743);
pub const TENPORT_IQ1_M: tenport_dtype_t = dtype(65981);
pub const TENPORT_TQ1_0: tenport_dtype_t = dtype(66242);
pub const TENPORT_TQ2_0: tenport_dtype_t = dtype(66243);
pub const TENPORT_MXFP4: tenport_dtype_t = dtype(66759);
pub const TENPORT_NVFP4: tenport_dtype_t = dtype(66760);
pub type tenport_status_t = i32;
pub type tenport_destructor_t = ::core::option::Option<
    unsafe extern "C" fn(user_data: *mut ::core::ffi::c_void),
>;
pub type tenport_task_t = ::core::option::Option<
    unsafe extern "C" fn(context: *mut ::core::ffi::c_void, index: usize),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_executor_t {
    pub struct_size: usize,
    pub parallel_for: ::core::option::Option<
        unsafe extern "C" fn(
            user_data: *mut ::core::ffi::c_void,
            count: usize,
            task: tenport_task_t,
            context: *mut ::core::ffi::c_void,
        ),
    >,
    pub threads: usize,
    pub progress: ::core::option::Option<
        unsafe extern "C" fn(
            user_data: *mut ::core::ffi::c_void,
            fraction: f64,
        ) -> tenport_status_t,
    >,
    pub user_data: *mut ::core::ffi::c_void,
    pub destructor: tenport_destructor_t,
    pub spins: u64,
}
growable!(tenport_executor_t);
#[repr(C)]
#[derive(Debug, Copy, Clone, Default, PartialEq, Eq, Hash)]
pub struct tenport_dtype_t {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}
pub type tenport_layout_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone, Default, PartialEq, Eq, Hash)]
pub struct tenport_device_t {
    pub device_type: i32,
    pub device_id: i32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_block_t {
    pub dim: i32,
    pub length: i32,
    pub step: i32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_desc_t {
    pub struct_size: usize,
    pub dtype: tenport_dtype_t,
    pub layout: tenport_layout_t,
    pub device: tenport_device_t,
    pub read_only: u32,
    pub subbyte_padded: u32,
    pub tile_height: i32,
    pub tile_width: i32,
    pub rank: i32,
    pub padded_rank: i32,
    pub bit_offset: u64,
    pub element_count: i64,
    pub byte_size: usize,
    pub shape: [i64; 64usize],
    pub strides: [i64; 64usize],
    pub padded_shape: [i64; 64usize],
    pub logical_dtype: tenport_dtype_t,
    pub element_bits: u32,
    pub block_count: usize,
    pub blocks: [tenport_block_t; 12usize],
    pub outer_order: [i32; 12usize],
    pub outer_strides: [i64; 12usize],
    pub strides_in_bytes: u32,
    pub encoded_block_elements: u16,
    pub encoded_block_bytes: u16,
}
growable!(tenport_desc_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_tensor_t {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_convert_options_t {
    pub struct_size: usize,
    pub dtype: tenport_dtype_t,
    pub layout: tenport_layout_t,
    pub tile_height: i32,
    pub tile_width: i32,
    pub pad_value: f64,
    pub saturate: u32,
    pub ties_away: u32,
    pub subbyte_padded: u32,
    pub use_allocator: u32,
    pub layout_tag: [::core::ffi::c_char; 96usize],
}
growable!(tenport_convert_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_scale_options_t {
    pub struct_size: usize,
    pub zero_point: *const tenport_tensor_t,
    pub offset: *const tenport_tensor_t,
    pub block: *const i64,
    pub block_rank: i32,
    pub dtype: tenport_dtype_t,
    pub divide: u64,
}
growable!(tenport_scale_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_quantize_options_t {
    pub struct_size: usize,
    pub scale: *const tenport_tensor_t,
}
growable!(tenport_quantize_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_ttnn_rounding_options_t {
    pub struct_size: usize,
    pub pad_value: f64,
    pub is_sharded: u64,
}
growable!(tenport_ttnn_rounding_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_batch_norm_t {
    pub struct_size: usize,
    pub mean: *const tenport_tensor_t,
    pub variance: *const tenport_tensor_t,
    pub scale: *const tenport_tensor_t,
    pub shift: *const tenport_tensor_t,
    pub dim: i32,
    pub dtype: tenport_dtype_t,
    pub groups: i64,
}
growable!(tenport_batch_norm_t);
pub type tenport_copy_policy_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_import_options_t {
    pub struct_size: usize,
    pub copy: tenport_copy_policy_t,
    pub require_contiguous: u32,
    pub alignment: usize,
}
growable!(tenport_import_options_t);
pub type tenport_function_t = ::core::option::Option<
    unsafe extern "C" fn(
        user_data: *mut ::core::ffi::c_void,
        inputs: *const *const tenport_tensor_t,
        input_count: usize,
        outputs: *mut *mut tenport_tensor_t,
        output_count: usize,
    ) -> tenport_status_t,
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_mesh_t {
    _unused: [u8; 0],
}
pub type tenport_placement_kind_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone, Default, PartialEq, Eq, Hash)]
pub struct tenport_placement_t {
    pub kind: tenport_placement_kind_t,
    pub dim: i32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_mesh_tensor_t {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_event_t {
    _unused: [u8; 0],
}
pub type tenport_event_callback_t = ::core::option::Option<
    unsafe extern "C" fn(
        user_data: *mut ::core::ffi::c_void,
        status: tenport_status_t,
        message: *const ::core::ffi::c_char,
    ),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_context_t {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_host_options_t {
    pub struct_size: usize,
    pub device_count: usize,
    pub capacity: usize,
}
growable!(tenport_host_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_cuda_options_t {
    pub struct_size: usize,
}
growable!(tenport_cuda_options_t);
pub type tenport_layout_policy_t = ::core::option::Option<
    unsafe extern "C" fn(
        user_data: *mut ::core::ffi::c_void,
        logical: *const tenport_desc_t,
        stored: *mut tenport_convert_options_t,
    ) -> tenport_status_t,
>;
pub type tenport_named_layout_policy_t = ::core::option::Option<
    unsafe extern "C" fn(
        user_data: *mut ::core::ffi::c_void,
        name: *const ::core::ffi::c_char,
        logical: *const tenport_desc_t,
        stored: *mut tenport_convert_options_t,
    ) -> tenport_status_t,
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_transfer_options_t {
    pub struct_size: usize,
    pub name: *const ::core::ffi::c_char,
    pub wait_for: *const *const tenport_event_t,
    pub wait_count: usize,
    pub stream: i32,
    pub after_queued_work: u32,
    pub format: *const tenport_convert_options_t,
}
growable!(tenport_transfer_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_transfer_t {
    pub struct_size: usize,
    pub desc: *const tenport_desc_t,
    pub size: usize,
    pub host: *mut ::core::ffi::c_void,
    pub buffer: *mut ::core::ffi::c_void,
    pub device_id: i32,
    pub source_device_id: i32,
    pub stream: i32,
    pub after_queued_work: u32,
    pub name: *const ::core::ffi::c_char,
    pub done: *mut tenport_event_t,
    pub host_done: *mut tenport_event_t,
}
growable!(tenport_transfer_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_backend_t {
    pub struct_size: usize,
    pub device_count: u32,
    pub device_type: i32,
    pub upload: ::core::option::Option<
        unsafe extern "C" fn(
            user_data: *mut ::core::ffi::c_void,
            transfer: *const tenport_transfer_t,
            out_buffer: *mut *mut ::core::ffi::c_void,
        ) -> tenport_status_t,
    >,
    pub download: ::core::option::Option<
        unsafe extern "C" fn(
            user_data: *mut ::core::ffi::c_void,
            transfer: *const tenport_transfer_t,
        ) -> tenport_status_t,
    >,
    pub copy: ::core::option::Option<
        unsafe extern "C" fn(
            user_data: *mut ::core::ffi::c_void,
            transfer: *const tenport_transfer_t,
            out_buffer: *mut *mut ::core::ffi::c_void,
        ) -> tenport_status_t,
    >,
    pub fill: ::core::option::Option<
        unsafe extern "C" fn(
            user_data: *mut ::core::ffi::c_void,
            transfer: *const tenport_transfer_t,
        ) -> tenport_status_t,
    >,
    pub free_buffer: ::core::option::Option<
        unsafe extern "C" fn(
            user_data: *mut ::core::ffi::c_void,
            device_id: i32,
            buffer: *mut ::core::ffi::c_void,
        ),
    >,
    pub download_range: ::core::option::Option<
        unsafe extern "C" fn(
            user_data: *mut ::core::ffi::c_void,
            transfer: *const tenport_transfer_t,
            offset: usize,
        ) -> tenport_status_t,
    >,
}
growable!(tenport_backend_t);
pub type tenport_pjrt_option_kind_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_pjrt_option_t {
    pub name: *const ::core::ffi::c_char,
    pub kind: tenport_pjrt_option_kind_t,
    pub float_value: f32,
    pub int_value: i64,
    pub string_value: *const ::core::ffi::c_char,
    pub list_values: *const i64,
    pub list_count: usize,
}
pub type tenport_field_place_t = i32;
pub type tenport_compensation_t = u32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_side_field_t {
    pub values: *const tenport_tensor_t,
    pub dtype: tenport_dtype_t,
    pub place: tenport_field_place_t,
    pub sum_factor: i64,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_packing_t {
    pub struct_size: usize,
    pub fields: *const tenport_side_field_t,
    pub field_count: usize,
    pub scale_adjust: f64,
    pub panel_taps: i64,
    pub panel_rotation: i64,
    pub panel_outputs: i64,
    pub panel_inputs: i64,
    pub bias: *const tenport_tensor_t,
    pub scale: *const tenport_tensor_t,
    pub input_zero_point: i32,
    pub compensation: tenport_compensation_t,
}
growable!(tenport_packing_t);
pub type tenport_weight_layout_t = i32;
pub type tenport_weight_order_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_conv_options_t {
    pub struct_size: usize,
    pub layout: tenport_weight_layout_t,
    pub dtype: tenport_dtype_t,
    pub order: tenport_weight_order_t,
    pub transposed: u32,
    pub no_mirror: u32,
    pub full_inner: u32,
    pub target_groups: i64,
    pub in_channels_multiple: i64,
    pub out_channels_multiple: i64,
    pub block_h: i64,
    pub block_w: i64,
    pub in_splits: i64,
    pub out_splits: i64,
    pub global_groups: u32,
    pub saturate: u32,
    pub ties_away: u32,
    pub use_allocator: u32,
    pub fold_height: i64,
    pub fold_width: i64,
    pub broadcast_h: i64,
    pub in_block: i64,
    pub layout_tag: [::core::ffi::c_char; 96usize],
    pub packing: *const tenport_packing_t,
    pub buffer_is_zeroed: u64,
}
growable!(tenport_conv_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_conv_layer_t {
    pub struct_size: usize,
    pub in_channels: i64,
    pub out_channels: i64,
    pub groups: i64,
    pub batch_size: i64,
    pub input_height: i64,
    pub input_width: i64,
    pub kernel_height: i64,
    pub kernel_width: i64,
    pub stride_height: i64,
    pub stride_width: i64,
    pub dilation_height: i64,
    pub dilation_width: i64,
    pub padding_top: i64,
    pub padding_bottom: i64,
    pub padding_left: i64,
    pub padding_right: i64,
    pub output_padding_height: i64,
    pub output_padding_width: i64,
    pub has_bias: u32,
    pub transposed: u32,
}
growable!(tenport_conv_layer_t);
pub type tenport_memory_layout_t = i32;
pub type tenport_folding_t = i32;
pub type tenport_slice_type_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_conv_config_t {
    pub struct_size: usize,
    pub weights_dtype: tenport_dtype_t,
    pub input_dtype: tenport_dtype_t,
    pub output_dtype: tenport_dtype_t,
    pub input_tiled: u32,
    pub input_in_l1: u32,
    pub input_shard_layout: tenport_memory_layout_t,
    pub input_shards_col_major: u32,
    pub input_grid_x: i32,
    pub input_grid_y: i32,
    pub input_shard_width: i32,
    pub shard_layout: tenport_memory_layout_t,
    pub enable_kernel_stride_folding: tenport_folding_t,
    pub act_block_h_override: i64,
    pub act_block_w_div: i32,
    pub output_grid_x: i32,
    pub output_grid_y: i32,
    pub override_sharding_config: u32,
    pub reshard_if_not_optimal: u32,
    pub transpose_shards: u32,
    pub full_inner_dim: u32,
    pub enable_activation_reuse: u32,
    pub enable_act_double_buffer: u32,
    pub enable_weights_double_buffer: u32,
    pub config_tensors_in_dram: u32,
    pub output_row_major: u32,
    pub slice_type: tenport_slice_type_t,
    pub num_slices: i32,
    pub packer_l1_acc: u32,
    pub fp32_dest_acc_en: u32,
    pub core_grid_x: i32,
    pub core_grid_y: i32,
    pub input_shard_height: i32,
    pub input_channels: i32,
}
growable!(tenport_conv_config_t);
pub type tenport_chip_arch_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_chip_t {
    pub struct_size: usize,
    pub arch: tenport_chip_arch_t,
    pub grid_x: i32,
    pub grid_y: i32,
    pub free_l1: i32,
}
growable!(tenport_chip_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_program_t {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_compare_options_t {
    pub struct_size: usize,
    pub atol: f64,
    pub rtol: f64,
}
growable!(tenport_compare_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_comparison_t {
    pub struct_size: usize,
    pub pcc: f64,
    pub max_abs_error: f64,
    pub max_abs_index: i64,
    pub max_rel_error: f64,
    pub max_rel_index: i64,
    pub element_count: i64,
    pub mismatch_count: i64,
    pub nan_mismatch_count: i64,
    pub inf_mismatch_count: i64,
    pub rel_l2_error: f64,
    pub mean_abs_error: f64,
    pub sqnr: f64,
    pub cosine_similarity: f64,
}
growable!(tenport_comparison_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_close_options_t {
    pub struct_size: usize,
    pub atol: f64,
    pub rtol: f64,
    pub pcc: f64,
    pub rel_l2: f64,
    pub elementwise: u32,
    pub equal_nan: u32,
}
growable!(tenport_close_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_statistics_t {
    pub struct_size: usize,
    pub min: f64,
    pub max: f64,
    pub integer_min: i64,
    pub integer_max: i64,
    pub nan_count: i64,
    pub inf_count: i64,
}
growable!(tenport_statistics_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_checkpoint_t {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_checkpoint_options_t {
    pub struct_size: usize,
    pub dequantize: u32,
    pub dtype: tenport_dtype_t,
    pub read_only: u64,
    pub as_stored: u32,
    pub ignore_metadata: u32,
}
growable!(tenport_checkpoint_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_checkpoint_entry_t {
    pub name: *const ::core::ffi::c_char,
    pub tensor: *const tenport_tensor_t,
    pub mesh_tensor: *const tenport_mesh_tensor_t,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_checkpoint_metadata_t {
    pub key: *const ::core::ffi::c_char,
    pub value: *const ::core::ffi::c_char,
}
pub type tenport_buffer_type_t = i32;
pub type tenport_shard_strategy_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_core_range_t {
    pub first_x: u32,
    pub first_y: u32,
    pub last_x: u32,
    pub last_y: u32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_tensorbin_t {
    pub struct_size: usize,
    pub tensor: *mut tenport_tensor_t,
    pub mesh_tensor: *mut tenport_mesh_tensor_t,
    pub label_rank: i32,
    pub device_mesh_rank: i32,
    pub label: [i64; 64usize],
    pub device_mesh: [i64; 64usize],
    pub buffer_type: tenport_buffer_type_t,
    pub memory_layout: tenport_memory_layout_t,
    pub column_major: u32,
    pub shard_strategy: tenport_shard_strategy_t,
    pub per_core_allocation: u32,
    pub range_lockstep_allocation: u32,
    pub shard_rank: i32,
    pub core_range_count: u32,
    pub shard_shape: [i64; 64usize],
    pub core_ranges: [tenport_core_range_t; 256usize],
}
growable!(tenport_tensorbin_t);
pub type tenport_attribute_kind_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_attribute_t {
    pub name: *const ::core::ffi::c_char,
    pub kind: tenport_attribute_kind_t,
    pub count: u32,
    pub values: *const ::core::ffi::c_void,
}
pub type tenport_direction_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_operand_details_t {
    pub struct_size: usize,
    pub name: *const ::core::ffi::c_char,
    pub direction: tenport_direction_t,
    pub unknown_shape: u32,
    pub is_alias: u64,
    pub alias_of: u64,
}
growable!(tenport_operand_details_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_operand_t {
    pub id: u64,
    pub desc: *const tenport_desc_t,
    pub mesh: *const tenport_mesh_t,
    pub placements: *const tenport_placement_t,
    pub runtime_data: *mut ::core::ffi::c_void,
    pub extension: *const ::core::ffi::c_void,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_op_info_t {
    pub struct_size: usize,
    pub name: *const ::core::ffi::c_char,
    pub location: *const ::core::ffi::c_char,
    pub debug_string: *const ::core::ffi::c_char,
    pub index: u64,
    pub program_id: u64,
    pub run_id: u64,
    pub runtime_data: *mut ::core::ffi::c_void,
    pub inputs: *const tenport_operand_t,
    pub input_count: usize,
    pub outputs: *const tenport_operand_t,
    pub output_count: usize,
    pub scope: *const ::core::ffi::c_char,
    pub attributes: *const tenport_attribute_t,
    pub attribute_count: usize,
    pub failure: *const ::core::ffi::c_char,
}
growable!(tenport_op_info_t);
pub type tenport_operand_fetch_t = ::core::option::Option<
    unsafe extern "C" fn(
        user_data: *mut ::core::ffi::c_void,
        operand: *const tenport_operand_t,
        shards: *mut *mut tenport_tensor_t,
        shard_count: usize,
    ) -> tenport_status_t,
>;
pub type tenport_operand_store_t = ::core::option::Option<
    unsafe extern "C" fn(
        user_data: *mut ::core::ffi::c_void,
        operand: *const tenport_operand_t,
        shards: *const *const tenport_tensor_t,
        shard_count: usize,
    ) -> tenport_status_t,
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_operand_provider_t {
    pub struct_size: usize,
    pub fetch: tenport_operand_fetch_t,
    pub store: tenport_operand_store_t,
    pub user_data: *mut ::core::ffi::c_void,
}
growable!(tenport_operand_provider_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_op_t {
    _unused: [u8; 0],
}
pub type tenport_hook_point_t = u32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_hooks_t {
    _unused: [u8; 0],
}
pub type tenport_op_callback_t = ::core::option::Option<
    unsafe extern "C" fn(
        user_data: *mut ::core::ffi::c_void,
        op: *mut tenport_op_t,
    ) -> tenport_status_t,
>;
pub type tenport_dump_mode_t = i64;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_dump_options_t {
    pub struct_size: usize,
    pub filter: *const ::core::ffi::c_char,
    pub mode: tenport_dump_mode_t,
}
growable!(tenport_dump_options_t);
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_diff_t {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_diff_pair_t {
    pub actual: *const ::core::ffi::c_char,
    pub golden: *const ::core::ffi::c_char,
}
pub type tenport_diff_reference_t = ::core::option::Option<
    unsafe extern "C" fn(
        user_data: *mut ::core::ffi::c_void,
        op: *const tenport_op_info_t,
        inputs: *const *const tenport_tensor_t,
        outputs: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t,
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_diff_options_t {
    pub struct_size: usize,
    pub tolerance: f64,
    pub repair: u64,
    pub max_error: f64,
    pub ignore: *const *const ::core::ffi::c_char,
    pub ignore_count: usize,
    pub pairs: *const tenport_diff_pair_t,
    pub pair_count: usize,
    pub reference: tenport_diff_reference_t,
    pub user_data: *mut ::core::ffi::c_void,
    pub culprit_file: *const ::core::ffi::c_char,
}
growable!(tenport_diff_options_t);
pub type tenport_diff_list_t = i32;
pub type tenport_verdict_t = i32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tenport_diff_op_t {
    pub struct_size: usize,
    pub verdict: tenport_verdict_t,
    pub output: i32,
    pub index: u64,
    pub name: *const ::core::ffi::c_char,
    pub scope: *const ::core::ffi::c_char,
    pub location: *const ::core::ffi::c_char,
    pub golden_index: u64,
    pub golden_name: *const ::core::ffi::c_char,
    pub error: f64,
    pub carried_error: f64,
    pub pcc: f64,
    pub max_abs_error: f64,
    pub reason: *const ::core::ffi::c_char,
}
growable!(tenport_diff_op_t);
pub type tenport_report_format_t = i32;
pub const kDLCPU: DLDeviceType = 1;
pub const kDLCUDA: DLDeviceType = 2;
pub const kDLCUDAHost: DLDeviceType = 3;
pub const kDLOpenCL: DLDeviceType = 4;
pub const kDLVulkan: DLDeviceType = 7;
pub const kDLMetal: DLDeviceType = 8;
pub const kDLVPI: DLDeviceType = 9;
pub const kDLROCM: DLDeviceType = 10;
pub const kDLROCMHost: DLDeviceType = 11;
pub const kDLExtDev: DLDeviceType = 12;
pub const kDLCUDAManaged: DLDeviceType = 13;
pub const kDLOneAPI: DLDeviceType = 14;
pub const kDLWebGPU: DLDeviceType = 15;
pub const kDLHexagon: DLDeviceType = 16;
pub const kDLMAIA: DLDeviceType = 17;
pub const kDLTrn: DLDeviceType = 18;
pub const kDLTPU: DLDeviceType = 19;
pub const kDLTPUHost: DLDeviceType = 20;
pub const kDLAscend: DLDeviceType = 21;
pub type DLDeviceType = i32;
pub const kDLInt: DLDataTypeCode = 0;
pub const kDLUInt: DLDataTypeCode = 1;
pub const kDLFloat: DLDataTypeCode = 2;
pub const kDLOpaqueHandle: DLDataTypeCode = 3;
pub const kDLBfloat: DLDataTypeCode = 4;
pub const kDLComplex: DLDataTypeCode = 5;
pub const kDLBool: DLDataTypeCode = 6;
pub const kDLFloat8_e3m4: DLDataTypeCode = 7;
pub const kDLFloat8_e4m3: DLDataTypeCode = 8;
pub const kDLFloat8_e4m3b11fnuz: DLDataTypeCode = 9;
pub const kDLFloat8_e4m3fn: DLDataTypeCode = 10;
pub const kDLFloat8_e4m3fnuz: DLDataTypeCode = 11;
pub const kDLFloat8_e5m2: DLDataTypeCode = 12;
pub const kDLFloat8_e5m2fnuz: DLDataTypeCode = 13;
pub const kDLFloat8_e8m0fnu: DLDataTypeCode = 14;
pub const kDLFloat6_e2m3fn: DLDataTypeCode = 15;
pub const kDLFloat6_e3m2fn: DLDataTypeCode = 16;
pub const kDLFloat4_e2m1fn: DLDataTypeCode = 17;
pub const kDLBcomplex: DLDataTypeCode = 18;
pub type DLDataTypeCode = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct DLPackVersion {
    pub major: u32,
    pub minor: u32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct DLDevice {
    pub device_type: DLDeviceType,
    pub device_id: i32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct DLDataType {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct DLTensor {
    pub data: *mut ::core::ffi::c_void,
    pub device: DLDevice,
    pub ndim: i32,
    pub dtype: DLDataType,
    pub shape: *mut i64,
    pub strides: *mut i64,
    pub byte_offset: u64,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct DLManagedTensor {
    pub dl_tensor: DLTensor,
    pub manager_ctx: *mut ::core::ffi::c_void,
    pub deleter: ::core::option::Option<
        unsafe extern "C" fn(managed: *mut DLManagedTensor),
    >,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct DLManagedTensorVersioned {
    pub version: DLPackVersion,
    pub manager_ctx: *mut ::core::ffi::c_void,
    pub deleter: ::core::option::Option<
        unsafe extern "C" fn(managed: *mut DLManagedTensorVersioned),
    >,
    pub flags: u64,
    pub dl_tensor: DLTensor,
}
pub type DLPackManagedTensorAllocator = ::core::option::Option<
    unsafe extern "C" fn(
        prototype: *mut DLTensor,
        out: *mut *mut DLManagedTensorVersioned,
        error_ctx: *mut ::core::ffi::c_void,
        set_error: ::core::option::Option<
            unsafe extern "C" fn(
                error_ctx: *mut ::core::ffi::c_void,
                kind: *const ::core::ffi::c_char,
                message: *const ::core::ffi::c_char,
            ),
        >,
    ) -> ::core::ffi::c_int,
>;
pub type DLPackManagedTensorFromPyObjectNoSync = ::core::option::Option<
    unsafe extern "C" fn(
        py_object: *mut ::core::ffi::c_void,
        out: *mut *mut DLManagedTensorVersioned,
    ) -> ::core::ffi::c_int,
>;
pub type DLPackManagedTensorToPyObjectNoSync = ::core::option::Option<
    unsafe extern "C" fn(
        tensor: *mut DLManagedTensorVersioned,
        out_py_object: *mut *mut ::core::ffi::c_void,
    ) -> ::core::ffi::c_int,
>;
pub type DLPackDLTensorFromPyObjectNoSync = ::core::option::Option<
    unsafe extern "C" fn(
        py_object: *mut ::core::ffi::c_void,
        out: *mut DLTensor,
    ) -> ::core::ffi::c_int,
>;
pub type DLPackCurrentWorkStream = ::core::option::Option<
    unsafe extern "C" fn(
        device_type: DLDeviceType,
        device_id: i32,
        out_stream: *mut *mut ::core::ffi::c_void,
    ) -> ::core::ffi::c_int,
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct DLPackExchangeAPIHeader {
    pub version: DLPackVersion,
    pub prev_api: *mut DLPackExchangeAPIHeader,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct DLPackExchangeAPI {
    pub header: DLPackExchangeAPIHeader,
    pub managed_tensor_allocator: DLPackManagedTensorAllocator,
    pub managed_tensor_from_py_object_no_sync: DLPackManagedTensorFromPyObjectNoSync,
    pub managed_tensor_to_py_object_no_sync: DLPackManagedTensorToPyObjectNoSync,
    pub dltensor_from_py_object_no_sync: DLPackDLTensorFromPyObjectNoSync,
    pub current_work_stream: DLPackCurrentWorkStream,
}
pub type tenport_allocator_t = ::core::option::Option<
    unsafe extern "C" fn(
        prototype: *mut DLTensor,
        out: *mut *mut DLManagedTensorVersioned,
        error_ctx: *mut ::core::ffi::c_void,
        set_error: ::core::option::Option<
            unsafe extern "C" fn(
                error_ctx: *mut ::core::ffi::c_void,
                kind: *const ::core::ffi::c_char,
                message: *const ::core::ffi::c_char,
            ),
        >,
    ) -> ::core::ffi::c_int,
>;
unsafe extern "C" {
    pub fn tenport_last_error() -> *const ::core::ffi::c_char;
    pub fn tenport_last_errno() -> i32;
    pub fn tenport_status_name(status: tenport_status_t) -> *const ::core::ffi::c_char;
    pub fn tenport_set_last_error(
        status: tenport_status_t,
        message: *const ::core::ffi::c_char,
    ) -> tenport_status_t;
    pub fn tenport_version() -> *const ::core::ffi::c_char;
    pub fn tenport_isa() -> *const ::core::ffi::c_char;
    pub fn tenport_library_check_unique() -> tenport_status_t;
    pub fn tenport_threads_count() -> i32;
    pub fn tenport_threads_set_count(count: i32) -> tenport_status_t;
    pub fn tenport_threads_set_executor(
        executor: *const tenport_executor_t,
    ) -> tenport_status_t;
    pub fn tenport_env_push_executor(
        executor: *const tenport_executor_t,
    ) -> tenport_status_t;
    pub fn tenport_env_pop_executor() -> tenport_status_t;
    pub fn tenport_dtype_parse(
        name: *const ::core::ffi::c_char,
        out: *mut tenport_dtype_t,
    ) -> tenport_status_t;
    pub fn tenport_dtype_name(
        dtype: tenport_dtype_t,
        buffer: *mut ::core::ffi::c_char,
        size: usize,
    ) -> tenport_status_t;
    pub fn tenport_desc_complete(desc: *mut tenport_desc_t) -> tenport_status_t;
    pub fn tenport_desc_parse_layout(
        desc: *mut tenport_desc_t,
        tag: *const ::core::ffi::c_char,
    ) -> tenport_status_t;
    pub fn tenport_desc_set_xla_layout(
        desc: *mut tenport_desc_t,
        minor_to_major: *const i64,
        tile_dims: *const i64,
        tile_ranks: *const usize,
        tile_count: usize,
    ) -> tenport_status_t;
    pub fn tenport_desc_print_layout(
        desc: *const tenport_desc_t,
        notation: *const ::core::ffi::c_char,
        buffer: *mut ::core::ffi::c_char,
        size: usize,
    ) -> tenport_status_t;
    pub fn tenport_tensor_create(
        desc: *const tenport_desc_t,
        data: *const ::core::ffi::c_void,
        size: usize,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_create_zeros(
        desc: *const tenport_desc_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_wrap(
        desc: *const tenport_desc_t,
        data: *mut ::core::ffi::c_void,
        size: usize,
        user_data: *mut ::core::ffi::c_void,
        destructor: tenport_destructor_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_retain(
        tensor: *const tenport_tensor_t,
    ) -> *mut tenport_tensor_t;
    pub fn tenport_tensor_release(tensor: *mut tenport_tensor_t);
    pub fn tenport_tensor_describe(
        tensor: *const tenport_tensor_t,
        out: *mut tenport_desc_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_data(
        tensor: *const tenport_tensor_t,
    ) -> *mut ::core::ffi::c_void;
    pub fn tenport_tensor_byte_size(tensor: *const tenport_tensor_t) -> usize;
    pub fn tenport_tensor_dtype(tensor: *const tenport_tensor_t) -> tenport_dtype_t;
    pub fn tenport_tensor_logical_dtype(
        tensor: *const tenport_tensor_t,
    ) -> tenport_dtype_t;
    pub fn tenport_tensor_element_size(tensor: *const tenport_tensor_t) -> usize;
    pub fn tenport_tensor_element_bits(tensor: *const tenport_tensor_t) -> usize;
    pub fn tenport_tensor_element_count(tensor: *const tenport_tensor_t) -> i64;
    pub fn tenport_tensor_rank(tensor: *const tenport_tensor_t) -> i32;
    pub fn tenport_tensor_shape(tensor: *const tenport_tensor_t) -> *const i64;
    pub fn tenport_tensor_strides(tensor: *const tenport_tensor_t) -> *const i64;
    pub fn tenport_tensor_padded_rank(tensor: *const tenport_tensor_t) -> i32;
    pub fn tenport_tensor_padded_shape(tensor: *const tenport_tensor_t) -> *const i64;
    pub fn tenport_tensor_layout(tensor: *const tenport_tensor_t) -> tenport_layout_t;
    pub fn tenport_tensor_device(tensor: *const tenport_tensor_t) -> tenport_device_t;
    pub fn tenport_tensor_stream(
        tensor: *const tenport_tensor_t,
    ) -> *mut ::core::ffi::c_void;
    pub fn tenport_tensor_is_read_only(tensor: *const tenport_tensor_t) -> bool;
    pub fn tenport_tensor_is_contiguous(tensor: *const tenport_tensor_t) -> bool;
    pub fn tenport_tensor_minor_to_major(
        tensor: *const tenport_tensor_t,
        out: *mut i32,
    ) -> bool;
    pub fn tenport_tensor_dim_order(
        tensor: *const tenport_tensor_t,
        out: *mut i32,
    ) -> bool;
    pub fn tenport_tensor_permute(
        tensor: *const tenport_tensor_t,
        order: *const i32,
        rank: i32,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_slice(
        tensor: *const tenport_tensor_t,
        dim: i32,
        start: i64,
        count: i64,
        step: i64,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_reshape(
        tensor: *const tenport_tensor_t,
        shape: *const i64,
        rank: i32,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_broadcast(
        tensor: *const tenport_tensor_t,
        shape: *const i64,
        rank: i32,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_view_lanes(
        tensor: *const tenport_tensor_t,
        lanes: u16,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_view_bytes(
        tensor: *const tenport_tensor_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_view_on_stream(
        tensor: *const tenport_tensor_t,
        stream: *mut ::core::ffi::c_void,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_record_stream(
        tensor: *const tenport_tensor_t,
        stream: *mut ::core::ffi::c_void,
    ) -> tenport_status_t;
    pub fn tenport_tensor_read(
        tensor: *const tenport_tensor_t,
        dtype: tenport_dtype_t,
        buffer: *mut ::core::ffi::c_void,
        size: usize,
    ) -> tenport_status_t;
    pub fn tenport_desc_convert(
        desc: *const tenport_desc_t,
        options: *const tenport_convert_options_t,
        out: *mut tenport_desc_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_convert(
        tensor: *const tenport_tensor_t,
        options: *const tenport_convert_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_convert_into(
        tensor: *const tenport_tensor_t,
        options: *const tenport_convert_options_t,
        buffer: *mut ::core::ffi::c_void,
        size: usize,
    ) -> tenport_status_t;
    pub fn tenport_tensor_copy_to(
        tensor: *const tenport_tensor_t,
        options: *const tenport_convert_options_t,
        destination: *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_is_lazy(tensor: *const tenport_tensor_t) -> bool;
    pub fn tenport_tensor_scale(
        tensor: *const tenport_tensor_t,
        scale: *const tenport_tensor_t,
        options: *const tenport_scale_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_quantize(
        tensor: *const tenport_tensor_t,
        dtype: tenport_dtype_t,
        dim: i32,
        options: *const tenport_quantize_options_t,
        out_codes: *mut *mut tenport_tensor_t,
        out_scale: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_concat(
        tensors: *const *mut tenport_tensor_t,
        count: usize,
        dim: i32,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_stack(
        tensors: *const *mut tenport_tensor_t,
        count: usize,
        dim: i32,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_convert_lazy(
        tensor: *const tenport_tensor_t,
        options: *const tenport_convert_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_round_as_ttnn(
        tensor: *const tenport_tensor_t,
        dtype: tenport_dtype_t,
        options: *const tenport_ttnn_rounding_options_t,
        out: *mut *mut tenport_tensor_t,
        out_pad_value: *mut f64,
    ) -> tenport_status_t;
    pub fn tenport_tensor_fold_batch_norm(
        weight: *const tenport_tensor_t,
        bias: *const tenport_tensor_t,
        norm: *const tenport_batch_norm_t,
        epsilon: f64,
        out_weight: *mut *mut tenport_tensor_t,
        out_bias: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_fold_weight_norm(
        direction: *const tenport_tensor_t,
        magnitude: *const tenport_tensor_t,
        dim: i32,
        dtype: tenport_dtype_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_dlpack_import(
        managed: *mut DLManagedTensorVersioned,
        options: *const tenport_import_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_dlpack_import_legacy(
        managed: *mut DLManagedTensor,
        options: *const tenport_import_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_dlpack_export(
        tensor: *const tenport_tensor_t,
        copy: tenport_copy_policy_t,
        out: *mut *mut DLManagedTensorVersioned,
    ) -> tenport_status_t;
    pub fn tenport_dlpack_export_legacy(
        tensor: *const tenport_tensor_t,
        copy: tenport_copy_policy_t,
        out: *mut *mut DLManagedTensor,
    ) -> tenport_status_t;
    pub fn tenport_env_stream(device: tenport_device_t) -> *mut ::core::ffi::c_void;
    pub fn tenport_env_set_stream(
        device: tenport_device_t,
        stream: *mut ::core::ffi::c_void,
    ) -> *mut ::core::ffi::c_void;
    pub fn tenport_mesh_create(
        shape: *const i64,
        rank: i32,
        device_ids: *const i32,
        out: *mut *mut tenport_mesh_t,
    ) -> tenport_status_t;
    pub fn tenport_mesh_retain(mesh: *const tenport_mesh_t) -> *mut tenport_mesh_t;
    pub fn tenport_mesh_release(mesh: *mut tenport_mesh_t);
    pub fn tenport_mesh_rank(mesh: *const tenport_mesh_t) -> i32;
    pub fn tenport_mesh_shape(mesh: *const tenport_mesh_t) -> *const i64;
    pub fn tenport_mesh_device_count(mesh: *const tenport_mesh_t) -> usize;
    pub fn tenport_mesh_device_ids(mesh: *const tenport_mesh_t) -> *const i32;
    pub fn tenport_mesh_index(
        mesh: *const tenport_mesh_t,
        coordinate: *const i64,
        rank: i32,
        out: *mut usize,
    ) -> tenport_status_t;
    pub fn tenport_mesh_place_as_ttnn(
        mesh: *const tenport_mesh_t,
        shape: *const i64,
        rank: i32,
        out: *mut *mut tenport_mesh_t,
    ) -> tenport_status_t;
    pub fn tenport_mesh_tensor_create(
        mesh: *const tenport_mesh_t,
        placements: *const tenport_placement_t,
        shards: *const *mut tenport_tensor_t,
        shard_count: usize,
        global_shape: *const i64,
        global_rank: i32,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_distribute(
        tensor: *const tenport_tensor_t,
        mesh: *const tenport_mesh_t,
        placements: *const tenport_placement_t,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_mesh_tensor_redistribute(
        tensor: *const tenport_mesh_tensor_t,
        mesh: *const tenport_mesh_t,
        placements: *const tenport_placement_t,
        device_ids: *const i32,
        device_count: usize,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_mesh_tensor_retain(
        tensor: *const tenport_mesh_tensor_t,
    ) -> *mut tenport_mesh_tensor_t;
    pub fn tenport_mesh_tensor_release(tensor: *mut tenport_mesh_tensor_t);
    pub fn tenport_mesh_tensor_mesh(
        tensor: *const tenport_mesh_tensor_t,
    ) -> *const tenport_mesh_t;
    pub fn tenport_mesh_tensor_dtype(
        tensor: *const tenport_mesh_tensor_t,
    ) -> tenport_dtype_t;
    pub fn tenport_mesh_tensor_placement(
        tensor: *const tenport_mesh_tensor_t,
        axis: i32,
    ) -> tenport_placement_t;
    pub fn tenport_mesh_tensor_shard(
        tensor: *const tenport_mesh_tensor_t,
        index: usize,
    ) -> *const tenport_tensor_t;
    pub fn tenport_mesh_tensor_describe(
        tensor: *const tenport_mesh_tensor_t,
        out: *mut tenport_desc_t,
    ) -> tenport_status_t;
    pub fn tenport_mesh_tensor_convert(
        tensor: *const tenport_mesh_tensor_t,
        options: *const tenport_convert_options_t,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_mesh_tensor_gather(
        tensor: *const tenport_mesh_tensor_t,
        options: *const tenport_convert_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_mesh_tensor_gather_into(
        tensor: *const tenport_mesh_tensor_t,
        options: *const tenport_convert_options_t,
        buffer: *mut ::core::ffi::c_void,
        size: usize,
    ) -> tenport_status_t;
    pub fn tenport_mesh_tensor_convert_lazy(
        tensor: *const tenport_mesh_tensor_t,
        options: *const tenport_convert_options_t,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_event_create(out: *mut *mut tenport_event_t) -> tenport_status_t;
    pub fn tenport_event_retain(event: *const tenport_event_t) -> *mut tenport_event_t;
    pub fn tenport_event_release(event: *mut tenport_event_t);
    pub fn tenport_event_complete(
        event: *mut tenport_event_t,
        status: tenport_status_t,
        message: *const ::core::ffi::c_char,
    ) -> tenport_status_t;
    pub fn tenport_event_is_complete(event: *const tenport_event_t) -> bool;
    pub fn tenport_event_wait(
        event: *const tenport_event_t,
        timeout_ns: i64,
    ) -> tenport_status_t;
    pub fn tenport_event_add_callback(
        event: *const tenport_event_t,
        callback: tenport_event_callback_t,
        user_data: *mut ::core::ffi::c_void,
        destructor: tenport_destructor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_ready(
        tensor: *const tenport_tensor_t,
    ) -> *const tenport_event_t;
    pub fn tenport_context_create_host(
        options: *const tenport_host_options_t,
        out: *mut *mut tenport_context_t,
    ) -> tenport_status_t;
    pub fn tenport_context_create_cuda(
        options: *const tenport_cuda_options_t,
        out: *mut *mut tenport_context_t,
    ) -> tenport_status_t;
    pub fn tenport_context_retain(
        context: *const tenport_context_t,
    ) -> *mut tenport_context_t;
    pub fn tenport_context_release(context: *mut tenport_context_t);
    pub fn tenport_context_device_count(context: *const tenport_context_t) -> usize;
    pub fn tenport_context_device(
        context: *const tenport_context_t,
        index: usize,
    ) -> tenport_device_t;
    pub fn tenport_context_device_name(
        context: *const tenport_context_t,
        index: usize,
    ) -> *const ::core::ffi::c_char;
    pub fn tenport_context_set_layout_policy(
        context: *mut tenport_context_t,
        policy: tenport_layout_policy_t,
        user_data: *mut ::core::ffi::c_void,
        destructor: tenport_destructor_t,
    ) -> tenport_status_t;
    pub fn tenport_context_set_named_layout_policy(
        context: *mut tenport_context_t,
        policy: tenport_named_layout_policy_t,
        user_data: *mut ::core::ffi::c_void,
        destructor: tenport_destructor_t,
    ) -> tenport_status_t;
    pub fn tenport_context_wrap_buffer(
        context: *const tenport_context_t,
        desc: *const tenport_desc_t,
        logical_dtype: tenport_dtype_t,
        buffer: *mut ::core::ffi::c_void,
        ready: *const tenport_event_t,
        user_data: *mut ::core::ffi::c_void,
        destructor: tenport_destructor_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_context(
        tensor: *const tenport_tensor_t,
    ) -> *const tenport_context_t;
    pub fn tenport_tensor_buffer(
        tensor: *const tenport_tensor_t,
    ) -> *mut ::core::ffi::c_void;
    pub fn tenport_tensor_wait_buffer(
        tensor: *const tenport_tensor_t,
        timeout_ns: i64,
        out: *mut *mut ::core::ffi::c_void,
    ) -> tenport_status_t;
    pub fn tenport_context_upload(
        context: *const tenport_context_t,
        tensor: *const tenport_tensor_t,
        device_id: i32,
        options: *const tenport_transfer_options_t,
        out: *mut *mut tenport_tensor_t,
        out_host_done: *mut *mut tenport_event_t,
    ) -> tenport_status_t;
    pub fn tenport_context_copy(
        context: *const tenport_context_t,
        tensor: *const tenport_tensor_t,
        device_id: i32,
        options: *const tenport_transfer_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_download(
        tensor: *const tenport_tensor_t,
        format: *const tenport_convert_options_t,
        options: *const tenport_transfer_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_download_into(
        tensor: *const tenport_tensor_t,
        format: *const tenport_convert_options_t,
        options: *const tenport_transfer_options_t,
        buffer: *mut ::core::ffi::c_void,
        size: usize,
        out: *mut *mut tenport_event_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_transfer_to(
        tensor: *const tenport_tensor_t,
        options: *const tenport_transfer_options_t,
        destination: *mut tenport_tensor_t,
        out: *mut *mut tenport_event_t,
    ) -> tenport_status_t;
    pub fn tenport_context_upload_mesh(
        context: *const tenport_context_t,
        tensor: *const tenport_mesh_tensor_t,
        options: *const tenport_transfer_options_t,
        out: *mut *mut tenport_mesh_tensor_t,
        out_ready: *mut *mut tenport_event_t,
    ) -> tenport_status_t;
    pub fn tenport_mesh_tensor_download(
        tensor: *const tenport_mesh_tensor_t,
        format: *const tenport_convert_options_t,
        options: *const tenport_transfer_options_t,
        out: *mut *mut tenport_mesh_tensor_t,
        out_ready: *mut *mut tenport_event_t,
    ) -> tenport_status_t;
    pub fn tenport_context_create(
        backend: *const tenport_backend_t,
        user_data: *mut ::core::ffi::c_void,
        destructor: tenport_destructor_t,
        out: *mut *mut tenport_context_t,
    ) -> tenport_status_t;
    pub fn tenport_context_create_pjrt(
        path: *const ::core::ffi::c_char,
        options: *const tenport_pjrt_option_t,
        option_count: usize,
        out: *mut *mut tenport_context_t,
    ) -> tenport_status_t;
    pub fn tenport_context_wrap_pjrt(
        api: *const ::core::ffi::c_void,
        client: *mut ::core::ffi::c_void,
        user_data: *mut ::core::ffi::c_void,
        destructor: tenport_destructor_t,
        out: *mut *mut tenport_context_t,
    ) -> tenport_status_t;
    pub fn tenport_context_set_pjrt_dtypes(
        context: *mut tenport_context_t,
        dtypes: *const tenport_dtype_t,
        count: usize,
    ) -> tenport_status_t;
    pub fn tenport_context_pjrt_api(
        context: *const tenport_context_t,
    ) -> *const ::core::ffi::c_void;
    pub fn tenport_context_pjrt_client(
        context: *const tenport_context_t,
    ) -> *mut ::core::ffi::c_void;
    pub fn tenport_context_pjrt_view(
        context: *const tenport_context_t,
        tensor: *const tenport_tensor_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_conv_pick_target_groups(
        weight: *const tenport_desc_t,
        groups: i64,
        options: *const tenport_conv_options_t,
        out: *mut i64,
    ) -> tenport_status_t;
    pub fn tenport_conv_describe_weights(
        weight: *const tenport_desc_t,
        groups: i64,
        options: *const tenport_conv_options_t,
        out: *mut tenport_desc_t,
    ) -> tenport_status_t;
    pub fn tenport_conv_prepare_weights(
        weight: *const tenport_tensor_t,
        groups: i64,
        options: *const tenport_conv_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_conv_prepare_weights_into(
        weight: *const tenport_tensor_t,
        groups: i64,
        options: *const tenport_conv_options_t,
        buffer: *mut ::core::ffi::c_void,
        size: usize,
    ) -> tenport_status_t;
    pub fn tenport_conv_prepare_mesh_weights(
        weight: *const tenport_mesh_tensor_t,
        groups: i64,
        options: *const tenport_conv_options_t,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_conv_describe_bias(
        bias: *const tenport_desc_t,
        options: *const tenport_conv_options_t,
        out: *mut tenport_desc_t,
    ) -> tenport_status_t;
    pub fn tenport_conv_prepare_bias(
        bias: *const tenport_tensor_t,
        options: *const tenport_conv_options_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_conv_prepare_bias_into(
        bias: *const tenport_tensor_t,
        options: *const tenport_conv_options_t,
        buffer: *mut ::core::ffi::c_void,
        size: usize,
    ) -> tenport_status_t;
    pub fn tenport_conv_prepare_mesh_bias(
        bias: *const tenport_mesh_tensor_t,
        options: *const tenport_conv_options_t,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_conv_plan_weights(
        layer: *const tenport_conv_layer_t,
        config: *const tenport_conv_config_t,
        chip: *const tenport_chip_t,
        out: *mut tenport_conv_options_t,
        out_shape: *mut i64,
    ) -> tenport_status_t;
    pub fn tenport_conv_plan_bias(
        layer: *const tenport_conv_layer_t,
        config: *const tenport_conv_config_t,
        chip: *const tenport_chip_t,
        out: *mut tenport_conv_options_t,
        out_shape: *mut i64,
    ) -> tenport_status_t;
    pub fn tenport_program_compile_convert(
        source: *const tenport_desc_t,
        options: *const tenport_convert_options_t,
        out: *mut *mut tenport_program_t,
    ) -> tenport_status_t;
    pub fn tenport_program_compile_conv_weights(
        weight: *const tenport_desc_t,
        groups: i64,
        options: *const tenport_conv_options_t,
        out: *mut *mut tenport_program_t,
    ) -> tenport_status_t;
    pub fn tenport_program_describe(
        program: *const tenport_program_t,
        out: *mut tenport_desc_t,
    ) -> tenport_status_t;
    pub fn tenport_program_explain(
        program: *const tenport_program_t,
    ) -> *const ::core::ffi::c_char;
    pub fn tenport_program_run(
        program: *const tenport_program_t,
        source: *const ::core::ffi::c_void,
        source_size: usize,
        buffer: *mut ::core::ffi::c_void,
        size: usize,
    ) -> tenport_status_t;
    pub fn tenport_program_run_tensor(
        program: *const tenport_program_t,
        source: *const tenport_tensor_t,
        buffer: *mut ::core::ffi::c_void,
        size: usize,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_program_retain(
        program: *const tenport_program_t,
    ) -> *mut tenport_program_t;
    pub fn tenport_program_release(program: *mut tenport_program_t);
    pub fn tenport_tensor_compare(
        actual: *const tenport_tensor_t,
        expected: *const tenport_tensor_t,
        options: *const tenport_compare_options_t,
        out: *mut tenport_comparison_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_assert_close(
        actual: *const tenport_tensor_t,
        expected: *const tenport_tensor_t,
        options: *const tenport_close_options_t,
    ) -> tenport_status_t;
    pub fn tenport_mesh_tensor_expected_shards(
        actual: *const tenport_mesh_tensor_t,
        expected: *const tenport_tensor_t,
        expected_mesh: *const tenport_mesh_tensor_t,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_tensor_statistics(
        tensor: *const tenport_tensor_t,
        out: *mut tenport_statistics_t,
    ) -> tenport_status_t;
    pub fn tenport_checkpoint_open(
        path: *const ::core::ffi::c_char,
        out: *mut *mut tenport_checkpoint_t,
    ) -> tenport_status_t;
    pub fn tenport_checkpoint_open_with(
        path: *const ::core::ffi::c_char,
        options: *const tenport_checkpoint_options_t,
        out: *mut *mut tenport_checkpoint_t,
    ) -> tenport_status_t;
    pub fn tenport_checkpoint_config(
        checkpoint: *const tenport_checkpoint_t,
    ) -> *const ::core::ffi::c_char;
    pub fn tenport_checkpoint_retain(
        checkpoint: *const tenport_checkpoint_t,
    ) -> *mut tenport_checkpoint_t;
    pub fn tenport_checkpoint_release(checkpoint: *mut tenport_checkpoint_t);
    pub fn tenport_checkpoint_entry_count(
        checkpoint: *const tenport_checkpoint_t,
    ) -> usize;
    pub fn tenport_checkpoint_entry(
        checkpoint: *const tenport_checkpoint_t,
        index: usize,
    ) -> tenport_checkpoint_entry_t;
    pub fn tenport_checkpoint_get(
        checkpoint: *const tenport_checkpoint_t,
        name: *const ::core::ffi::c_char,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_checkpoint_get_mesh(
        checkpoint: *const tenport_checkpoint_t,
        name: *const ::core::ffi::c_char,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_checkpoint_metadata_count(
        checkpoint: *const tenport_checkpoint_t,
    ) -> usize;
    pub fn tenport_checkpoint_metadata(
        checkpoint: *const tenport_checkpoint_t,
        index: usize,
    ) -> tenport_checkpoint_metadata_t;
    pub fn tenport_checkpoint_save(
        path: *const ::core::ffi::c_char,
        entries: *const tenport_checkpoint_entry_t,
        entry_count: usize,
        metadata: *const tenport_checkpoint_metadata_t,
        metadata_count: usize,
    ) -> tenport_status_t;
    pub fn tenport_tensorbin_open(
        path: *const ::core::ffi::c_char,
        out: *mut tenport_tensorbin_t,
    ) -> tenport_status_t;
    pub fn tenport_tensorbin_save(
        path: *const ::core::ffi::c_char,
        contents: *const tenport_tensorbin_t,
    ) -> tenport_status_t;
    pub fn tenport_tensorbin_make_header(
        contents: *const tenport_tensorbin_t,
        shard: *const tenport_desc_t,
        out: *mut *mut tenport_tensor_t,
        out_file_size: *mut usize,
    ) -> tenport_status_t;
    pub fn tenport_op_point(op: *const tenport_op_t) -> tenport_hook_point_t;
    pub fn tenport_op_info(op: *const tenport_op_t) -> *const tenport_op_info_t;
    pub fn tenport_op_fetch(
        op: *mut tenport_op_t,
        operand: *const tenport_operand_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_op_fetch_mesh(
        op: *mut tenport_op_t,
        operand: *const tenport_operand_t,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_op_snapshot(
        op: *mut tenport_op_t,
        operand: *const tenport_operand_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_op_snapshot_mesh(
        op: *mut tenport_op_t,
        operand: *const tenport_operand_t,
        out: *mut *mut tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_op_borrow(
        op: *mut tenport_op_t,
        operand: *const tenport_operand_t,
        index: usize,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_op_replace(
        op: *mut tenport_op_t,
        operand: *const tenport_operand_t,
        tensor: *const tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_op_replace_mesh(
        op: *mut tenport_op_t,
        operand: *const tenport_operand_t,
        tensor: *const tenport_mesh_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_hooks_create(out: *mut *mut tenport_hooks_t) -> tenport_status_t;
    pub fn tenport_hooks_global() -> *mut tenport_hooks_t;
    pub fn tenport_hooks_retain(hooks: *const tenport_hooks_t) -> *mut tenport_hooks_t;
    pub fn tenport_hooks_release(hooks: *mut tenport_hooks_t);
    pub fn tenport_hooks_subscribe(
        hooks: *mut tenport_hooks_t,
        points: tenport_hook_point_t,
        callback: tenport_op_callback_t,
        user_data: *mut ::core::ffi::c_void,
        destructor: tenport_destructor_t,
        out_id: *mut u64,
    ) -> tenport_status_t;
    pub fn tenport_hooks_unsubscribe(
        hooks: *mut tenport_hooks_t,
        id: u64,
    ) -> tenport_status_t;
    pub fn tenport_hooks_is_listening(
        hooks: *const tenport_hooks_t,
        points: tenport_hook_point_t,
    ) -> bool;
    pub fn tenport_hooks_announce(
        hooks: *mut tenport_hooks_t,
        point: tenport_hook_point_t,
        info: *const tenport_op_info_t,
        provider: *const tenport_operand_provider_t,
    ) -> tenport_status_t;
    pub fn tenport_hooks_subscribe_dump(
        hooks: *mut tenport_hooks_t,
        folder: *const ::core::ffi::c_char,
        filter: *const ::core::ffi::c_char,
        out_id: *mut u64,
    ) -> tenport_status_t;
    pub fn tenport_hooks_subscribe_dump_with(
        hooks: *mut tenport_hooks_t,
        folder: *const ::core::ffi::c_char,
        options: *const tenport_dump_options_t,
        out_id: *mut u64,
    ) -> tenport_status_t;
    pub fn tenport_hooks_replay(
        hooks: *mut tenport_hooks_t,
        path: *const ::core::ffi::c_char,
    ) -> tenport_status_t;
    pub fn tenport_diff_create(
        golden: *const ::core::ffi::c_char,
        actual: *const ::core::ffi::c_char,
        options: *const tenport_diff_options_t,
        out: *mut *mut tenport_diff_t,
    ) -> tenport_status_t;
    pub fn tenport_hooks_subscribe_diff(
        hooks: *mut tenport_hooks_t,
        golden: *const ::core::ffi::c_char,
        options: *const tenport_diff_options_t,
        out: *mut *mut tenport_diff_t,
        out_id: *mut u64,
    ) -> tenport_status_t;
    pub fn tenport_diff_retain(diff: *const tenport_diff_t) -> *mut tenport_diff_t;
    pub fn tenport_diff_release(diff: *mut tenport_diff_t);
    pub fn tenport_diff_check(diff: *const tenport_diff_t) -> tenport_status_t;
    pub fn tenport_diff_op_count(
        diff: *const tenport_diff_t,
        list: tenport_diff_list_t,
    ) -> usize;
    pub fn tenport_diff_op(
        diff: *const tenport_diff_t,
        list: tenport_diff_list_t,
        index: usize,
        out: *mut tenport_diff_op_t,
    ) -> tenport_status_t;
    pub fn tenport_diff_report(
        diff: *const tenport_diff_t,
        format: tenport_report_format_t,
        out: *mut *const ::core::ffi::c_char,
    ) -> tenport_status_t;
    pub fn tenport_dlpack_borrow(
        dl_tensor: *const DLTensor,
        flags: u64,
        user_data: *mut ::core::ffi::c_void,
        destructor: tenport_destructor_t,
        out: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t;
    pub fn tenport_dlpack_fill(
        tensor: *const tenport_tensor_t,
        out: *mut DLTensor,
        out_flags: *mut u64,
    ) -> tenport_status_t;
    pub fn tenport_env_allocator() -> tenport_allocator_t;
    pub fn tenport_env_set_allocator(
        allocator: tenport_allocator_t,
    ) -> tenport_allocator_t;
}
