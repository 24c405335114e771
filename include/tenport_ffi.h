/* Tenport's ABI for cffi, bindgen and other generators of bindings. C and C++ include tenport.h, the reference.
 * SPDX-License-Identifier: Apache-2.0
 * Generated from tenport.h and tenport_dlpack.h by `make header`.
 *
 * It needs no preprocessor, and its constants have their types. No generator carries over a constant struct, so
 * tenport_dtype_t is here the integer with the same bytes, code | bits << 8 | lanes << 16, which is passed alike.
 */

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef signed short int16_t;
typedef unsigned short uint16_t;
typedef signed int int32_t;
typedef unsigned int uint32_t;
typedef signed long int64_t;
typedef unsigned long uint64_t;
typedef unsigned long size_t;

typedef uint32_t tenport_dtype_t;
typedef int32_t DLDeviceType;
typedef int32_t DLDataTypeCode;
typedef struct tenport_tensor_t tenport_tensor_t;
typedef struct tenport_mesh_t tenport_mesh_t;
typedef struct tenport_mesh_tensor_t tenport_mesh_tensor_t;
typedef struct tenport_event_t tenport_event_t;
typedef struct tenport_context_t tenport_context_t;
typedef struct tenport_program_t tenport_program_t;
typedef struct tenport_checkpoint_t tenport_checkpoint_t;
typedef struct tenport_op_t tenport_op_t;
typedef struct tenport_hooks_t tenport_hooks_t;
typedef struct tenport_diff_t tenport_diff_t;
typedef struct tenport_executor_t tenport_executor_t;
typedef struct tenport_device_t tenport_device_t;
typedef struct tenport_block_t tenport_block_t;
typedef struct tenport_desc_t tenport_desc_t;
typedef struct tenport_convert_options_t tenport_convert_options_t;
typedef struct tenport_scale_options_t tenport_scale_options_t;
typedef struct tenport_quantize_options_t tenport_quantize_options_t;
typedef struct tenport_ttnn_rounding_options_t tenport_ttnn_rounding_options_t;
typedef struct tenport_batch_norm_t tenport_batch_norm_t;
typedef struct tenport_import_options_t tenport_import_options_t;
typedef struct tenport_placement_t tenport_placement_t;
typedef struct tenport_host_options_t tenport_host_options_t;
typedef struct tenport_cuda_options_t tenport_cuda_options_t;
typedef struct tenport_transfer_options_t tenport_transfer_options_t;
typedef struct tenport_transfer_t tenport_transfer_t;
typedef struct tenport_backend_t tenport_backend_t;
typedef struct tenport_pjrt_option_t tenport_pjrt_option_t;
typedef struct tenport_side_field_t tenport_side_field_t;
typedef struct tenport_packing_t tenport_packing_t;
typedef struct tenport_conv_options_t tenport_conv_options_t;
typedef struct tenport_conv_layer_t tenport_conv_layer_t;
typedef struct tenport_conv_config_t tenport_conv_config_t;
typedef struct tenport_chip_t tenport_chip_t;
typedef struct tenport_compare_options_t tenport_compare_options_t;
typedef struct tenport_comparison_t tenport_comparison_t;
typedef struct tenport_close_options_t tenport_close_options_t;
typedef struct tenport_statistics_t tenport_statistics_t;
typedef struct tenport_checkpoint_options_t tenport_checkpoint_options_t;
typedef struct tenport_checkpoint_entry_t tenport_checkpoint_entry_t;
typedef struct tenport_checkpoint_metadata_t tenport_checkpoint_metadata_t;
typedef struct tenport_core_range_t tenport_core_range_t;
typedef struct tenport_tensorbin_t tenport_tensorbin_t;
typedef struct tenport_attribute_t tenport_attribute_t;
typedef struct tenport_operand_details_t tenport_operand_details_t;
typedef struct tenport_operand_t tenport_operand_t;
typedef struct tenport_op_info_t tenport_op_info_t;
typedef struct tenport_operand_provider_t tenport_operand_provider_t;
typedef struct tenport_dump_options_t tenport_dump_options_t;
typedef struct tenport_diff_pair_t tenport_diff_pair_t;
typedef struct tenport_diff_options_t tenport_diff_options_t;
typedef struct tenport_diff_op_t tenport_diff_op_t;
typedef struct DLPackVersion DLPackVersion;
typedef struct DLDevice DLDevice;
typedef struct DLDataType DLDataType;
typedef struct DLTensor DLTensor;
typedef struct DLManagedTensor DLManagedTensor;
typedef struct DLManagedTensorVersioned DLManagedTensorVersioned;
typedef struct DLPackExchangeAPIHeader DLPackExchangeAPIHeader;
typedef struct DLPackExchangeAPI DLPackExchangeAPI;
typedef int32_t tenport_status_t;
typedef void (*tenport_destructor_t)(void *user_data);
typedef void (*tenport_task_t)(void *context, size_t index);
typedef int32_t tenport_layout_t;
typedef int32_t tenport_copy_policy_t;
typedef tenport_status_t (*tenport_function_t)(void *user_data, tenport_tensor_t const *const *inputs, size_t input_count, tenport_tensor_t **outputs, size_t output_count);
typedef int32_t tenport_placement_kind_t;
typedef void (*tenport_event_callback_t)(void *user_data, tenport_status_t status, char const *message);
typedef tenport_status_t (*tenport_layout_policy_t)(void *user_data, tenport_desc_t const *logical, tenport_convert_options_t *stored);
typedef tenport_status_t (*tenport_named_layout_policy_t)(void *user_data, char const *name, tenport_desc_t const *logical, tenport_convert_options_t *stored);
typedef int32_t tenport_pjrt_option_kind_t;
typedef int32_t tenport_field_place_t;
typedef uint32_t tenport_compensation_t;
typedef int32_t tenport_weight_layout_t;
typedef int32_t tenport_weight_order_t;
typedef int32_t tenport_memory_layout_t;
typedef int32_t tenport_folding_t;
typedef int32_t tenport_slice_type_t;
typedef int32_t tenport_chip_arch_t;
typedef int32_t tenport_buffer_type_t;
typedef int32_t tenport_shard_strategy_t;
typedef int32_t tenport_attribute_kind_t;
typedef int32_t tenport_direction_t;
typedef tenport_status_t (*tenport_operand_fetch_t)(void *user_data, tenport_operand_t const *operand, tenport_tensor_t **shards, size_t shard_count);
typedef tenport_status_t (*tenport_operand_store_t)(void *user_data, tenport_operand_t const *operand, tenport_tensor_t const *const *shards, size_t shard_count);
typedef uint32_t tenport_hook_point_t;
typedef tenport_status_t (*tenport_op_callback_t)(void *user_data, tenport_op_t *op);
typedef int64_t tenport_dump_mode_t;
typedef tenport_status_t (*tenport_diff_reference_t)(void *user_data, tenport_op_info_t const *op, tenport_tensor_t const *const *inputs, tenport_tensor_t **outputs);
typedef int32_t tenport_diff_list_t;
typedef int32_t tenport_verdict_t;
typedef int32_t tenport_report_format_t;
typedef int (*DLPackManagedTensorAllocator)(DLTensor *prototype, DLManagedTensorVersioned **out, void *error_ctx, void (*set_error)(void *error_ctx, char const *kind, char const *message));
typedef int (*DLPackManagedTensorFromPyObjectNoSync)(void *py_object, DLManagedTensorVersioned **out);
typedef int (*DLPackManagedTensorToPyObjectNoSync)(DLManagedTensorVersioned *tensor, void **out_py_object);
typedef int (*DLPackDLTensorFromPyObjectNoSync)(void *py_object, DLTensor *out);
typedef int (*DLPackCurrentWorkStream)(DLDeviceType device_type, int32_t device_id, void **out_stream);
typedef int (*tenport_allocator_t)(DLTensor *prototype, DLManagedTensorVersioned **out, void *error_ctx, void (*set_error)(void *error_ctx, char const *kind, char const *message));

