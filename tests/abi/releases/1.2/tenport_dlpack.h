/* Tenport's calls that need DLPack's untagged structs. The rules at the top of tenport.h apply.
 * SPDX-License-Identifier: Apache-2.0
 * Generated from src/dlpack/abi.rs and src/capi/dltensor.rs by `make header`.
 *
 * Include your own dlpack.h first if you have one. Otherwise this header stands in for DLPack 1.4.
 */
#ifndef TENPORT_DLPACK_H
#define TENPORT_DLPACK_H

#include "tenport.h"

#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_

#ifdef __cplusplus
#define DLPACK_EXTERN_C extern "C"
#else
#define DLPACK_EXTERN_C
#endif
#define DLPACK_DLL

#define DLPACK_MAJOR_VERSION 1

#define DLPACK_MINOR_VERSION 4

#define DLPACK_FLAG_BITMASK_READ_ONLY 1

#define DLPACK_FLAG_BITMASK_IS_COPIED 2

#define DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED 4

#ifdef __cplusplus
typedef enum : int32_t {
#else
typedef enum {
#endif
  kDLCPU = 1,
  kDLCUDA = 2,
  kDLCUDAHost = 3,
  kDLOpenCL = 4,
  kDLVulkan = 7,
  kDLMetal = 8,
  kDLVPI = 9,
  kDLROCM = 10,
  kDLROCMHost = 11,
  kDLExtDev = 12,
  kDLCUDAManaged = 13,
  kDLOneAPI = 14,
  kDLWebGPU = 15,
  kDLHexagon = 16,
  kDLMAIA = 17,
  kDLTrn = 18,
  kDLTPU = 19,
  kDLTPUHost = 20,
  kDLAscend = 21,
} DLDeviceType;

typedef enum {
  kDLInt = 0,
  kDLUInt = 1,
  kDLFloat = 2,
  kDLOpaqueHandle = 3,
  kDLBfloat = 4,
  kDLComplex = 5,
  kDLBool = 6,
  kDLFloat8_e3m4 = 7,
  kDLFloat8_e4m3 = 8,
  kDLFloat8_e4m3b11fnuz = 9,
  kDLFloat8_e4m3fn = 10,
  kDLFloat8_e4m3fnuz = 11,
  kDLFloat8_e5m2 = 12,
  kDLFloat8_e5m2fnuz = 13,
  kDLFloat8_e8m0fnu = 14,
  kDLFloat6_e2m3fn = 15,
  kDLFloat6_e3m2fn = 16,
  kDLFloat4_e2m1fn = 17,
  kDLBcomplex = 18,
} DLDataTypeCode;

typedef struct DLPackVersion {
  uint32_t major;
  uint32_t minor;
} DLPackVersion;

typedef struct DLDevice {
  DLDeviceType device_type;
  int32_t device_id;
} DLDevice;

typedef struct DLDataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} DLDataType;

typedef struct DLTensor {
  void *data;
  struct DLDevice device;
  int32_t ndim;
  struct DLDataType dtype;
  int64_t *shape;
  int64_t *strides;
  uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensor {
  struct DLTensor dl_tensor;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensor *managed);
} DLManagedTensor;

typedef struct DLManagedTensorVersioned {
  struct DLPackVersion version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *managed);
  uint64_t flags;
  struct DLTensor dl_tensor;
} DLManagedTensorVersioned;

typedef int (*DLPackManagedTensorAllocator)(struct DLTensor *prototype,
                                            struct DLManagedTensorVersioned **out,
                                            void *error_ctx,
                                            void (*set_error)(void *error_ctx,
                                                              const char *kind,
                                                              const char *message));

typedef int (*DLPackManagedTensorFromPyObjectNoSync)(void *py_object, struct DLManagedTensorVersioned **out);

typedef int (*DLPackManagedTensorToPyObjectNoSync)(struct DLManagedTensorVersioned *tensor,
                                                   void **out_py_object);

typedef int (*DLPackDLTensorFromPyObjectNoSync)(void *py_object, struct DLTensor *out);

typedef int (*DLPackCurrentWorkStream)(DLDeviceType device_type, int32_t device_id, void **out_stream);

typedef struct DLPackExchangeAPIHeader {
  struct DLPackVersion version;
  struct DLPackExchangeAPIHeader *prev_api;
} DLPackExchangeAPIHeader;

typedef struct DLPackExchangeAPI {
  struct DLPackExchangeAPIHeader header;
  DLPackManagedTensorAllocator managed_tensor_allocator;
  DLPackManagedTensorFromPyObjectNoSync managed_tensor_from_py_object_no_sync;
  DLPackManagedTensorToPyObjectNoSync managed_tensor_to_py_object_no_sync;
  DLPackDLTensorFromPyObjectNoSync dltensor_from_py_object_no_sync;
  DLPackCurrentWorkStream current_work_stream;
} DLPackExchangeAPI;

#endif /* DLPACK_DLPACK_H_ */

#ifdef __cplusplus
extern "C" {
#endif

/** The same type as DLPackManagedTensorAllocator, which older releases of dlpack.h lack. */
typedef int (*tenport_allocator_t)(DLTensor *prototype,
                                   struct DLManagedTensorVersioned **out,
                                   void *error_ctx,
                                   void (*set_error)(void *error_ctx, const char *kind, const char *message));

/**
 * A tensor over a plain DLTensor's memory, without a copy. `flags` are DLPACK_FLAG_BITMASK_* bits, or 0.
 *
 * The shape and strides are copied. The data must stay valid until the last handle, view and export is
 * gone, which `destructor` reports if it is not NULL.
 */
TENPORT_API tenport_status_t tenport_dlpack_borrow(const DLTensor *dl_tensor,
                                                   uint64_t flags,
                                                   void *user_data,
                                                   tenport_destructor_t destructor,
                                                   tenport_tensor_t **out);

/**
 * Fills a DLTensor without allocating. It borrows the tensor's data, shape and strides, and orders streams as
 * tenport_dlpack_export does.
 *
 * `out_flags` gets the DLPACK_FLAG_BITMASK_* bits. It may be NULL, but then a tensor that needs a flag
 * (read-only, or padded sub-byte elements) is refused.
 *
 * Errors: TENPORT_COPY_REQUIRED (what only tenport_dlpack_export can express).
 */
TENPORT_API tenport_status_t tenport_dlpack_fill(const tenport_tensor_t *tensor, DLTensor *out, uint64_t *out_flags);

/** The calling thread's allocator, or NULL. */
TENPORT_API tenport_allocator_t tenport_env_allocator(void);

/**
 * Sets the calling thread's allocator, and returns the previous one. NULL unsets it.
 *
 * Only calls with the `use_allocator` option use it, so that a result is made straight in the caller's
 * framework. The allocator is called on the calling thread. It is asked for a row-major result as it is. For
 * tiles, blocks, other strides and padded sub-byte elements it is asked for a uint8 vector of the stored bytes,
 * which tenport_tensor_view_bytes gives back. A lazy conversion has no memory, and asks for none.
 *
 * Such a call gives TENPORT_INVALID_ARGUMENT if the allocator returns another tensor than it
 * asked for, and TENPORT_OUT_OF_MEMORY (for a "MemoryError") or TENPORT_ABORTED if it fails.
 */
TENPORT_API tenport_allocator_t tenport_env_set_allocator(tenport_allocator_t allocator);

#ifdef __cplusplus
} /* extern "C" */
#endif

#endif /* TENPORT_DLPACK_H */