static const int32_t TENPORT_VERSION_MAJOR = 1;
static const int32_t TENPORT_VERSION_MINOR = 2;
static const int32_t TENPORT_VERSION_PATCH = 0;
static const int32_t TENPORT_OK = 0;
static const int32_t TENPORT_INVALID_ARGUMENT = 1;
static const int32_t TENPORT_UNSUPPORTED = 2;
static const int32_t TENPORT_OUT_OF_RANGE = 3;
static const int32_t TENPORT_OUT_OF_MEMORY = 4;
static const int32_t TENPORT_BUFFER_TOO_SMALL = 5;
static const int32_t TENPORT_READ_ONLY = 6;
static const int32_t TENPORT_COPY_REQUIRED = 7;
static const int32_t TENPORT_NOT_FOUND = 8;
static const int32_t TENPORT_IO_ERROR = 9;
static const int32_t TENPORT_BAD_FILE = 10;
static const int32_t TENPORT_UNAVAILABLE = 11;
static const int32_t TENPORT_WOULD_BLOCK = 12;
static const int32_t TENPORT_TIMED_OUT = 13;
static const int32_t TENPORT_DEVICE_ERROR = 14;
static const int32_t TENPORT_ABORTED = 15;
static const int32_t TENPORT_INTERNAL_ERROR = 16;
static const int32_t TENPORT_MISMATCH = 17;
static const uint8_t TENPORT_CODE_INT = 0;
static const uint8_t TENPORT_CODE_UINT = 1;
static const uint8_t TENPORT_CODE_FLOAT = 2;
static const uint8_t TENPORT_CODE_HANDLE = 3;
static const uint8_t TENPORT_CODE_BFLOAT = 4;
static const uint8_t TENPORT_CODE_COMPLEX = 5;
static const uint8_t TENPORT_CODE_BOOL = 6;
static const uint8_t TENPORT_CODE_FLOAT8_E3M4 = 7;
static const uint8_t TENPORT_CODE_FLOAT8_E4M3 = 8;
static const uint8_t TENPORT_CODE_FLOAT8_E4M3B11FNUZ = 9;
static const uint8_t TENPORT_CODE_FLOAT8_E4M3FN = 10;
static const uint8_t TENPORT_CODE_FLOAT8_E4M3FNUZ = 11;
static const uint8_t TENPORT_CODE_FLOAT8_E5M2 = 12;
static const uint8_t TENPORT_CODE_FLOAT8_E5M2FNUZ = 13;
static const uint8_t TENPORT_CODE_FLOAT8_E8M0FNU = 14;
static const uint8_t TENPORT_CODE_FLOAT6_E2M3FN = 15;
static const uint8_t TENPORT_CODE_FLOAT6_E3M2FN = 16;
static const uint8_t TENPORT_CODE_FLOAT4_E2M1FN = 17;
static const uint8_t TENPORT_CODE_BCOMPLEX = 18;
static const uint8_t TENPORT_CODE_BLOCK_FLOAT = 128;
static const uint8_t TENPORT_CODE_GGML = 160;
static const size_t TENPORT_DTYPE_NAME_SIZE = 32;
static const size_t TENPORT_MAX_RANK = 64;
static const size_t TENPORT_MAX_BLOCKS = 12;
static const int64_t TENPORT_NO_STRIDE = -9223372036854775807;
static const int32_t TENPORT_DEVICE_CPU = 1;
static const int32_t TENPORT_LAYOUT_DEFAULT = 0;
static const int32_t TENPORT_LAYOUT_ROW_MAJOR = 1;
static const int32_t TENPORT_LAYOUT_STRIDED = 2;
static const int32_t TENPORT_LAYOUT_TILE = 3;
static const int32_t TENPORT_LAYOUT_BLOCKED = 4;
static const size_t TENPORT_MAX_TAG_SIZE = 96;
static const int32_t TENPORT_COPY_IF_NEEDED = 0;
static const int32_t TENPORT_COPY_NEVER = 1;
static const int32_t TENPORT_COPY_ALWAYS = 2;
static const size_t TENPORT_MAX_MESH_DEVICES = 65536;
static const int32_t TENPORT_PLACEMENT_PER_DEVICE = 0;
static const int32_t TENPORT_PLACEMENT_REPLICATE = 1;
static const int32_t TENPORT_PLACEMENT_SHARD = 2;
static const int32_t TENPORT_PLACEMENT_ORDERED_SHARD = 256;
static const int64_t TENPORT_WAIT_FOREVER = -1;
static const int32_t TENPORT_PJRT_OPTION_INT64 = 0;
static const int32_t TENPORT_PJRT_OPTION_BOOL = 1;
static const int32_t TENPORT_PJRT_OPTION_FLOAT = 2;
static const int32_t TENPORT_PJRT_OPTION_STRING = 3;
static const int32_t TENPORT_PJRT_OPTION_INT64_LIST = 4;
static const int32_t TENPORT_FIELD_HEAD = 0;
static const int32_t TENPORT_FIELD_TAIL = 1;
static const int32_t TENPORT_FIELD_END = 2;
static const int32_t TENPORT_COMPENSATION_S8S8 = 1;
static const int32_t TENPORT_COMPENSATION_ZERO_POINT = 2;
static const int32_t TENPORT_WEIGHT_MATRIX = 0;
static const int32_t TENPORT_WEIGHT_DENSE = 1;
static const int32_t TENPORT_WEIGHT_ROW_PADDED = 2;
static const int32_t TENPORT_WEIGHT_BLOCK_SHARDED = 3;
static const int32_t TENPORT_WEIGHT_DEPTHWISE_BROADCAST = 4;
static const int32_t TENPORT_WEIGHT_CONV3D = 6;
static const int32_t TENPORT_WEIGHT_BLOCKED = 7;
static const int32_t TENPORT_WEIGHT_XNNPACK = 8;
static const int32_t TENPORT_WEIGHT_XNNPACK_DEPTHWISE = 9;
static const int32_t TENPORT_ORDER_OIHW = 0;
static const int32_t TENPORT_ORDER_HWIO = 1;
static const int32_t TENPORT_ORDER_OHWI = 2;
static const int32_t TENPORT_MEMORY_LAYOUT_INTERLEAVED = 0;
static const int32_t TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED = 2;
static const int32_t TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED = 3;
static const int32_t TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED = 4;
static const int32_t TENPORT_MEMORY_LAYOUT_ND_SHARDED = 5;
static const int32_t TENPORT_FOLDING_AUTO = 0;
static const int32_t TENPORT_FOLDING_ON = 1;
static const int32_t TENPORT_FOLDING_OFF = 2;
static const int32_t TENPORT_SLICE_NONE = 0;
static const int32_t TENPORT_SLICE_L1_FULL = 1;
static const int32_t TENPORT_SLICE_DRAM_HEIGHT = 2;
static const int32_t TENPORT_SLICE_DRAM_WIDTH = 3;
static const int32_t TENPORT_CHIP_CUSTOM = 0;
static const int32_t TENPORT_CHIP_WORMHOLE = 1;
static const int32_t TENPORT_CHIP_BLACKHOLE = 2;
static const size_t TENPORT_MAX_CORE_RANGES = 256;
static const int32_t TENPORT_BUFFER_TYPE_DRAM = 0;
static const int32_t TENPORT_BUFFER_TYPE_L1 = 1;
static const int32_t TENPORT_BUFFER_TYPE_SYSTEM_MEMORY = 2;
static const int32_t TENPORT_BUFFER_TYPE_L1_SMALL = 3;
static const int32_t TENPORT_BUFFER_TYPE_TRACE = 4;
static const int32_t TENPORT_SHARD_STRATEGY_ROUND_ROBIN = 0;
static const int32_t TENPORT_SHARD_STRATEGY_GRID = 1;
static const int32_t TENPORT_SHARD_STRATEGY_CONTIGUOUS = 2;
static const int32_t TENPORT_ATTRIBUTE_INT = 1;
static const int32_t TENPORT_ATTRIBUTE_FLOAT = 2;
static const int32_t TENPORT_ATTRIBUTE_STRING = 3;
static const int32_t TENPORT_ATTRIBUTE_INTS = 4;
static const int32_t TENPORT_ATTRIBUTE_FLOATS = 5;
static const int32_t TENPORT_ATTRIBUTE_STRINGS = 6;
static const int32_t TENPORT_DIRECTION_PLAIN = 0;
static const int32_t TENPORT_DIRECTION_IN_PLACE = 1;
static const int32_t TENPORT_DIRECTION_UNKNOWN = 2;
static const uint32_t TENPORT_HOOK_BEFORE_PROGRAM = 1;
static const uint32_t TENPORT_HOOK_AFTER_PROGRAM = 2;
static const uint32_t TENPORT_HOOK_BEFORE_OP = 4;
static const uint32_t TENPORT_HOOK_AFTER_OP = 8;
static const int32_t TENPORT_DUMP_FILES = 0;
static const int32_t TENPORT_DUMP_VALUES = 1;
static const int32_t TENPORT_DUMP_OUTPUTS = 2;
static const int32_t TENPORT_DIFF_OPS = 0;
static const int32_t TENPORT_DIFF_CULPRITS = 1;
static const int32_t TENPORT_DIFF_MISSING = 2;
static const int32_t TENPORT_VERDICT_SOUND = 0;
static const int32_t TENPORT_VERDICT_CULPRIT = 1;
static const int32_t TENPORT_VERDICT_UNJUDGED = 2;
static const int32_t TENPORT_VERDICT_UNPAIRED = 3;
static const int32_t TENPORT_VERDICT_MISSING = 4;
static const int32_t TENPORT_REPORT_TEXT = 0;
static const int32_t TENPORT_REPORT_JSON = 1;
static const int32_t TENPORT_REPORT_HTML = 2;
static const uint32_t DLPACK_MAJOR_VERSION = 1;
static const uint32_t DLPACK_MINOR_VERSION = 4;
static const uint64_t DLPACK_FLAG_BITMASK_READ_ONLY = 1;
static const uint64_t DLPACK_FLAG_BITMASK_IS_COPIED = 2;
static const uint64_t DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED = 4;
static const tenport_dtype_t TENPORT_DTYPE_DEFAULT = 0x0;
static const tenport_dtype_t TENPORT_BOOL = 0x10806;
static const tenport_dtype_t TENPORT_INT8 = 0x10800;
static const tenport_dtype_t TENPORT_INT16 = 0x11000;
static const tenport_dtype_t TENPORT_INT32 = 0x12000;
static const tenport_dtype_t TENPORT_INT64 = 0x14000;
static const tenport_dtype_t TENPORT_UINT8 = 0x10801;
static const tenport_dtype_t TENPORT_UINT16 = 0x11001;
static const tenport_dtype_t TENPORT_UINT32 = 0x12001;
static const tenport_dtype_t TENPORT_UINT64 = 0x14001;
static const tenport_dtype_t TENPORT_FLOAT16 = 0x11002;
static const tenport_dtype_t TENPORT_FLOAT32 = 0x12002;
static const tenport_dtype_t TENPORT_FLOAT64 = 0x14002;
static const tenport_dtype_t TENPORT_BFLOAT16 = 0x11004;
static const tenport_dtype_t TENPORT_COMPLEX64 = 0x14005;
static const tenport_dtype_t TENPORT_COMPLEX128 = 0x18005;
static const tenport_dtype_t TENPORT_BFLOAT8_B = 0x10880;
static const tenport_dtype_t TENPORT_BFLOAT4_B = 0x10480;
static const tenport_dtype_t TENPORT_Q4_0 = 0x104a2;
static const tenport_dtype_t TENPORT_Q4_1 = 0x104a3;
static const tenport_dtype_t TENPORT_Q5_0 = 0x105a6;
static const tenport_dtype_t TENPORT_Q5_1 = 0x105a7;
static const tenport_dtype_t TENPORT_Q8_0 = 0x108a8;
static const tenport_dtype_t TENPORT_Q2_K = 0x102aa;
static const tenport_dtype_t TENPORT_Q3_K = 0x103ab;
static const tenport_dtype_t TENPORT_Q4_K = 0x104ac;
static const tenport_dtype_t TENPORT_Q5_K = 0x105ad;
static const tenport_dtype_t TENPORT_Q6_K = 0x106ae;
static const tenport_dtype_t TENPORT_IQ2_XXS = 0x102b0;
static const tenport_dtype_t TENPORT_IQ2_XS = 0x102b1;
static const tenport_dtype_t TENPORT_IQ3_XXS = 0x103b2;
static const tenport_dtype_t TENPORT_IQ1_S = 0x101b3;
static const tenport_dtype_t TENPORT_IQ4_NL = 0x104b4;
static const tenport_dtype_t TENPORT_IQ3_S = 0x103b5;
static const tenport_dtype_t TENPORT_IQ2_S = 0x102b6;
static const tenport_dtype_t TENPORT_IQ4_XS = 0x104b7;
static const tenport_dtype_t TENPORT_IQ1_M = 0x101bd;
static const tenport_dtype_t TENPORT_TQ1_0 = 0x102c2;
static const tenport_dtype_t TENPORT_TQ2_0 = 0x102c3;
static const tenport_dtype_t TENPORT_MXFP4 = 0x104c7;
static const tenport_dtype_t TENPORT_NVFP4 = 0x104c8;
static const DLDeviceType kDLCPU = 1;
static const DLDeviceType kDLCUDA = 2;
static const DLDeviceType kDLCUDAHost = 3;
static const DLDeviceType kDLOpenCL = 4;
static const DLDeviceType kDLVulkan = 7;
static const DLDeviceType kDLMetal = 8;
static const DLDeviceType kDLVPI = 9;
static const DLDeviceType kDLROCM = 10;
static const DLDeviceType kDLROCMHost = 11;
static const DLDeviceType kDLExtDev = 12;
static const DLDeviceType kDLCUDAManaged = 13;
static const DLDeviceType kDLOneAPI = 14;
static const DLDeviceType kDLWebGPU = 15;
static const DLDeviceType kDLHexagon = 16;
static const DLDeviceType kDLMAIA = 17;
static const DLDeviceType kDLTrn = 18;
static const DLDeviceType kDLTPU = 19;
static const DLDeviceType kDLTPUHost = 20;
static const DLDeviceType kDLAscend = 21;
static const DLDataTypeCode kDLInt = 0;
static const DLDataTypeCode kDLUInt = 1;
static const DLDataTypeCode kDLFloat = 2;
static const DLDataTypeCode kDLOpaqueHandle = 3;
static const DLDataTypeCode kDLBfloat = 4;
static const DLDataTypeCode kDLComplex = 5;
static const DLDataTypeCode kDLBool = 6;
static const DLDataTypeCode kDLFloat8_e3m4 = 7;
static const DLDataTypeCode kDLFloat8_e4m3 = 8;
static const DLDataTypeCode kDLFloat8_e4m3b11fnuz = 9;
static const DLDataTypeCode kDLFloat8_e4m3fn = 10;
static const DLDataTypeCode kDLFloat8_e4m3fnuz = 11;
static const DLDataTypeCode kDLFloat8_e5m2 = 12;
static const DLDataTypeCode kDLFloat8_e5m2fnuz = 13;
static const DLDataTypeCode kDLFloat8_e8m0fnu = 14;
static const DLDataTypeCode kDLFloat6_e2m3fn = 15;
static const DLDataTypeCode kDLFloat6_e3m2fn = 16;
static const DLDataTypeCode kDLFloat4_e2m1fn = 17;
static const DLDataTypeCode kDLBcomplex = 18;

struct tenport_executor_t {
  size_t struct_size;
  void (*parallel_for)(void *user_data, size_t count, tenport_task_t task, void *context);
  size_t threads;
  tenport_status_t (*progress)(void *user_data, double fraction);
  void *user_data;
  tenport_destructor_t destructor;
  uint64_t spins;
};

struct tenport_device_t {
  int32_t device_type;
  int32_t device_id;
};

struct tenport_block_t {
  int32_t dim;
  int32_t length;
  int32_t step;
};

struct tenport_desc_t {
  size_t struct_size;
  tenport_dtype_t dtype;
  tenport_layout_t layout;
  tenport_device_t device;
  uint32_t read_only;
  uint32_t subbyte_padded;
  int32_t tile_height;
  int32_t tile_width;
  int32_t rank;
  int32_t padded_rank;
  uint64_t bit_offset;
  int64_t element_count;
  size_t byte_size;
  int64_t shape[64];
  int64_t strides[64];
  int64_t padded_shape[64];
  tenport_dtype_t logical_dtype;
  uint32_t element_bits;
  size_t block_count;
  tenport_block_t blocks[12];
  int32_t outer_order[12];
  int64_t outer_strides[12];
  uint32_t strides_in_bytes;
  uint16_t encoded_block_elements;
  uint16_t encoded_block_bytes;
};

struct tenport_convert_options_t {
  size_t struct_size;
  tenport_dtype_t dtype;
  tenport_layout_t layout;
  int32_t tile_height;
  int32_t tile_width;
  double pad_value;
  uint32_t saturate;
  uint32_t ties_away;
  uint32_t subbyte_padded;
  uint32_t use_allocator;
  char layout_tag[96];
};

struct tenport_scale_options_t {
  size_t struct_size;
  tenport_tensor_t const *zero_point;
  tenport_tensor_t const *offset;
  int64_t const *block;
  int32_t block_rank;
  tenport_dtype_t dtype;
  uint64_t divide;
};

struct tenport_quantize_options_t {
  size_t struct_size;
  tenport_tensor_t const *scale;
};

struct tenport_ttnn_rounding_options_t {
  size_t struct_size;
  double pad_value;
  uint64_t is_sharded;
};

struct tenport_batch_norm_t {
  size_t struct_size;
  tenport_tensor_t const *mean;
  tenport_tensor_t const *variance;
  tenport_tensor_t const *scale;
  tenport_tensor_t const *shift;
  int32_t dim;
  tenport_dtype_t dtype;
  int64_t groups;
};

struct tenport_import_options_t {
  size_t struct_size;
  tenport_copy_policy_t copy;
  uint32_t require_contiguous;
  size_t alignment;
};

struct tenport_placement_t {
  tenport_placement_kind_t kind;
  int32_t dim;
};

struct tenport_host_options_t {
  size_t struct_size;
  size_t device_count;
  size_t capacity;
};

struct tenport_cuda_options_t {
  size_t struct_size;
};

struct tenport_transfer_options_t {
  size_t struct_size;
  char const *name;
  tenport_event_t const *const *wait_for;
  size_t wait_count;
  int32_t stream;
  uint32_t after_queued_work;
  tenport_convert_options_t const *format;
};

struct tenport_transfer_t {
  size_t struct_size;
  tenport_desc_t const *desc;
  size_t size;
  void *host;
  void *buffer;
  int32_t device_id;
  int32_t source_device_id;
  int32_t stream;
  uint32_t after_queued_work;
  char const *name;
  tenport_event_t *done;
  tenport_event_t *host_done;
};

struct tenport_backend_t {
  size_t struct_size;
  uint32_t device_count;
  int32_t device_type;
  tenport_status_t (*upload)(void *user_data, tenport_transfer_t const *transfer, void **out_buffer);
  tenport_status_t (*download)(void *user_data, tenport_transfer_t const *transfer);
  tenport_status_t (*copy)(void *user_data, tenport_transfer_t const *transfer, void **out_buffer);
  tenport_status_t (*fill)(void *user_data, tenport_transfer_t const *transfer);
  void (*free_buffer)(void *user_data, int32_t device_id, void *buffer);
  tenport_status_t (*download_range)(void *user_data, tenport_transfer_t const *transfer, size_t offset);
};

struct tenport_pjrt_option_t {
  char const *name;
  tenport_pjrt_option_kind_t kind;
  float float_value;
  int64_t int_value;
  char const *string_value;
  int64_t const *list_values;
  size_t list_count;
};

struct tenport_side_field_t {
  tenport_tensor_t const *values;
  tenport_dtype_t dtype;
  tenport_field_place_t place;
  int64_t sum_factor;
};

struct tenport_packing_t {
  size_t struct_size;
  tenport_side_field_t const *fields;
  size_t field_count;
  double scale_adjust;
  int64_t panel_taps;
  int64_t panel_rotation;
  int64_t panel_outputs;
  int64_t panel_inputs;
  tenport_tensor_t const *bias;
  tenport_tensor_t const *scale;
  int32_t input_zero_point;
  tenport_compensation_t compensation;
};

struct tenport_conv_options_t {
  size_t struct_size;
  tenport_weight_layout_t layout;
  tenport_dtype_t dtype;
  tenport_weight_order_t order;
  uint32_t transposed;
  uint32_t no_mirror;
  uint32_t full_inner;
  int64_t target_groups;
  int64_t in_channels_multiple;
  int64_t out_channels_multiple;
  int64_t block_h;
  int64_t block_w;
  int64_t in_splits;
  int64_t out_splits;
  uint32_t global_groups;
  uint32_t saturate;
  uint32_t ties_away;
  uint32_t use_allocator;
  int64_t fold_height;
  int64_t fold_width;
  int64_t broadcast_h;
  int64_t in_block;
  char layout_tag[96];
  tenport_packing_t const *packing;
  uint64_t buffer_is_zeroed;
};

struct tenport_conv_layer_t {
  size_t struct_size;
  int64_t in_channels;
  int64_t out_channels;
  int64_t groups;
  int64_t batch_size;
  int64_t input_height;
  int64_t input_width;
  int64_t kernel_height;
  int64_t kernel_width;
  int64_t stride_height;
  int64_t stride_width;
  int64_t dilation_height;
  int64_t dilation_width;
  int64_t padding_top;
  int64_t padding_bottom;
  int64_t padding_left;
  int64_t padding_right;
  int64_t output_padding_height;
  int64_t output_padding_width;
  uint32_t has_bias;
  uint32_t transposed;
};

struct tenport_conv_config_t {
  size_t struct_size;
  tenport_dtype_t weights_dtype;
  tenport_dtype_t input_dtype;
  tenport_dtype_t output_dtype;
  uint32_t input_tiled;
  uint32_t input_in_l1;
  tenport_memory_layout_t input_shard_layout;
  uint32_t input_shards_col_major;
  int32_t input_grid_x;
  int32_t input_grid_y;
  int32_t input_shard_width;
  tenport_memory_layout_t shard_layout;
  tenport_folding_t enable_kernel_stride_folding;
  int64_t act_block_h_override;
  int32_t act_block_w_div;
  int32_t output_grid_x;
  int32_t output_grid_y;
  uint32_t override_sharding_config;
  uint32_t reshard_if_not_optimal;
  uint32_t transpose_shards;
  uint32_t full_inner_dim;
  uint32_t enable_activation_reuse;
  uint32_t enable_act_double_buffer;
  uint32_t enable_weights_double_buffer;
  uint32_t config_tensors_in_dram;
  uint32_t output_row_major;
  tenport_slice_type_t slice_type;
  int32_t num_slices;
  uint32_t packer_l1_acc;
  uint32_t fp32_dest_acc_en;
  int32_t core_grid_x;
  int32_t core_grid_y;
  int32_t input_shard_height;
  int32_t input_channels;
};

struct tenport_chip_t {
  size_t struct_size;
  tenport_chip_arch_t arch;
  int32_t grid_x;
  int32_t grid_y;
  int32_t free_l1;
};

struct tenport_compare_options_t {
  size_t struct_size;
  double atol;
  double rtol;
};

struct tenport_comparison_t {
  size_t struct_size;
  double pcc;
  double max_abs_error;
  int64_t max_abs_index;
  double max_rel_error;
  int64_t max_rel_index;
  int64_t element_count;
  int64_t mismatch_count;
  int64_t nan_mismatch_count;
  int64_t inf_mismatch_count;
  double rel_l2_error;
  double mean_abs_error;
  double sqnr;
  double cosine_similarity;
};

struct tenport_close_options_t {
  size_t struct_size;
  double atol;
  double rtol;
  double pcc;
  double rel_l2;
  uint32_t elementwise;
  uint32_t equal_nan;
};

struct tenport_statistics_t {
  size_t struct_size;
  double min;
  double max;
  int64_t integer_min;
  int64_t integer_max;
  int64_t nan_count;
  int64_t inf_count;
};

struct tenport_checkpoint_options_t {
  size_t struct_size;
  uint32_t dequantize;
  tenport_dtype_t dtype;
  uint64_t read_only;
  uint32_t as_stored;
  uint32_t ignore_metadata;
};

struct tenport_checkpoint_entry_t {
  char const *name;
  tenport_tensor_t const *tensor;
  tenport_mesh_tensor_t const *mesh_tensor;
};

struct tenport_checkpoint_metadata_t {
  char const *key;
  char const *value;
};

struct tenport_core_range_t {
  uint32_t first_x;
  uint32_t first_y;
  uint32_t last_x;
  uint32_t last_y;
};

struct tenport_tensorbin_t {
  size_t struct_size;
  tenport_tensor_t *tensor;
  tenport_mesh_tensor_t *mesh_tensor;
  int32_t label_rank;
  int32_t device_mesh_rank;
  int64_t label[64];
  int64_t device_mesh[64];
  tenport_buffer_type_t buffer_type;
  tenport_memory_layout_t memory_layout;
  uint32_t column_major;
  tenport_shard_strategy_t shard_strategy;
  uint32_t per_core_allocation;
  uint32_t range_lockstep_allocation;
  int32_t shard_rank;
  uint32_t core_range_count;
  int64_t shard_shape[64];
  tenport_core_range_t core_ranges[256];
};

struct tenport_attribute_t {
  char const *name;
  tenport_attribute_kind_t kind;
  uint32_t count;
  void const *values;
};

struct tenport_operand_details_t {
  size_t struct_size;
  char const *name;
  tenport_direction_t direction;
  uint32_t unknown_shape;
  uint64_t is_alias;
  uint64_t alias_of;
};

struct tenport_operand_t {
  uint64_t id;
  tenport_desc_t const *desc;
  tenport_mesh_t const *mesh;
  tenport_placement_t const *placements;
  void *runtime_data;
  void const *extension;
};

struct tenport_op_info_t {
  size_t struct_size;
  char const *name;
  char const *location;
  char const *debug_string;
  uint64_t index;
  uint64_t program_id;
  uint64_t run_id;
  void *runtime_data;
  tenport_operand_t const *inputs;
  size_t input_count;
  tenport_operand_t const *outputs;
  size_t output_count;
  char const *scope;
  tenport_attribute_t const *attributes;
  size_t attribute_count;
  char const *failure;
};

struct tenport_operand_provider_t {
  size_t struct_size;
  tenport_operand_fetch_t fetch;
  tenport_operand_store_t store;
  void *user_data;
};

struct tenport_dump_options_t {
  size_t struct_size;
  char const *filter;
  tenport_dump_mode_t mode;
};

struct tenport_diff_pair_t {
  char const *actual;
  char const *golden;
};

struct tenport_diff_options_t {
  size_t struct_size;
  double tolerance;
  uint64_t repair;
  double max_error;
  char const *const *ignore;
  size_t ignore_count;
  tenport_diff_pair_t const *pairs;
  size_t pair_count;
  tenport_diff_reference_t reference;
  void *user_data;
  char const *culprit_file;
};

struct tenport_diff_op_t {
  size_t struct_size;
  tenport_verdict_t verdict;
  int32_t output;
  uint64_t index;
  char const *name;
  char const *scope;
  char const *location;
  uint64_t golden_index;
  char const *golden_name;
  double error;
  double carried_error;
  double pcc;
  double max_abs_error;
  char const *reason;
};

struct DLPackVersion {
  uint32_t major;
  uint32_t minor;
};

struct DLDevice {
  DLDeviceType device_type;
  int32_t device_id;
};

struct DLDataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
};

struct DLTensor {
  void *data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t *shape;
  int64_t *strides;
  uint64_t byte_offset;
};

struct DLManagedTensor {
  DLTensor dl_tensor;
  void *manager_ctx;
  void (*deleter)(DLManagedTensor *managed);
};

struct DLManagedTensorVersioned {
  DLPackVersion version;
  void *manager_ctx;
  void (*deleter)(DLManagedTensorVersioned *managed);
  uint64_t flags;
  DLTensor dl_tensor;
};

struct DLPackExchangeAPIHeader {
  DLPackVersion version;
  DLPackExchangeAPIHeader *prev_api;
};

struct DLPackExchangeAPI {
  DLPackExchangeAPIHeader header;
  DLPackManagedTensorAllocator managed_tensor_allocator;
  DLPackManagedTensorFromPyObjectNoSync managed_tensor_from_py_object_no_sync;
  DLPackManagedTensorToPyObjectNoSync managed_tensor_to_py_object_no_sync;
  DLPackDLTensorFromPyObjectNoSync dltensor_from_py_object_no_sync;
  DLPackCurrentWorkStream current_work_stream;
};

char const *tenport_last_error(void);
int32_t tenport_last_errno(void);
char const *tenport_status_name(tenport_status_t status);
tenport_status_t tenport_set_last_error(tenport_status_t status, char const *message);
char const *tenport_version(void);
char const *tenport_isa(void);
tenport_status_t tenport_library_check_unique(void);
int32_t tenport_threads_count(void);
tenport_status_t tenport_threads_set_count(int32_t count);
tenport_status_t tenport_threads_set_executor(tenport_executor_t const *executor);
tenport_status_t tenport_env_push_executor(tenport_executor_t const *executor);
tenport_status_t tenport_env_pop_executor(void);
tenport_status_t tenport_dtype_parse(char const *name, tenport_dtype_t *out);
tenport_status_t tenport_dtype_name(tenport_dtype_t dtype, char *buffer, size_t size);
tenport_status_t tenport_desc_complete(tenport_desc_t *desc);
tenport_status_t tenport_desc_parse_layout(tenport_desc_t *desc, char const *tag);
tenport_status_t tenport_desc_set_xla_layout(tenport_desc_t *desc, int64_t const *minor_to_major, int64_t const *tile_dims, size_t const *tile_ranks, size_t tile_count);
tenport_status_t tenport_desc_print_layout(tenport_desc_t const *desc, char const *notation, char *buffer, size_t size);
tenport_status_t tenport_tensor_create(tenport_desc_t const *desc, void const *data, size_t size, tenport_tensor_t **out);
tenport_status_t tenport_tensor_create_zeros(tenport_desc_t const *desc, tenport_tensor_t **out);
tenport_status_t tenport_tensor_wrap(tenport_desc_t const *desc, void *data, size_t size, void *user_data, tenport_destructor_t destructor, tenport_tensor_t **out);
tenport_tensor_t *tenport_tensor_retain(tenport_tensor_t const *tensor);
void tenport_tensor_release(tenport_tensor_t *tensor);
tenport_status_t tenport_tensor_describe(tenport_tensor_t const *tensor, tenport_desc_t *out);
void *tenport_tensor_data(tenport_tensor_t const *tensor);
size_t tenport_tensor_byte_size(tenport_tensor_t const *tensor);
tenport_dtype_t tenport_tensor_dtype(tenport_tensor_t const *tensor);
tenport_dtype_t tenport_tensor_logical_dtype(tenport_tensor_t const *tensor);
size_t tenport_tensor_element_size(tenport_tensor_t const *tensor);
size_t tenport_tensor_element_bits(tenport_tensor_t const *tensor);
int64_t tenport_tensor_element_count(tenport_tensor_t const *tensor);
int32_t tenport_tensor_rank(tenport_tensor_t const *tensor);
int64_t const *tenport_tensor_shape(tenport_tensor_t const *tensor);
int64_t const *tenport_tensor_strides(tenport_tensor_t const *tensor);
int32_t tenport_tensor_padded_rank(tenport_tensor_t const *tensor);
int64_t const *tenport_tensor_padded_shape(tenport_tensor_t const *tensor);
tenport_layout_t tenport_tensor_layout(tenport_tensor_t const *tensor);
tenport_device_t tenport_tensor_device(tenport_tensor_t const *tensor);
void *tenport_tensor_stream(tenport_tensor_t const *tensor);
_Bool tenport_tensor_is_read_only(tenport_tensor_t const *tensor);
_Bool tenport_tensor_is_contiguous(tenport_tensor_t const *tensor);
_Bool tenport_tensor_minor_to_major(tenport_tensor_t const *tensor, int32_t *out);
_Bool tenport_tensor_dim_order(tenport_tensor_t const *tensor, int32_t *out);
tenport_status_t tenport_tensor_permute(tenport_tensor_t const *tensor, int32_t const *order, int32_t rank, tenport_tensor_t **out);
tenport_status_t tenport_tensor_slice(tenport_tensor_t const *tensor, int32_t dim, int64_t start, int64_t count, int64_t step, tenport_tensor_t **out);
tenport_status_t tenport_tensor_reshape(tenport_tensor_t const *tensor, int64_t const *shape, int32_t rank, tenport_tensor_t **out);
tenport_status_t tenport_tensor_broadcast(tenport_tensor_t const *tensor, int64_t const *shape, int32_t rank, tenport_tensor_t **out);
tenport_status_t tenport_tensor_view_lanes(tenport_tensor_t const *tensor, uint16_t lanes, tenport_tensor_t **out);
tenport_status_t tenport_tensor_view_bytes(tenport_tensor_t const *tensor, tenport_tensor_t **out);
tenport_status_t tenport_tensor_view_on_stream(tenport_tensor_t const *tensor, void *stream, tenport_tensor_t **out);
tenport_status_t tenport_tensor_record_stream(tenport_tensor_t const *tensor, void *stream);
tenport_status_t tenport_tensor_read(tenport_tensor_t const *tensor, tenport_dtype_t dtype, void *buffer, size_t size);
tenport_status_t tenport_desc_convert(tenport_desc_t const *desc, tenport_convert_options_t const *options, tenport_desc_t *out);
tenport_status_t tenport_tensor_convert(tenport_tensor_t const *tensor, tenport_convert_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_tensor_convert_into(tenport_tensor_t const *tensor, tenport_convert_options_t const *options, void *buffer, size_t size);
tenport_status_t tenport_tensor_copy_to(tenport_tensor_t const *tensor, tenport_convert_options_t const *options, tenport_tensor_t *destination);
_Bool tenport_tensor_is_lazy(tenport_tensor_t const *tensor);
tenport_status_t tenport_tensor_scale(tenport_tensor_t const *tensor, tenport_tensor_t const *scale, tenport_scale_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_tensor_quantize(tenport_tensor_t const *tensor, tenport_dtype_t dtype, int32_t dim, tenport_quantize_options_t const *options, tenport_tensor_t **out_codes, tenport_tensor_t **out_scale);
tenport_status_t tenport_tensor_concat(tenport_tensor_t *const *tensors, size_t count, int32_t dim, tenport_tensor_t **out);
tenport_status_t tenport_tensor_stack(tenport_tensor_t *const *tensors, size_t count, int32_t dim, tenport_tensor_t **out);
tenport_status_t tenport_tensor_convert_lazy(tenport_tensor_t const *tensor, tenport_convert_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_tensor_round_as_ttnn(tenport_tensor_t const *tensor, tenport_dtype_t dtype, tenport_ttnn_rounding_options_t const *options, tenport_tensor_t **out, double *out_pad_value);
tenport_status_t tenport_tensor_fold_batch_norm(tenport_tensor_t const *weight, tenport_tensor_t const *bias, tenport_batch_norm_t const *norm, double epsilon, tenport_tensor_t **out_weight, tenport_tensor_t **out_bias);
tenport_status_t tenport_tensor_fold_weight_norm(tenport_tensor_t const *direction, tenport_tensor_t const *magnitude, int32_t dim, tenport_dtype_t dtype, tenport_tensor_t **out);
tenport_status_t tenport_dlpack_import(DLManagedTensorVersioned *managed, tenport_import_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_dlpack_import_legacy(DLManagedTensor *managed, tenport_import_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_dlpack_export(tenport_tensor_t const *tensor, tenport_copy_policy_t copy, DLManagedTensorVersioned **out);
tenport_status_t tenport_dlpack_export_legacy(tenport_tensor_t const *tensor, tenport_copy_policy_t copy, DLManagedTensor **out);
void *tenport_env_stream(tenport_device_t device);
void *tenport_env_set_stream(tenport_device_t device, void *stream);
tenport_status_t tenport_mesh_create(int64_t const *shape, int32_t rank, int32_t const *device_ids, tenport_mesh_t **out);
tenport_mesh_t *tenport_mesh_retain(tenport_mesh_t const *mesh);
void tenport_mesh_release(tenport_mesh_t *mesh);
int32_t tenport_mesh_rank(tenport_mesh_t const *mesh);
int64_t const *tenport_mesh_shape(tenport_mesh_t const *mesh);
size_t tenport_mesh_device_count(tenport_mesh_t const *mesh);
int32_t const *tenport_mesh_device_ids(tenport_mesh_t const *mesh);
tenport_status_t tenport_mesh_index(tenport_mesh_t const *mesh, int64_t const *coordinate, int32_t rank, size_t *out);
tenport_status_t tenport_mesh_place_as_ttnn(tenport_mesh_t const *mesh, int64_t const *shape, int32_t rank, tenport_mesh_t **out);
tenport_status_t tenport_mesh_tensor_create(tenport_mesh_t const *mesh, tenport_placement_t const *placements, tenport_tensor_t *const *shards, size_t shard_count, int64_t const *global_shape, int32_t global_rank, tenport_mesh_tensor_t **out);
tenport_status_t tenport_tensor_distribute(tenport_tensor_t const *tensor, tenport_mesh_t const *mesh, tenport_placement_t const *placements, tenport_mesh_tensor_t **out);
tenport_status_t tenport_mesh_tensor_redistribute(tenport_mesh_tensor_t const *tensor, tenport_mesh_t const *mesh, tenport_placement_t const *placements, int32_t const *device_ids, size_t device_count, tenport_mesh_tensor_t **out);
tenport_mesh_tensor_t *tenport_mesh_tensor_retain(tenport_mesh_tensor_t const *tensor);
void tenport_mesh_tensor_release(tenport_mesh_tensor_t *tensor);
tenport_mesh_t const *tenport_mesh_tensor_mesh(tenport_mesh_tensor_t const *tensor);
tenport_dtype_t tenport_mesh_tensor_dtype(tenport_mesh_tensor_t const *tensor);
tenport_placement_t tenport_mesh_tensor_placement(tenport_mesh_tensor_t const *tensor, int32_t axis);
tenport_tensor_t const *tenport_mesh_tensor_shard(tenport_mesh_tensor_t const *tensor, size_t index);
tenport_status_t tenport_mesh_tensor_describe(tenport_mesh_tensor_t const *tensor, tenport_desc_t *out);
tenport_status_t tenport_mesh_tensor_convert(tenport_mesh_tensor_t const *tensor, tenport_convert_options_t const *options, tenport_mesh_tensor_t **out);
tenport_status_t tenport_mesh_tensor_gather(tenport_mesh_tensor_t const *tensor, tenport_convert_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_mesh_tensor_gather_into(tenport_mesh_tensor_t const *tensor, tenport_convert_options_t const *options, void *buffer, size_t size);
tenport_status_t tenport_mesh_tensor_convert_lazy(tenport_mesh_tensor_t const *tensor, tenport_convert_options_t const *options, tenport_mesh_tensor_t **out);
tenport_status_t tenport_event_create(tenport_event_t **out);
tenport_event_t *tenport_event_retain(tenport_event_t const *event);
void tenport_event_release(tenport_event_t *event);
tenport_status_t tenport_event_complete(tenport_event_t *event, tenport_status_t status, char const *message);
_Bool tenport_event_is_complete(tenport_event_t const *event);
tenport_status_t tenport_event_wait(tenport_event_t const *event, int64_t timeout_ns);
tenport_status_t tenport_event_add_callback(tenport_event_t const *event, tenport_event_callback_t callback, void *user_data, tenport_destructor_t destructor);
tenport_event_t const *tenport_tensor_ready(tenport_tensor_t const *tensor);
tenport_status_t tenport_context_create_host(tenport_host_options_t const *options, tenport_context_t **out);
tenport_status_t tenport_context_create_cuda(tenport_cuda_options_t const *options, tenport_context_t **out);
tenport_context_t *tenport_context_retain(tenport_context_t const *context);
void tenport_context_release(tenport_context_t *context);
size_t tenport_context_device_count(tenport_context_t const *context);
tenport_device_t tenport_context_device(tenport_context_t const *context, size_t index);
char const *tenport_context_device_name(tenport_context_t const *context, size_t index);
tenport_status_t tenport_context_set_layout_policy(tenport_context_t *context, tenport_layout_policy_t policy, void *user_data, tenport_destructor_t destructor);
tenport_status_t tenport_context_set_named_layout_policy(tenport_context_t *context, tenport_named_layout_policy_t policy, void *user_data, tenport_destructor_t destructor);
tenport_status_t tenport_context_wrap_buffer(tenport_context_t const *context, tenport_desc_t const *desc, tenport_dtype_t logical_dtype, void *buffer, tenport_event_t const *ready, void *user_data, tenport_destructor_t destructor, tenport_tensor_t **out);
tenport_context_t const *tenport_tensor_context(tenport_tensor_t const *tensor);
void *tenport_tensor_buffer(tenport_tensor_t const *tensor);
tenport_status_t tenport_tensor_wait_buffer(tenport_tensor_t const *tensor, int64_t timeout_ns, void **out);
tenport_status_t tenport_context_upload(tenport_context_t const *context, tenport_tensor_t const *tensor, int32_t device_id, tenport_transfer_options_t const *options, tenport_tensor_t **out, tenport_event_t **out_host_done);
tenport_status_t tenport_context_copy(tenport_context_t const *context, tenport_tensor_t const *tensor, int32_t device_id, tenport_transfer_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_tensor_download(tenport_tensor_t const *tensor, tenport_convert_options_t const *format, tenport_transfer_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_tensor_download_into(tenport_tensor_t const *tensor, tenport_convert_options_t const *format, tenport_transfer_options_t const *options, void *buffer, size_t size, tenport_event_t **out);
tenport_status_t tenport_tensor_transfer_to(tenport_tensor_t const *tensor, tenport_transfer_options_t const *options, tenport_tensor_t *destination, tenport_event_t **out);
tenport_status_t tenport_context_upload_mesh(tenport_context_t const *context, tenport_mesh_tensor_t const *tensor, tenport_transfer_options_t const *options, tenport_mesh_tensor_t **out, tenport_event_t **out_ready);
tenport_status_t tenport_mesh_tensor_download(tenport_mesh_tensor_t const *tensor, tenport_convert_options_t const *format, tenport_transfer_options_t const *options, tenport_mesh_tensor_t **out, tenport_event_t **out_ready);
tenport_status_t tenport_context_create(tenport_backend_t const *backend, void *user_data, tenport_destructor_t destructor, tenport_context_t **out);
tenport_status_t tenport_context_create_pjrt(char const *path, tenport_pjrt_option_t const *options, size_t option_count, tenport_context_t **out);
tenport_status_t tenport_context_wrap_pjrt(void const *api, void *client, void *user_data, tenport_destructor_t destructor, tenport_context_t **out);
tenport_status_t tenport_context_set_pjrt_dtypes(tenport_context_t *context, tenport_dtype_t const *dtypes, size_t count);
void const *tenport_context_pjrt_api(tenport_context_t const *context);
void *tenport_context_pjrt_client(tenport_context_t const *context);
tenport_status_t tenport_context_pjrt_view(tenport_context_t const *context, tenport_tensor_t const *tensor, tenport_tensor_t **out);
tenport_status_t tenport_conv_pick_target_groups(tenport_desc_t const *weight, int64_t groups, tenport_conv_options_t const *options, int64_t *out);
tenport_status_t tenport_conv_describe_weights(tenport_desc_t const *weight, int64_t groups, tenport_conv_options_t const *options, tenport_desc_t *out);
tenport_status_t tenport_conv_prepare_weights(tenport_tensor_t const *weight, int64_t groups, tenport_conv_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_conv_prepare_weights_into(tenport_tensor_t const *weight, int64_t groups, tenport_conv_options_t const *options, void *buffer, size_t size);
tenport_status_t tenport_conv_prepare_mesh_weights(tenport_mesh_tensor_t const *weight, int64_t groups, tenport_conv_options_t const *options, tenport_mesh_tensor_t **out);
tenport_status_t tenport_conv_describe_bias(tenport_desc_t const *bias, tenport_conv_options_t const *options, tenport_desc_t *out);
tenport_status_t tenport_conv_prepare_bias(tenport_tensor_t const *bias, tenport_conv_options_t const *options, tenport_tensor_t **out);
tenport_status_t tenport_conv_prepare_bias_into(tenport_tensor_t const *bias, tenport_conv_options_t const *options, void *buffer, size_t size);
tenport_status_t tenport_conv_prepare_mesh_bias(tenport_mesh_tensor_t const *bias, tenport_conv_options_t const *options, tenport_mesh_tensor_t **out);
tenport_status_t tenport_conv_plan_weights(tenport_conv_layer_t const *layer, tenport_conv_config_t const *config, tenport_chip_t const *chip, tenport_conv_options_t *out, int64_t *out_shape);
tenport_status_t tenport_conv_plan_bias(tenport_conv_layer_t const *layer, tenport_conv_config_t const *config, tenport_chip_t const *chip, tenport_conv_options_t *out, int64_t *out_shape);
tenport_status_t tenport_program_compile_convert(tenport_desc_t const *source, tenport_convert_options_t const *options, tenport_program_t **out);
tenport_status_t tenport_program_compile_conv_weights(tenport_desc_t const *weight, int64_t groups, tenport_conv_options_t const *options, tenport_program_t **out);
tenport_status_t tenport_program_describe(tenport_program_t const *program, tenport_desc_t *out);
char const *tenport_program_explain(tenport_program_t const *program);
tenport_status_t tenport_program_run(tenport_program_t const *program, void const *source, size_t source_size, void *buffer, size_t size);
tenport_status_t tenport_program_run_tensor(tenport_program_t const *program, tenport_tensor_t const *source, void *buffer, size_t size, tenport_tensor_t **out);
tenport_program_t *tenport_program_retain(tenport_program_t const *program);
void tenport_program_release(tenport_program_t *program);
tenport_status_t tenport_tensor_compare(tenport_tensor_t const *actual, tenport_tensor_t const *expected, tenport_compare_options_t const *options, tenport_comparison_t *out);
tenport_status_t tenport_tensor_assert_close(tenport_tensor_t const *actual, tenport_tensor_t const *expected, tenport_close_options_t const *options);
tenport_status_t tenport_mesh_tensor_expected_shards(tenport_mesh_tensor_t const *actual, tenport_tensor_t const *expected, tenport_mesh_tensor_t const *expected_mesh, tenport_mesh_tensor_t **out);
tenport_status_t tenport_tensor_statistics(tenport_tensor_t const *tensor, tenport_statistics_t *out);
tenport_status_t tenport_checkpoint_open(char const *path, tenport_checkpoint_t **out);
tenport_status_t tenport_checkpoint_open_with(char const *path, tenport_checkpoint_options_t const *options, tenport_checkpoint_t **out);
char const *tenport_checkpoint_config(tenport_checkpoint_t const *checkpoint);
tenport_checkpoint_t *tenport_checkpoint_retain(tenport_checkpoint_t const *checkpoint);
void tenport_checkpoint_release(tenport_checkpoint_t *checkpoint);
size_t tenport_checkpoint_entry_count(tenport_checkpoint_t const *checkpoint);
tenport_checkpoint_entry_t tenport_checkpoint_entry(tenport_checkpoint_t const *checkpoint, size_t index);
tenport_status_t tenport_checkpoint_get(tenport_checkpoint_t const *checkpoint, char const *name, tenport_tensor_t **out);
tenport_status_t tenport_checkpoint_get_mesh(tenport_checkpoint_t const *checkpoint, char const *name, tenport_mesh_tensor_t **out);
size_t tenport_checkpoint_metadata_count(tenport_checkpoint_t const *checkpoint);
tenport_checkpoint_metadata_t tenport_checkpoint_metadata(tenport_checkpoint_t const *checkpoint, size_t index);
tenport_status_t tenport_checkpoint_save(char const *path, tenport_checkpoint_entry_t const *entries, size_t entry_count, tenport_checkpoint_metadata_t const *metadata, size_t metadata_count);
tenport_status_t tenport_tensorbin_open(char const *path, tenport_tensorbin_t *out);
tenport_status_t tenport_tensorbin_save(char const *path, tenport_tensorbin_t const *contents);
tenport_status_t tenport_tensorbin_make_header(tenport_tensorbin_t const *contents, tenport_desc_t const *shard, tenport_tensor_t **out, size_t *out_file_size);
tenport_hook_point_t tenport_op_point(tenport_op_t const *op);
tenport_op_info_t const *tenport_op_info(tenport_op_t const *op);
tenport_status_t tenport_op_fetch(tenport_op_t *op, tenport_operand_t const *operand, tenport_tensor_t **out);
tenport_status_t tenport_op_fetch_mesh(tenport_op_t *op, tenport_operand_t const *operand, tenport_mesh_tensor_t **out);
tenport_status_t tenport_op_snapshot(tenport_op_t *op, tenport_operand_t const *operand, tenport_tensor_t **out);
tenport_status_t tenport_op_snapshot_mesh(tenport_op_t *op, tenport_operand_t const *operand, tenport_mesh_tensor_t **out);
tenport_status_t tenport_op_borrow(tenport_op_t *op, tenport_operand_t const *operand, size_t index, tenport_tensor_t **out);
tenport_status_t tenport_op_replace(tenport_op_t *op, tenport_operand_t const *operand, tenport_tensor_t const *tensor);
tenport_status_t tenport_op_replace_mesh(tenport_op_t *op, tenport_operand_t const *operand, tenport_mesh_tensor_t const *tensor);
tenport_status_t tenport_hooks_create(tenport_hooks_t **out);
tenport_hooks_t *tenport_hooks_global(void);
tenport_hooks_t *tenport_hooks_retain(tenport_hooks_t const *hooks);
void tenport_hooks_release(tenport_hooks_t *hooks);
tenport_status_t tenport_hooks_subscribe(tenport_hooks_t *hooks, tenport_hook_point_t points, tenport_op_callback_t callback, void *user_data, tenport_destructor_t destructor, uint64_t *out_id);
tenport_status_t tenport_hooks_unsubscribe(tenport_hooks_t *hooks, uint64_t id);
_Bool tenport_hooks_is_listening(tenport_hooks_t const *hooks, tenport_hook_point_t points);
tenport_status_t tenport_hooks_announce(tenport_hooks_t *hooks, tenport_hook_point_t point, tenport_op_info_t const *info, tenport_operand_provider_t const *provider);
tenport_status_t tenport_hooks_subscribe_dump(tenport_hooks_t *hooks, char const *folder, char const *filter, uint64_t *out_id);
tenport_status_t tenport_hooks_subscribe_dump_with(tenport_hooks_t *hooks, char const *folder, tenport_dump_options_t const *options, uint64_t *out_id);
tenport_status_t tenport_hooks_replay(tenport_hooks_t *hooks, char const *path);
tenport_status_t tenport_diff_create(char const *golden, char const *actual, tenport_diff_options_t const *options, tenport_diff_t **out);
tenport_status_t tenport_hooks_subscribe_diff(tenport_hooks_t *hooks, char const *golden, tenport_diff_options_t const *options, tenport_diff_t **out, uint64_t *out_id);
tenport_diff_t *tenport_diff_retain(tenport_diff_t const *diff);
void tenport_diff_release(tenport_diff_t *diff);
tenport_status_t tenport_diff_check(tenport_diff_t const *diff);
size_t tenport_diff_op_count(tenport_diff_t const *diff, tenport_diff_list_t list);
tenport_status_t tenport_diff_op(tenport_diff_t const *diff, tenport_diff_list_t list, size_t index, tenport_diff_op_t *out);
tenport_status_t tenport_diff_report(tenport_diff_t const *diff, tenport_report_format_t format, char const **out);
tenport_status_t tenport_dlpack_borrow(DLTensor const *dl_tensor, uint64_t flags, void *user_data, tenport_destructor_t destructor, tenport_tensor_t **out);
tenport_status_t tenport_dlpack_fill(tenport_tensor_t const *tensor, DLTensor *out, uint64_t *out_flags);
tenport_allocator_t tenport_env_allocator(void);
tenport_allocator_t tenport_env_set_allocator(tenport_allocator_t allocator);
