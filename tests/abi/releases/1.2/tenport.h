/* Tenport: the tensor boundary between ML compiler runtimes and their frontends.
 * SPDX-License-Identifier: Apache-2.0
 * Generated from src/capi by `make header`. For cffi, bindgen and their like, use tenport_ffi.h.
 *
 * Contents. To reach a section, search for "= " and its title.
 *
 *   Macros                The header's version, and initialisers for structs and dtypes.
 *   Statuses and errors   What a call that can fail returns, and its message.
 *   The library           Its version, its kernel set and its thread count.
 *   Executors             Lend your own threads to long calls, and watch or cancel them.
 *   Dtypes                Element types and their names.
 *   Descriptions          A tensor's dtype, shape and layout, without its data.
 *   Layout notation       Read and write layouts as oneDNN, TVM, cuDNN and XLA spell them.
 *   Tensors               Create or wrap a tensor, and ask its dtype, shape, strides and data.
 *   Views                 Permute, slice, reshape and broadcast without a copy.
 *   Conversions           Change a tensor's dtype and layout in one pass.
 *   Lazy values           Scale, quantise, join and fold tensors as they are read.
 *   DLPack                Take tensors from any framework, and hand them back.
 *   Meshes                Grids of devices, and placements along their axes.
 *   Mesh tensors          Shard, reshard and gather a tensor.
 *   Events                Wait for a transfer, or be called when it ends.
 *   Device contexts       A backend's devices, and how they store tensors.
 *   Transfers             Upload, download and copy between devices.
 *   Custom backends       Make a context of a runtime's own callbacks.
 *   PJRT                  Make a context of a PJRT plugin or client.
 *   Packed weights        Biases, sums and scales that lie beside a prepared weight.
 *   Convolution weights   Prepare a grouped weight and its bias for a kernel.
 *   Plans for ttnn        Find the weight layout that ttnn expects for a layer.
 *   Programs              Plan a conversion once, and run it many times.
 *   Comparisons           Measure how two tensors differ.
 *   Checkpoints           Open safetensors and GGUF files, and save safetensors.
 *   Tensorbin files       Open and save ttnn's cache files.
 *   Announcements         How a runtime describes an op and gives its operands.
 *   Ops                   What a callback can ask and change.
 *   Hooks                 Subscribe to ops, and announce them.
 *   Dumps                 Save a run's ops, and replay them.
 *   Diffs                 Find the first wrong op of a run.
 *
 * These rules hold for every function, unless its own comment says otherwise.
 *
 * Errors.     A call that can fail returns a tenport_status_t, and tenport_last_error() then names
 *             the cause. After a failure, output handles are NULL and the caller's data is as it
 *             was. Any such call gives TENPORT_INVALID_ARGUMENT for a NULL that it does not allow
 *             or for an unknown enumeration value, so comments list only the other errors.
 *             Getters cannot fail, allocate nothing, and give zero or NULL for a NULL handle.
 * Ownership.  Objects are reference-counted. A handle that comes back through an output argument
 *             is the caller's to release. A pointer that a getter returns is borrowed, and lives as
 *             long as the object that was asked. Arguments are borrowed for the call; the library
 *             retains or copies what it keeps. Where a call takes ownership, it does so on success
 *             only, and then runs the deleter exactly once, on any thread.
 * Threads.    Every function may be called from any thread, and objects may be shared and released
 *             across threads. A tensor's description never changes. Its contents are not
 *             synchronised: keep writers away during a call or a transfer.
 * Callbacks.  A callback never runs under a library lock and may call the library. It must not
 *             throw or longjmp.
 * Structs.    A struct that starts with `struct_size` may grow. Initialise your own with TENPORT_INIT,
 *             also one for the library to fill. Zero in a field means its default, and NULL in place of
 *             an options struct means all defaults. A library that is too old for a field that you set
 *             gives TENPORT_UNSUPPORTED. A struct that a callback is handed may be older than your
 *             header: never copy or assign it whole, and ask TENPORT_HAS_FIELD about fields added after 1.0.
 * Growth.     Later releases may add statuses, dtype codes, layouts, device types and placement
 *             kinds, so give each switch over them a `default:`.
 * Units.      Strides count elements. Sizes count bytes.
 */
#ifndef TENPORT_H
#define TENPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ==== Macros =========================================================================================
 * The header's version, and initialisers for structs and dtypes. */

/** The header's major version. A library of the same one, and no older, runs what is compiled with it. */
#define TENPORT_VERSION_MAJOR 1
/** The header's minor version, which rises when declarations are added. */
#define TENPORT_VERSION_MINOR 2
/** The header's patch version. */
#define TENPORT_VERSION_PATCH 0
/** The header's version as text. tenport_version gives that of the library that is running. */
#define TENPORT_VERSION_STRING "1.2.0"

/** Marks every function. Programs link with the shared or the static library without defining anything.
 * On Windows, defining TENPORT_DLL saves a jump in each call of the DLL. CMake's tenport::tenport defines it. */
#if defined(_WIN32) && defined(TENPORT_DLL)
#define TENPORT_API __declspec(dllimport)
#else
#define TENPORT_API
#endif

#ifdef __cplusplus
#define TENPORT_INIT(type) ([] { type value{}; value.struct_size = sizeof value; return value; }())
#define TENPORT_DTYPE(code, bits, lanes) (tenport_dtype_t{code, bits, lanes})
#else
/** Zeroes a struct and sets its size: `tenport_desc_t desc = TENPORT_INIT(tenport_desc_t);` */
#define TENPORT_INIT(type) {.struct_size = sizeof(type)}
/** A tenport_dtype_t, as an expression. */
#define TENPORT_DTYPE(code, bits, lanes) ((tenport_dtype_t){code, bits, lanes})
#endif

/** Whether the struct that `pointer` points at is recent enough to have `field`. */
#define TENPORT_HAS_FIELD(pointer, type, field) \
  ((pointer)->struct_size >= offsetof(type, field) + sizeof((pointer)->field))

/** Stands for a call's default dtype, where it has one. */
#define TENPORT_DTYPE_DEFAULT TENPORT_DTYPE(0, 0, 0)

/* Common dtypes. tenport_dtype_parse gives every other one by name. */
#define TENPORT_BOOL TENPORT_DTYPE(TENPORT_CODE_BOOL, 8, 1)
#define TENPORT_INT8 TENPORT_DTYPE(TENPORT_CODE_INT, 8, 1)
#define TENPORT_INT16 TENPORT_DTYPE(TENPORT_CODE_INT, 16, 1)
#define TENPORT_INT32 TENPORT_DTYPE(TENPORT_CODE_INT, 32, 1)
#define TENPORT_INT64 TENPORT_DTYPE(TENPORT_CODE_INT, 64, 1)
#define TENPORT_UINT8 TENPORT_DTYPE(TENPORT_CODE_UINT, 8, 1)
#define TENPORT_UINT16 TENPORT_DTYPE(TENPORT_CODE_UINT, 16, 1)
#define TENPORT_UINT32 TENPORT_DTYPE(TENPORT_CODE_UINT, 32, 1)
#define TENPORT_UINT64 TENPORT_DTYPE(TENPORT_CODE_UINT, 64, 1)
#define TENPORT_FLOAT16 TENPORT_DTYPE(TENPORT_CODE_FLOAT, 16, 1)
#define TENPORT_FLOAT32 TENPORT_DTYPE(TENPORT_CODE_FLOAT, 32, 1)
#define TENPORT_FLOAT64 TENPORT_DTYPE(TENPORT_CODE_FLOAT, 64, 1)
#define TENPORT_BFLOAT16 TENPORT_DTYPE(TENPORT_CODE_BFLOAT, 16, 1)
#define TENPORT_COMPLEX64 TENPORT_DTYPE(TENPORT_CODE_COMPLEX, 64, 1)
#define TENPORT_COMPLEX128 TENPORT_DTYPE(TENPORT_CODE_COMPLEX, 128, 1)
#define TENPORT_BFLOAT8_B TENPORT_DTYPE(TENPORT_CODE_BLOCK_FLOAT, 8, 1)
#define TENPORT_BFLOAT4_B TENPORT_DTYPE(TENPORT_CODE_BLOCK_FLOAT, 4, 1)
/* ggml's block types, in ggml's byte layout. Its MXFP4 and NVFP4 are not the forms that safetensors files hold. */
#define TENPORT_Q4_0 TENPORT_DTYPE(TENPORT_CODE_GGML + 2, 4, 1)
#define TENPORT_Q4_1 TENPORT_DTYPE(TENPORT_CODE_GGML + 3, 4, 1)
#define TENPORT_Q5_0 TENPORT_DTYPE(TENPORT_CODE_GGML + 6, 5, 1)
#define TENPORT_Q5_1 TENPORT_DTYPE(TENPORT_CODE_GGML + 7, 5, 1)
#define TENPORT_Q8_0 TENPORT_DTYPE(TENPORT_CODE_GGML + 8, 8, 1)
#define TENPORT_Q2_K TENPORT_DTYPE(TENPORT_CODE_GGML + 10, 2, 1)
#define TENPORT_Q3_K TENPORT_DTYPE(TENPORT_CODE_GGML + 11, 3, 1)
#define TENPORT_Q4_K TENPORT_DTYPE(TENPORT_CODE_GGML + 12, 4, 1)
#define TENPORT_Q5_K TENPORT_DTYPE(TENPORT_CODE_GGML + 13, 5, 1)
#define TENPORT_Q6_K TENPORT_DTYPE(TENPORT_CODE_GGML + 14, 6, 1)
#define TENPORT_IQ2_XXS TENPORT_DTYPE(TENPORT_CODE_GGML + 16, 2, 1)
#define TENPORT_IQ2_XS TENPORT_DTYPE(TENPORT_CODE_GGML + 17, 2, 1)
#define TENPORT_IQ3_XXS TENPORT_DTYPE(TENPORT_CODE_GGML + 18, 3, 1)
#define TENPORT_IQ1_S TENPORT_DTYPE(TENPORT_CODE_GGML + 19, 1, 1)
#define TENPORT_IQ4_NL TENPORT_DTYPE(TENPORT_CODE_GGML + 20, 4, 1)
#define TENPORT_IQ3_S TENPORT_DTYPE(TENPORT_CODE_GGML + 21, 3, 1)
#define TENPORT_IQ2_S TENPORT_DTYPE(TENPORT_CODE_GGML + 22, 2, 1)
#define TENPORT_IQ4_XS TENPORT_DTYPE(TENPORT_CODE_GGML + 23, 4, 1)
#define TENPORT_IQ1_M TENPORT_DTYPE(TENPORT_CODE_GGML + 29, 1, 1)
#define TENPORT_TQ1_0 TENPORT_DTYPE(TENPORT_CODE_GGML + 34, 2, 1)
#define TENPORT_TQ2_0 TENPORT_DTYPE(TENPORT_CODE_GGML + 35, 2, 1)
#define TENPORT_MXFP4 TENPORT_DTYPE(TENPORT_CODE_GGML + 39, 4, 1)
#define TENPORT_NVFP4 TENPORT_DTYPE(TENPORT_CODE_GGML + 40, 4, 1)

/* Defined by any release of dlpack.h, or by tenport_dlpack.h. */
struct DLManagedTensor;
struct DLManagedTensorVersioned;

#ifdef __cplusplus
extern "C" {
#endif

/* ==== Statuses and errors ============================================================================
 * What a call that can fail returns, and its message. */

/** The result of a call. Later releases may add values. */
typedef int32_t tenport_status_t;

/** Success. */
#define TENPORT_OK 0

/** An argument is NULL, unknown, inconsistent or beyond a limit. */
#define TENPORT_INVALID_ARGUMENT 1

/** The request is well-formed, but cannot be done for this dtype, device or version. */
#define TENPORT_UNSUPPORTED 2

/** A value does not fit the integer dtype that it is cast to. */
#define TENPORT_OUT_OF_RANGE 3

/** Host or device memory ran out. */
#define TENPORT_OUT_OF_MEMORY 4

/** The caller's buffer is too small. */
#define TENPORT_BUFFER_TOO_SMALL 5

/** The destination is read-only. */
#define TENPORT_READ_ONLY 6

/** Only a copy could give the result, and the call makes none. */
#define TENPORT_COPY_REQUIRED 7

/** There is no such file, tensor name or device. */
#define TENPORT_NOT_FOUND 8

/** The operating system failed to read or write a file. */
#define TENPORT_IO_ERROR 9

/** A file is truncated, damaged or of another kind. */
#define TENPORT_BAD_FILE 10

/** The data is not in this process: an absent shard, or an operand that the runtime cannot give. */
#define TENPORT_UNAVAILABLE 11

/** The call would have to wait, inside a completion callback. */
#define TENPORT_WOULD_BLOCK 12

/** A wait ended before its event completed. */
#define TENPORT_TIMED_OUT 13

/** A device backend failed. */
#define TENPORT_DEVICE_ERROR 14

/** A callback stopped the work, or the work was abandoned. */
#define TENPORT_ABORTED 15

/** A bug in the library. */
#define TENPORT_INTERNAL_ERROR 16

/** Values are not as close to the expected ones as they should be. */
#define TENPORT_MISMATCH 17

/**
 * Frees the `user_data` that came with a callback or a buffer. It runs once, on any thread. NULL means
 * that there is nothing to free.
 */
typedef void (*tenport_destructor_t)(void *user_data);

/**
 * The message of the calling thread's last failed call, or "" if none has failed. Never NULL.
 *
 * The string is borrowed, and valid until this thread's next failing call. It is safe to print: the control characters
 * of a file or a path are escaped.
 */
TENPORT_API const char *tenport_last_error(void);

/** The `errno` behind the calling thread's last failed call, such as ENOSPC, or 0 if the operating system had no part in it. */
TENPORT_API int32_t tenport_last_errno(void);

/** The name of a status, such as "TENPORT_OK", as a static string. */
TENPORT_API const char *tenport_status_name(tenport_status_t status);

/**
 * Lets a callback fail as the library's calls do: `return tenport_set_last_error(TENPORT_ABORTED, "why");`.
 *
 * Copies `message`, which may be NULL or the last error itself, to this thread's last error, and returns
 * `status`. An unknown status becomes TENPORT_ABORTED. TENPORT_OK changes nothing.
 */
TENPORT_API tenport_status_t tenport_set_last_error(tenport_status_t status, const char *message);

/* ==== The library ====================================================================================
 * Its version, its kernel set and its thread count. */

/**
 * The version of the library that is running, such as "1.2.0", as a static string.
 * TENPORT_VERSION_STRING is the version of the header.
 */
TENPORT_API const char *tenport_version(void);

/**
 * The kernel set in use, "avx512", "avx2", "neon" or "portable", as a static string. It is chosen once: the one that
 * TENPORT_ISA in the environment names, if the processor can run it, or else the best. Results do not depend on it.
 */
TENPORT_API const char *tenport_isa(void);

/**
 * Succeeds unless another copy of Tenport is loaded in this process. Each copy has its own global hooks, so callbacks
 * on one never hear the ops that are announced to another. It finds shared and static copies of release 1.1
 * or later. It looks anew at each call, so call it once the runtimes are loaded.
 *
 * Errors: TENPORT_UNSUPPORTED (the message names each file that holds a copy).
 */
TENPORT_API tenport_status_t tenport_library_check_unique(void);

/** How many threads, the caller's included, a large conversion uses. An executor may have a count of its own. */
TENPORT_API int32_t tenport_threads_count(void);

/**
 * Sets the thread count for the whole process, up to 1024. Results do not depend on it.
 *
 * 0 restores the default: TENPORT_NUM_THREADS from the environment, or else the processors available.
 */
TENPORT_API tenport_status_t tenport_threads_set_count(int32_t count);

/* ==== Executors ======================================================================================
 * Lend your own threads to long calls, and watch or cancel them. */

/** One of the tasks of an executor's `parallel_for`. */
typedef void (*tenport_task_t)(void *context, size_t index);

/**
 * Lends the host's threads to long calls, reports their progress, or does both. A callback that is NULL is taken,
 * with its own `user_data`, from the executor that was pushed before, or else from the process's. Both are called on
 * the thread that called the library, so from several at once. Neither is used by an asynchronous transfer, or while
 * a dump or a live diff takes an op: these work on one thread if there is a `parallel_for`.
 */
typedef struct tenport_executor_t {
  size_t struct_size;
  /**
   * Calls `task(context, index)` for each index below `count`, on any threads and in any order, and returns when all
   * have returned. Tasks never wait for each other, and share out the work as they go, so a late one costs nothing.
   * The library then starts no thread to compute. A forked child does not use its parent's, and works on one thread.
   */
  void (*parallel_for)(void *user_data, size_t count, tenport_task_t task, void *context);
  /** The largest `count`, up to 1024. Default: tenport_threads_count. Without `parallel_for` it must be 0. */
  size_t threads;
  /**
   * Is called before a large conversion, preparation, comparison or save, and then for every 128 MiB or so that it moves.
   * `fraction` is 0 to 1, and starts again with each pass of a call that makes several. Any status but TENPORT_OK
   * cancels the call, which returns that status. It then leaves no result and no file, but a buffer of the caller's
   * may be partly written.
   */
  tenport_status_t (*progress)(void *user_data, double fraction);
  /** The first argument of both callbacks. */
  void *user_data;
  /** Runs once the executor is replaced or popped, and the last call that uses it has ended. */
  tenport_destructor_t destructor;
  /** Not 0 if the threads stay awake between jobs, as OpenMP's do. They then also share jobs too small to wake one for. */
  uint64_t spins;
} tenport_executor_t;

/** Sets the executor of the whole process. NULL goes back to the library's own pool. The struct is copied. */
TENPORT_API tenport_status_t tenport_threads_set_executor(const tenport_executor_t *executor);

/**
 * Gives the calling thread's calls an executor, until tenport_env_pop_executor. The struct is copied.
 *
 * Errors: TENPORT_UNSUPPORTED (in the destructors of a thread that is ending).
 */
TENPORT_API tenport_status_t tenport_env_push_executor(const tenport_executor_t *executor);

/** Ends the calling thread's last tenport_env_push_executor. */
TENPORT_API tenport_status_t tenport_env_pop_executor(void);

/* ==== Dtypes =========================================================================================
 * Element types and their names. */

/** Signed integers. This and the other codes below 128 are DLPack's. */
#define TENPORT_CODE_INT 0

/** Unsigned integers. */
#define TENPORT_CODE_UINT 1

/** IEEE floats: float16, float32 and float64. */
#define TENPORT_CODE_FLOAT 2

/** Opaque handles, which are copied but never cast. */
#define TENPORT_CODE_HANDLE 3

/** bfloat16. */
#define TENPORT_CODE_BFLOAT 4

/** Complex numbers. `bits` counts both parts. */
#define TENPORT_CODE_COMPLEX 5

/** Truth values. */
#define TENPORT_CODE_BOOL 6

/** float8_e3m4, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT8_E3M4 7

/** float8_e4m3, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT8_E4M3 8

/** float8_e4m3b11fnuz, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT8_E4M3B11FNUZ 9

/** float8_e4m3fn, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT8_E4M3FN 10

/** float8_e4m3fnuz, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT8_E4M3FNUZ 11

/** float8_e5m2, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT8_E5M2 12

/** float8_e5m2fnuz, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT8_E5M2FNUZ 13

/** float8_e8m0fnu, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT8_E8M0FNU 14

/** float6_e2m3fn, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT6_E2M3FN 15

/** float6_e3m2fn, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT6_E3M2FN 16

/** float4_e2m1fn, as in ml_dtypes. */
#define TENPORT_CODE_FLOAT4_E2M1FN 17

/** Complex numbers whose parts are bfloat16. */
#define TENPORT_CODE_BCOMPLEX 18

/** bfloat8_b and bfloat4_b: 16 elements share an exponent. They exist only in tiles. */
#define TENPORT_CODE_BLOCK_FLOAT 128

/**
 * A block type of ggml's, such as q4_k, has this code plus its `ggml_type`. Its `bits` are those of one element's code,
 * without the scales. Its tensors are strided and hold whole blocks. They can be read and copied, but not encoded.
 */
#define TENPORT_CODE_GGML 160

/** Room for any dtype's name and its terminating NUL. */
#define TENPORT_DTYPE_NAME_SIZE 32

/**
 * An element type, laid out and numbered as DLPack's DLDataType. All zero means "the default" where a
 * call has one.
 */
typedef struct tenport_dtype_t {
  /** A TENPORT_CODE_* value. */
  uint8_t code;
  /** The width of one lane. */
  uint8_t bits;
  /** 1, except in vector dtypes, which are copied but never cast. */
  uint16_t lanes;
} tenport_dtype_t;

/**
 * The dtype that NumPy, ml_dtypes or ttnn calls `name`: "float32", "float8_e4m3fn", "bfloat8_b". ggml's block types
 * may be in any case, so "q4_K" from ggml_type_name gives q4_k.
 * A vector dtype ends in its lanes: "float4_e2m1fn_x2".
 */
TENPORT_API tenport_status_t tenport_dtype_parse(const char *name,
                                                 tenport_dtype_t *out);

/**
 * Writes a dtype's name, with its NUL, into `buffer`. TENPORT_DTYPE_NAME_SIZE bytes are always enough.
 *
 * Errors: TENPORT_BUFFER_TOO_SMALL.
 */
TENPORT_API tenport_status_t tenport_dtype_name(tenport_dtype_t dtype, char *buffer, size_t size);

/* ==== Descriptions ===================================================================================
 * A tensor's dtype, shape and layout, without its data. */

/** The most dimensions that a tensor or a mesh can have. */
#define TENPORT_MAX_RANK 64

/** The most dimensions of a blocked layout, and the most inner blocks. */
#define TENPORT_MAX_BLOCKS 12

/** Stands in `tenport_desc_t.strides` for a tiled or blocked tensor. No tensor can be indexed with it. */
#define TENPORT_NO_STRIDE -9223372036854775807

/** Host memory: DLPack's kDLCPU. */
#define TENPORT_DEVICE_CPU 1

/** How elements are stored. Later releases may add values. */
typedef int32_t tenport_layout_t;

/** Only as an input: tiles for a block float, blocked or strided if that is given, otherwise row-major. */
#define TENPORT_LAYOUT_DEFAULT 0

/** Contiguous, the last dimension varying fastest. */
#define TENPORT_LAYOUT_ROW_MAJOR 1

/** Any other strides: permuted, gapped, zero or negative. */
#define TENPORT_LAYOUT_STRIDED 2

/** The last two dimensions are padded and cut into tiles. There are no strides. */
#define TENPORT_LAYOUT_TILE 3

/**
 * Dimensions are padded and cut into inner blocks, as in oneDNN and XLA. There are no strides.
 * A layout that is given without blocks is reported as row-major or strided.
 */
#define TENPORT_LAYOUT_BLOCKED 4

/** Where memory is, laid out and numbered as DLPack's DLDevice. Every DLPack device type is carried through. */
typedef struct tenport_device_t {
  /** A DLDeviceType. As an input, 0 means TENPORT_DEVICE_CPU. */
  int32_t device_type;
  /** Which device of that type it is. */
  int32_t device_id;
} tenport_device_t;

/** An inner block: index i of dimension `dim` lies at entry i / step % length of it. */
typedef struct tenport_block_t {
  /** The dimension that the block cuts. */
  int32_t dim;
  /** The number of entries in the block. */
  int32_t length;
  /**
   * The indices from one entry to the next. Default: the product of the lengths of the dimension's later blocks,
   * as in oneDNN.
   */
  int32_t step;
} tenport_block_t;

/**
 * Everything about a tensor but its data. It is a plain value: copy it freely.
 *
 * As an input, `dtype`, `rank` and `shape` are enough for a row-major host tensor. A description that the
 * library filled can be passed back as it is.
 */
typedef struct tenport_desc_t {
  size_t struct_size;
  /** The type of the stored elements. */
  tenport_dtype_t dtype;
  /** How the elements are stored. */
  tenport_layout_t layout;
  /** Where the memory is. Default: the host. */
  tenport_device_t device;
  /** Nonzero if the data must not be written. */
  uint32_t read_only;
  /** Nonzero if each element of a sub-byte dtype has a byte to itself. Otherwise they are packed, low bits first. */
  uint32_t subbyte_padded;
  /** For tiles: 1, 2, 4, 8, 16 or 32. Default 32. */
  int32_t tile_height;
  /** For tiles: 16 or 32. Default 32. */
  int32_t tile_width;
  /** The number of dimensions. A scalar has 0. */
  int32_t rank;
  /** The entries of `padded_shape`: `rank`, but at least 2 for tiles. Default: the least padding. */
  int32_t padded_rank;
  /**
   * From the data pointer to element [0, ..., 0], in bits. The library gives 0, except where a packed view
   * starts inside a byte, or where the data pointer is a handle (OpenCL, Vulkan, Metal).
   */
  uint64_t bit_offset;
  /** Output only: the product of `shape`. */
  int64_t element_count;
  /** Output only: the stored bytes, from the lowest address to the highest. */
  size_t byte_size;
  /** The logical extents, without padding. The first `rank` entries count. */
  int64_t shape[TENPORT_MAX_RANK];
  /** The distance between neighbours in each dimension, in elements. TENPORT_NO_STRIDE for tiles and blocks. */
  int64_t strides[TENPORT_MAX_RANK];
  /** The shape with the padding of tiles or blocks. The same as `shape` for other layouts. */
  int64_t padded_shape[TENPORT_MAX_RANK];
  /**
   * For a device tensor that a layout policy stores as another dtype: the one that it had, and that
   * conversions give by default. Otherwise zero.
   */
  tenport_dtype_t logical_dtype;
  /** Output only: as tenport_tensor_element_bits. */
  uint32_t element_bits;
  /** For the blocked layout: the entries of `blocks`. It is oneDNN's inner_nblks. */
  size_t block_count;
  /** The outermost first, as oneDNN's inner_idxs and inner_blks. Together they make a cell, which has no gaps. */
  tenport_block_t blocks[TENPORT_MAX_BLOCKS];
  /**
   * The dimensions in which cells follow each other, the outermost first. Default: that of `outer_strides`,
   * or else 0, 1, 2 and so on.
   */
  int32_t outer_order[TENPORT_MAX_BLOCKS];
  /** From one cell to the next in each dimension, in elements, as oneDNN's strides. Default: no gaps. */
  int64_t outer_strides[TENPORT_MAX_BLOCKS];
  /**
   * Input only: nonzero if `strides` count bytes, as ggml's `nb` do in reverse order. For a dtype of ggml's the last
   * one goes from block to block. tenport_desc_complete turns them into elements.
   */
  uint32_t strides_in_bytes;
  /** Output only: the elements that are encoded together in a block float or a type of ggml's. 0 for other dtypes. */
  uint16_t encoded_block_elements;
  /** Output only: the bytes of those elements, with their scales. */
  uint16_t encoded_block_bytes;
} tenport_desc_t;

/**
 * Checks a description and fills in what follows from it: layout, strides, padding, element count and byte size.
 * Strides and padding that are set count as given, so zero them before completing it again with another shape.
 */
TENPORT_API tenport_status_t tenport_desc_complete(tenport_desc_t *desc);

/* ==== Layout notation ================================================================================
 * Read and write layouts as oneDNN, TVM, cuDNN and XLA spell them. */

/** The bytes of a `layout_tag` field, with its NUL. */
#define TENPORT_MAX_TAG_SIZE 96

/**
 * Gives a description, which has its dtype and shape, the layout that `tag` spells, and completes it.
 * The tag is oneDNN's, in plain letters ("aBcd16b") or with names ("nChw16c", "gOIhw4i16o4i"), benchdnn's for any
 * rank ("aBx16b"), TVM's ("NCHW16c", "OIHW8i8o"), cuDNN's for a filter ("KRSC"), or XLA's layout
 * ("{1,0:T(8,128)(2,1)}"). The message for a bad one names the character at fault.
 *
 * Errors: TENPORT_UNSUPPORTED (a tile with more dimensions than the tensor, or that does not divide the one before).
 */
TENPORT_API tenport_status_t tenport_desc_parse_layout(tenport_desc_t *desc,
                                                       const char *tag);

/**
 * As tenport_desc_parse_layout, from the arrays of a PJRT_Buffer_MemoryLayout_Tiled: `minor_to_major` has an
 * entry for each dimension, and `tile_dims` has the sides of `tile_count` tiles in a row, tile i having
 * `tile_ranks[i]`.
 *
 * Errors: as tenport_desc_parse_layout.
 */
TENPORT_API tenport_status_t tenport_desc_set_xla_layout(tenport_desc_t *desc,
                                                         const int64_t *minor_to_major,
                                                         const int64_t *tile_dims,
                                                         const size_t *tile_ranks,
                                                         size_t tile_count);

/**
 * Writes the tag of a blocked, permuted or row-major description, with its NUL, into `buffer`.
 * `notation` is "xla", or the names of the dimensions in their logical order: "nchw" or "goihw" for oneDNN's tag, "NCHW"
 * for TVM's, "KCRS" for cuDNN's. NULL gives oneDNN's plain letters, or XLA's layout where oneDNN has no tag.
 *
 * Errors: TENPORT_UNSUPPORTED (ttnn's tiles, gaps, or more than the least padding), TENPORT_BUFFER_TOO_SMALL.
 */
TENPORT_API tenport_status_t tenport_desc_print_layout(const tenport_desc_t *desc,
                                                       const char *notation,
                                                       char *buffer,
                                                       size_t size);

/* ==== Tensors ========================================================================================
 * Create or wrap a tensor, and ask its dtype, shape, strides and data. */

/** One buffer of elements, on the host or on a device. */
typedef struct tenport_tensor_t tenport_tensor_t;

/**
 * A new, writable host tensor that owns a copy of `data`, which `desc` describes as for tenport_tensor_wrap.
 * Tiles are copied as they are; strided data becomes row-major. ggml's blocks are decoded to float32 unless they lie
 * along the last dimension.
 *
 * Errors: TENPORT_BUFFER_TOO_SMALL, TENPORT_OUT_OF_MEMORY, TENPORT_UNSUPPORTED (device memory other than CUDA's).
 */
TENPORT_API tenport_status_t tenport_tensor_create(const tenport_desc_t *desc,
                                                   const void *data,
                                                   size_t size,
                                                   tenport_tensor_t **out);

/**
 * A new, writable host tensor whose every stored bit is zero.
 *
 * Errors: TENPORT_OUT_OF_MEMORY, TENPORT_UNSUPPORTED (`desc` names a device).
 */
TENPORT_API tenport_status_t tenport_tensor_create_zeros(const tenport_desc_t *desc, tenport_tensor_t **out);

/**
 * A tensor over the caller's memory, in any layout, without a copy.
 *
 * Element [0, ..., 0] is `bit_offset` past `data`, as a rule 0, and negative strides reach below it. `size` must
 * cover that offset and the stored bytes, from the lowest address to the highest.
 *
 * On success the tensor owns `user_data`: `destructor` runs
 * when the last handle, view and export is gone, and the memory must stay valid until then. To wrap another
 * tensor's memory, pass a retained reference to it as `user_data` and tenport_tensor_release, cast, as `destructor`.
 * A change to its file is then still noticed, and its stream is kept. Other device memory is ready on tenport_env_stream.
 *
 * Errors: TENPORT_BUFFER_TOO_SMALL.
 */
TENPORT_API tenport_status_t tenport_tensor_wrap(const tenport_desc_t *desc,
                                                 void *data,
                                                 size_t size,
                                                 void *user_data,
                                                 tenport_destructor_t destructor,
                                                 tenport_tensor_t **out);

/** Adds a reference, which the caller releases, and returns `tensor`. NULL gives NULL. */
TENPORT_API tenport_tensor_t *tenport_tensor_retain(const tenport_tensor_t *tensor);

/** Drops a reference. NULL is fine. */
TENPORT_API void tenport_tensor_release(tenport_tensor_t *tensor);

/** The whole description in one call. */
TENPORT_API tenport_status_t tenport_tensor_describe(const tenport_tensor_t *tensor, tenport_desc_t *out);

/**
 * The address of element [0, ..., 0], or of the first tile, on the tensor's device. See also
 * `tenport_desc_t.bit_offset`. For the values whatever the layout, call tenport_tensor_read.
 *
 * NULL until tenport_tensor_ready succeeds, for a lazy value, and for a buffer whose backend does not share its memory.
 * Also for a writable tensor of a file, if a limit such as `ulimit -d` refuses it memory; an export gives the reason.
 */
TENPORT_API void *tenport_tensor_data(const tenport_tensor_t *tensor);

/** The stored bytes, from the lowest address to the highest, with padding, exponents and gaps. */
TENPORT_API size_t tenport_tensor_byte_size(const tenport_tensor_t *tensor);

/** The dtype of the stored elements. */
TENPORT_API tenport_dtype_t tenport_tensor_dtype(const tenport_tensor_t *tensor);

/**
 * The dtype that tenport_tensor_read gives by default. It is the stored one, except that block floats and ggml's types are
 * float32, and that a device tensor keeps the dtype it had before its context's layout policy changed it.
 */
TENPORT_API tenport_dtype_t tenport_tensor_logical_dtype(const tenport_tensor_t *tensor);

/** The bytes of one element. 0 for packed sub-byte dtypes and encoded blocks, whose elements have no address. */
TENPORT_API size_t tenport_tensor_element_size(const tenport_tensor_t *tensor);

/** The bits that one element takes in storage, not counting the scales of an encoded block. */
TENPORT_API size_t tenport_tensor_element_bits(const tenport_tensor_t *tensor);

/** The number of logical elements, without padding. */
TENPORT_API int64_t tenport_tensor_element_count(const tenport_tensor_t *tensor);

/** The number of logical dimensions. */
TENPORT_API int32_t tenport_tensor_rank(const tenport_tensor_t *tensor);

/** The logical extents: tenport_tensor_rank entries, borrowed from the tensor. */
TENPORT_API const int64_t *tenport_tensor_shape(const tenport_tensor_t *tensor);

/**
 * The strides in elements: tenport_tensor_rank entries, borrowed from the tensor.
 * NULL for a tiled or blocked tensor, whose bytes no strides can index.
 */
TENPORT_API const int64_t *tenport_tensor_strides(const tenport_tensor_t *tensor);

/** The rank of the padded shape: the tensor's own, but at least 2 for tiles. */
TENPORT_API int32_t tenport_tensor_padded_rank(const tenport_tensor_t *tensor);

/** The extents with any padding: tenport_tensor_padded_rank entries, borrowed from the tensor. */
TENPORT_API const int64_t *tenport_tensor_padded_shape(const tenport_tensor_t *tensor);

/** Row-major, strided, tiled or blocked. The tile's shape, or the blocks, are in the description. */
TENPORT_API tenport_layout_t tenport_tensor_layout(const tenport_tensor_t *tensor);

/** Where the tensor's memory is. A context's devices may be CPUs too: see tenport_tensor_context. */
TENPORT_API tenport_device_t tenport_tensor_device(const tenport_tensor_t *tensor);

/**
 * The stream on which another library's device memory is ready, such as a cudaStream_t. Views keep it. NULL is the
 * default stream. It is also NULL for host memory and for a context's tensor, which tenport_tensor_ready covers.
 */
TENPORT_API void *tenport_tensor_stream(const tenport_tensor_t *tensor);

/** Whether the data must not be written. */
TENPORT_API bool tenport_tensor_is_read_only(const tenport_tensor_t *tensor);

/** Whether the layout is TENPORT_LAYOUT_ROW_MAJOR. The strides of size-1 dimensions do not matter. */
TENPORT_API bool tenport_tensor_is_contiguous(const tenport_tensor_t *tensor);

/**
 * If the strides permute a dense layout, writes the dimensions from the fastest-varying to the slowest, as
 * XLA's minor_to_major, and returns true. A row-major matrix gives {1, 0}. `out` holds tenport_tensor_rank entries.
 */
TENPORT_API bool tenport_tensor_minor_to_major(const tenport_tensor_t *tensor,
                                               int32_t *out);

/** The reverse of tenport_tensor_minor_to_major, as torch's dim_order. A row-major matrix gives {0, 1}. */
TENPORT_API bool tenport_tensor_dim_order(const tenport_tensor_t *tensor, int32_t *out);

/* ==== Views ==========================================================================================
 * Permute, slice, reshape and broadcast without a copy. */

/**
 * A view whose dimension i is the tensor's dimension `order[i]`. Like every view, it shares the tensor's
 * memory, keeps it alive, and is read-only if the tensor is.
 *
 * Errors: TENPORT_COPY_REQUIRED (a tiled tensor).
 */
TENPORT_API tenport_status_t tenport_tensor_permute(const tenport_tensor_t *tensor,
                                                    const int32_t *order,
                                                    int32_t rank,
                                                    tenport_tensor_t **out);

/**
 * A view of `count` entries of dimension `dim`: `start`, `start + step` and so on. `step` may be negative.
 * One that cuts the blocks of a ggml dtype in host memory is a lazy value of float32.
 *
 * Errors: TENPORT_COPY_REQUIRED (a tiled tensor, unless the slice is one run of whole matrices).
 */
TENPORT_API tenport_status_t tenport_tensor_slice(const tenport_tensor_t *tensor,
                                                  int32_t dim,
                                                  int64_t start,
                                                  int64_t count,
                                                  int64_t step,
                                                  tenport_tensor_t **out);

/**
 * A view with another shape and the same row-major order of elements. One extent may be -1, for "the rest".
 * One that cuts the blocks of a ggml dtype in host memory is a lazy value of float32.
 *
 * Errors: TENPORT_COPY_REQUIRED (strides that cannot express the shape; a tiled tensor, unless only leading 1s come
 * or go, or the last two extents stay and no padding lies between the matrices).
 */
TENPORT_API tenport_status_t tenport_tensor_reshape(const tenport_tensor_t *tensor,
                                                    const int64_t *shape,
                                                    int32_t rank,
                                                    tenport_tensor_t **out);

/**
 * A read-only view that repeats size-1 and missing leading dimensions, as NumPy's broadcast_to.
 *
 * Errors: TENPORT_COPY_REQUIRED (a tiled tensor).
 */
TENPORT_API tenport_status_t tenport_tensor_broadcast(const tenport_tensor_t *tensor,
                                                      const int64_t *shape,
                                                      int32_t rank,
                                                      tenport_tensor_t **out);

/**
 * A view of the same bits whose elements have `lanes` lanes. The last dimension grows or shrinks to match, so
 * with 1, float4_e2m1fn_x2 [4, 8] is float4_e2m1fn [4, 16], which can be cast. With 2 it is the other way round.
 *
 * Errors: TENPORT_COPY_REQUIRED (tiles, padded sub-byte elements, or a last dimension that is not contiguous).
 */
TENPORT_API tenport_status_t tenport_tensor_view_lanes(const tenport_tensor_t *tensor,
                                                       uint16_t lanes,
                                                       tenport_tensor_t **out);

/** A uint8 view of the stored bytes of any layout, from the lowest address to the highest. */
TENPORT_API tenport_status_t tenport_tensor_view_bytes(const tenport_tensor_t *tensor, tenport_tensor_t **out);

/**
 * A view that is ready on `stream`, which is made to wait for the work that is queued on the tensor's own. The host does
 * not wait. The view no longer needs the old stream. A host tensor is returned as it is, and so is a
 * context's, for which you wait with tenport_tensor_ready.
 *
 * Errors: TENPORT_UNSUPPORTED (another stream of a device that is not CUDA's, or no driver), TENPORT_DEVICE_ERROR.
 */
TENPORT_API tenport_status_t tenport_tensor_view_on_stream(const tenport_tensor_t *tensor,
                                                           void *stream,
                                                           tenport_tensor_t **out);

/**
 * Says that the work which is queued on `stream` uses the tensor, such as a kernel that writes an export. The tensor's own
 * stream is made to wait for it, and so are later transfers and exports of a CUDA context's tensor. The host does not wait.
 *
 * Errors: TENPORT_UNSUPPORTED (a device or a context that is not CUDA's, or no driver), TENPORT_DEVICE_ERROR.
 */
TENPORT_API tenport_status_t tenport_tensor_record_stream(const tenport_tensor_t *tensor,
                                                          void *stream);

/* ==== Conversions ====================================================================================
 * Change a tensor's dtype and layout in one pass. */

/**
 * The dtype and layout of a result, and how values are rounded on the way.
 *
 * Floats round to nearest, ties to even, once. Floats become integers toward zero. Complex to real is refused.
 */
typedef struct tenport_convert_options_t {
  size_t struct_size;
  /** Default: the source's (before any layout policy), but float32 for block floats that leave their tiles. */
  tenport_dtype_t dtype;
  /**
   * Row-major, tiled or blocked. Default: blocked if there is a `layout_tag`, tiled if `dtype` is a block float,
   * otherwise row-major.
   */
  tenport_layout_t layout;
  /** For tiles: the rows of one. Default 32. */
  int32_t tile_height;
  /** For tiles: the columns of one. Default 32. */
  int32_t tile_width;
  /**
   * The value in the padding. With 0, tiles that are copied as they are keep their padding.
   * In a block float it counts toward the shared exponent, so a huge one wipes out the values beside it.
   */
  double pad_value;
  /**
   * Nonzero clamps what an integer dtype cannot hold (NaN gives 0) instead of failing, and clamps
   * overflow in 8-, 6- and 4-bit floats.
   */
  uint32_t saturate;
  /** Nonzero packs block floats with ties away from zero. No effect on any other result. */
  uint32_t ties_away;
  /** Nonzero gives each element of a sub-byte dtype a byte to itself. */
  uint32_t subbyte_padded;
  /**
   * Nonzero allocates the result, or each shard, through this thread's allocator, if one is set: see
   * tenport_env_set_allocator.
   */
  uint32_t use_allocator;
  /** For the blocked layout: a string such as "nChw16c", as tenport_desc_parse_layout takes. */
  char layout_tag[TENPORT_MAX_TAG_SIZE];
} tenport_convert_options_t;

/**
 * Writes the logical values row-major into `buffer`, as `dtype`, in one pass from any layout.
 * TENPORT_DTYPE_DEFAULT gives tenport_tensor_logical_dtype. Sub-byte elements come packed.
 *
 * Errors: as tenport_tensor_convert_into.
 */
TENPORT_API tenport_status_t tenport_tensor_read(const tenport_tensor_t *tensor,
                                                 tenport_dtype_t dtype,
                                                 void *buffer,
                                                 size_t size);

/**
 * Describes what tenport_tensor_convert would make of such a tensor, without any data.
 *
 * Errors: TENPORT_UNSUPPORTED (no such cast).
 */
TENPORT_API tenport_status_t tenport_desc_convert(const tenport_desc_t *desc,
                                                  const tenport_convert_options_t *options,
                                                  tenport_desc_t *out);

/**
 * A new host tensor with the same values in another dtype and layout, made in one pass. It is always a copy.
 *
 * Errors: TENPORT_OUT_OF_RANGE (the message gives the first index), TENPORT_OUT_OF_MEMORY,
 * TENPORT_UNSUPPORTED (no such cast, or device memory that is neither a context's nor CUDA's).
 */
TENPORT_API tenport_status_t tenport_tensor_convert(const tenport_tensor_t *tensor,
                                                    const tenport_convert_options_t *options,
                                                    tenport_tensor_t **out);

/**
 * Writes the bytes of tenport_tensor_convert's result into `buffer`, which must not overlap the tensor.
 * A cast that can overflow is checked beforehand, so a failure leaves the buffer as it was.
 * Only cancelling, or the failed download of a device tensor, may leave it partly written.
 *
 * Errors: TENPORT_BUFFER_TOO_SMALL, and those of tenport_tensor_convert.
 */
TENPORT_API tenport_status_t tenport_tensor_convert_into(const tenport_tensor_t *tensor,
                                                         const tenport_convert_options_t *options,
                                                         void *buffer,
                                                         size_t size);

/**
 * Writes the tensor's values into `destination`, a host or CUDA tensor of the same shape in any dtype and layout.
 * Its elements must not overlap each other, nor its address range, gaps included, the source's. `options`
 * gives the rounding and the pad value; a dtype or a layout in it must be the destination's.
 *
 * Errors: TENPORT_READ_ONLY, and those of tenport_tensor_convert.
 */
TENPORT_API tenport_status_t tenport_tensor_copy_to(const tenport_tensor_t *tensor,
                                                    const tenport_convert_options_t *options,
                                                    tenport_tensor_t *destination);

/* ==== Lazy values ====================================================================================
 * Scale, quantise, join and fold tensors as they are read. */

/** The rest of `(value - zero_point) * scale + offset`. A tensor that is NULL is left out of the formula. */
typedef struct tenport_scale_options_t {
  size_t struct_size;
  /** What is subtracted before scaling. */
  const tenport_tensor_t *zero_point;
  /** What is added after scaling. */
  const tenport_tensor_t *offset;
  /**
   * The extents, in the last `block_rank` dimensions, of the values that share a scale. The last block of a
   * dimension may be short. Default: 1 in every dimension.
   */
  const int64_t *block;
  /** The entries of `block`. */
  int32_t block_rank;
  /** What the values round through: float32, which is the default, or a narrower float. */
  tenport_dtype_t dtype;
  /** Nonzero divides by the scale. */
  uint64_t divide;
} tenport_scale_options_t;

/** The options of tenport_tensor_quantize. */
typedef struct tenport_quantize_options_t {
  size_t struct_size;
  /**
   * The caller's own scales, which must be positive: a vector with one for each channel, or if `dim` is -1 one
   * for the whole tensor. Default: the largest magnitude over 127, but at least FLT_EPSILON.
   */
  const tenport_tensor_t *scale;
} tenport_quantize_options_t;

/** The arguments of ttnn.from_torch that decide how it rounds. */
typedef struct tenport_ttnn_rounding_options_t {
  size_t struct_size;
  /** What the padding of tiles is to hold. */
  double pad_value;
  /** Nonzero if the memory config is sharded. */
  uint64_t is_sharded;
} tenport_ttnn_rounding_options_t;

/**
 * Whether the tensor is a lazy value: a read-only host tensor without memory, whose values are computed from other
 * tensors each time that they are read. It keeps those alive, and sees later writes to them.
 *
 * Every call that reads a tensor takes one, and its permutations, slices, reshapes and broadcasts are lazy too.
 * tenport_tensor_data gives NULL, an export makes a copy, and whatever needs its bytes gives TENPORT_COPY_REQUIRED.
 * A tensor that is on a device, or is being filled, is waited for and downloaded when a lazy value is made from it.
 */
TENPORT_API bool tenport_tensor_is_lazy(const tenport_tensor_t *tensor);

/**
 * The lazy value `(tensor - zero_point) * scale + offset`. The operands and each step are rounded to float32,
 * and the result to the options' dtype, as torch does.
 *
 * In each dimension the scale, the zero point and the offset have an entry for each block, or one for all.
 * Leading dimensions may be missing. All may be lazy, and of any real dtype and layout. `scale` may be NULL.
 *
 * Errors: TENPORT_UNSUPPORTED (a dtype that is no real number).
 */
TENPORT_API tenport_status_t tenport_tensor_scale(const tenport_tensor_t *tensor,
                                                  const tenport_tensor_t *scale,
                                                  const tenport_scale_options_t *options,
                                                  tenport_tensor_t **out);

/**
 * Symmetric codes of `dtype`, which must be int8, as a lazy value, and their float32 scales: a vector with one for each
 * entry of `dim`, or a scalar if `dim` is -1. A code is the float32 value times the reciprocal of its scale, rounded
 * to nearest with ties to even and clamped, as in torch's quantize_per_channel and quantize_per_tensor.
 *
 * The tensor is read now, for the scales and to refuse a NaN or an infinity. Later writes to it change the codes,
 * but not the scales.
 *
 * Errors: TENPORT_UNSUPPORTED (another dtype, or a tensor of no real numbers).
 */
TENPORT_API tenport_status_t tenport_tensor_quantize(const tenport_tensor_t *tensor,
                                                     tenport_dtype_t dtype,
                                                     int32_t dim,
                                                     const tenport_quantize_options_t *options,
                                                     tenport_tensor_t **out_codes,
                                                     tenport_tensor_t **out_scale);

/** A lazy value that joins tensors of one logical dtype, in any layouts, along their dimension `dim`. */
TENPORT_API tenport_status_t tenport_tensor_concat(tenport_tensor_t *const *tensors,
                                                   size_t count,
                                                   int32_t dim,
                                                   tenport_tensor_t **out);

/** A lazy value that joins tensors of one logical dtype and shape along a new dimension `dim`. */
TENPORT_API tenport_status_t tenport_tensor_stack(tenport_tensor_t *const *tensors,
                                                  size_t count,
                                                  int32_t dim,
                                                  tenport_tensor_t **out);

/**
 * What tenport_tensor_convert would give, as a lazy value. Saving it converts a few MiB at a time, and reports a
 * value that does not fit. Any other reader makes the whole result first, and it has no views.
 *
 * Errors: TENPORT_UNSUPPORTED (no such cast).
 */
TENPORT_API tenport_status_t tenport_tensor_convert_lazy(const tenport_tensor_t *tensor,
                                                         const tenport_convert_options_t *options,
                                                         tenport_tensor_t **out);

/**
 * The values that from_torch of ttnn 0.81.1 converts to `dtype`, so that converting them gives its bytes. It packs block floats
 * through bfloat16 from float16, float64, int16 and 64-bit integers, and from every source if the memory config is
 * sharded. Integers of 32 bits or more reach bfloat16 through float32.
 *
 * The result is a lazy value, or the tensor itself. `out_pad_value` may be NULL, and gets the pad value as ttnn rounds it.
 *
 * Errors: TENPORT_UNSUPPORTED (a dtype that is no real number), TENPORT_OUT_OF_RANGE (the pad value).
 */
TENPORT_API tenport_status_t tenport_tensor_round_as_ttnn(const tenport_tensor_t *tensor,
                                                          tenport_dtype_t dtype,
                                                          const tenport_ttnn_rounding_options_t *options,
                                                          tenport_tensor_t **out,
                                                          double *out_pad_value);

/**
 * A batch norm in inference, `(x - mean) / sqrt(variance + epsilon) * scale + shift`, and the layer before it.
 * Each tensor is a vector with an entry for each output channel.
 */
typedef struct tenport_batch_norm_t {
  size_t struct_size;
  /** The running mean. */
  const tenport_tensor_t *mean;
  /** The running variance. */
  const tenport_tensor_t *variance;
  /** The norm's weight. Default: ones. */
  const tenport_tensor_t *scale;
  /** The norm's bias. Default: zeros. */
  const tenport_tensor_t *shift;
  /** The weight's dimension of output channels: 1 in a transposed convolution. */
  int32_t dim;
  /** The dtype of both results. Default: the weight's if that is bfloat16 or float16, and otherwise float32. */
  tenport_dtype_t dtype;
  /** The groups of a transposed convolution, in whose weight `dim` lists one group's channels. Default 1. */
  int64_t groups;
} tenport_batch_norm_t;

/**
 * The weight and the bias of one convolution or linear layer that does the work of such a layer and the batch norm
 * after it. The weight is a lazy value. `bias` may be NULL. The arithmetic is float32, in torch's order.
 */
TENPORT_API tenport_status_t tenport_tensor_fold_batch_norm(const tenport_tensor_t *weight,
                                                            const tenport_tensor_t *bias,
                                                            const tenport_batch_norm_t *norm,
                                                            double epsilon,
                                                            tenport_tensor_t **out_weight,
                                                            tenport_tensor_t **out_bias);

/**
 * The weight that weight normalisation keeps as a direction (torch's weight_v) and a magnitude (weight_g), as a lazy
 * value. The direction is read now for its norm, which is over all dimensions but `dim`, or over all if that is -1.
 * The default `dtype` is as in tenport_batch_norm_t.
 */
TENPORT_API tenport_status_t tenport_tensor_fold_weight_norm(const tenport_tensor_t *direction,
                                                             const tenport_tensor_t *magnitude,
                                                             int32_t dim,
                                                             tenport_dtype_t dtype,
                                                             tenport_tensor_t **out);

/* ==== DLPack =========================================================================================
 * Take tensors from any framework, and hand them back. */

/** When an import or an export copies. */
typedef int32_t tenport_copy_policy_t;

/** Only if the memory cannot be shared as it is. */
#define TENPORT_COPY_IF_NEEDED 0

/** Never: the call gives TENPORT_COPY_REQUIRED instead. */
#define TENPORT_COPY_NEVER 1

/** Always, to row-major host memory. */
#define TENPORT_COPY_ALWAYS 2

/** What an imported tensor must be like. One that is not is copied, as the policy allows. */
typedef struct tenport_import_options_t {
  size_t struct_size;
  /** When the import copies. Default: only if it must. */
  tenport_copy_policy_t copy;
  /** Nonzero requires row-major strides. */
  uint32_t require_contiguous;
  /** The data's required alignment in bytes: a power of two up to 4096. Default: any. */
  size_t alignment;
} tenport_import_options_t;

/**
 * A tensor over a DLPack tensor's memory, on any device, without a copy unless `options` need one.
 *
 * On success the library owns `managed` and calls its deleter once: at once after a copy, otherwise when
 * the tensor's memory is no longer used. After a failure the caller still owns it. One of the library's own
 * exports is freed at once, and the new tensor keeps its memory.
 *
 * Device memory must be ready on tenport_env_stream, which becomes the tensor's stream.
 *
 * Errors: TENPORT_UNSUPPORTED (another major version, or a copy of device memory; TENPORT_COPY_ALWAYS downloads CUDA's),
 * TENPORT_COPY_REQUIRED, TENPORT_OUT_OF_MEMORY.
 */
TENPORT_API tenport_status_t tenport_dlpack_import(struct DLManagedTensorVersioned *managed,
                                                   const tenport_import_options_t *options,
                                                   tenport_tensor_t **out);

/** As tenport_dlpack_import, for DLPack's unversioned struct. */
TENPORT_API tenport_status_t tenport_dlpack_import_legacy(struct DLManagedTensor *managed,
                                                          const tenport_import_options_t *options,
                                                          tenport_tensor_t **out);

/**
 * A DLPack tensor that keeps the memory alive by itself. The caller owns it, and calls its deleter once.
 *
 * Tiles, and packed views that start inside a byte, need a copy: their logical values are exported
 * row-major (block floats as float32) and flagged as copied. Strides are always present.
 *
 * It waits for the tensor's ready event, so the memory of a context's tensor is then safe on any stream.
 * The CUDA context's tensors are exported in their stored dtype, and are copied only for TENPORT_COPY_ALWAYS.
 * Another CUDA tensor is made safe on tenport_env_stream, which waits for tenport_tensor_stream. The host does not wait.
 *
 * Errors: TENPORT_COPY_REQUIRED, TENPORT_OUT_OF_MEMORY, TENPORT_DEVICE_ERROR, TENPORT_UNSUPPORTED (a copy of another
 * library's device memory, though TENPORT_COPY_ALWAYS downloads CUDA's; or a device that is not CUDA's, if the tensor
 * and the thread have different streams).
 */
TENPORT_API tenport_status_t tenport_dlpack_export(const tenport_tensor_t *tensor,
                                                   tenport_copy_policy_t copy,
                                                   struct DLManagedTensorVersioned **out);

/**
 * As tenport_dlpack_export, for DLPack's unversioned struct. It has no flags, so a read-only tensor and
 * padded sub-byte elements need a copy too.
 */
TENPORT_API tenport_status_t tenport_dlpack_export_legacy(const tenport_tensor_t *tensor,
                                                          tenport_copy_policy_t copy,
                                                          struct DLManagedTensor **out);

/**
 * The calling thread's current stream on a device, or NULL for the default one. A device tensor that this thread
 * imports, borrows or wraps is taken to be ready on that stream, and a CUDA tensor that it exports is made so.
 */
TENPORT_API void *tenport_env_stream(tenport_device_t device);

/**
 * Sets the calling thread's current stream on a device, and returns the previous one. NULL unsets it.
 * The caller keeps owning the stream, which must stay alive for as long as tensors that came on it are used.
 */
TENPORT_API void *tenport_env_set_stream(tenport_device_t device, void *stream);

/**
 * A runtime's entry point that any frontend can call: tensors in, tensors out.
 *
 * `inputs` are borrowed for the call. `outputs` arrive NULL. On success the function has stored a handle in
 * each, and otherwise it returns the status of a failed call or of tenport_set_last_error. Either way, the
 * caller releases every output that is not NULL.
 *
 * During the call, the thread's environment holds the caller's streams (tenport_env_stream) and allocator,
 * so a result made with the `use_allocator` option is born in the caller's framework.
 */
typedef tenport_status_t (*tenport_function_t)(void *user_data,
                                               const tenport_tensor_t *const *inputs,
                                               size_t input_count,
                                               tenport_tensor_t **outputs,
                                               size_t output_count);

/* ==== Meshes =========================================================================================
 * Grids of devices, and placements along their axes. */

/** The most devices that a mesh can have. */
#define TENPORT_MAX_MESH_DEVICES 65536

/** An N-dimensional grid of devices. Shards are numbered in its row-major order. */
typedef struct tenport_mesh_t tenport_mesh_t;

/** What the shards along one mesh axis have to do with each other. Later releases may add values. */
typedef int32_t tenport_placement_kind_t;

/** The devices along the axis hold unrelated values. The mesh tensor has no global shape and cannot be gathered. */
#define TENPORT_PLACEMENT_PER_DEVICE 0

/** The devices along the axis hold the same values. */
#define TENPORT_PLACEMENT_REPLICATE 1

/**
 * Chunks of one tensor dimension, cut as torch.chunk cuts them, with empty shards at the end if it gives too few.
 * Axes that shard the same dimension cut it from the first to the last, each within the chunks of those before.
 */
#define TENPORT_PLACEMENT_SHARD 2

/**
 * This plus an order from 0 to 63 is a shard that cuts after the axes of a lower order, wherever they are in the mesh.
 * Order 0 is the same as TENPORT_PLACEMENT_SHARD, which is what the library gives for it.
 */
#define TENPORT_PLACEMENT_ORDERED_SHARD 256

/** The placement of one mesh axis. */
typedef struct tenport_placement_t {
  /** Whether the axis shards, replicates or is per-device. */
  tenport_placement_kind_t kind;
  /** The tensor dimension that a shard splits. */
  int32_t dim;
} tenport_placement_t;

/**
 * A mesh of `rank` axes. `device_ids` has a distinct id for each device in row-major order, or is NULL
 * to number them from 0.
 */
TENPORT_API tenport_status_t tenport_mesh_create(const int64_t *shape,
                                                 int32_t rank,
                                                 const int32_t *device_ids,
                                                 tenport_mesh_t **out);

/** Adds a reference, which the caller releases, and returns `mesh`. NULL gives NULL. */
TENPORT_API tenport_mesh_t *tenport_mesh_retain(const tenport_mesh_t *mesh);

/** Drops a reference. NULL is fine. */
TENPORT_API void tenport_mesh_release(tenport_mesh_t *mesh);

/** The number of axes. */
TENPORT_API int32_t tenport_mesh_rank(const tenport_mesh_t *mesh);

/** The devices along each axis: tenport_mesh_rank entries, borrowed from the mesh. */
TENPORT_API const int64_t *tenport_mesh_shape(const tenport_mesh_t *mesh);

/** The number of devices, which is also a mesh tensor's number of shards. */
TENPORT_API size_t tenport_mesh_device_count(const tenport_mesh_t *mesh);

/** The device ids in row-major order: tenport_mesh_device_count entries, borrowed from the mesh. */
TENPORT_API const int32_t *tenport_mesh_device_ids(const tenport_mesh_t *mesh);

/** The row-major index of a coordinate of `rank` entries, for tenport_mesh_tensor_shard. */
TENPORT_API tenport_status_t tenport_mesh_index(const tenport_mesh_t *mesh,
                                                const int64_t *coordinate,
                                                int32_t rank,
                                                size_t *out);

/**
 * A mesh of `shape` on some of the mesh's devices, which it takes as ttnn's mappers do: the first corner if the shape
 * fits there, and otherwise the first devices in row-major order. A shape with more devices than the mesh is refused.
 */
TENPORT_API tenport_status_t tenport_mesh_place_as_ttnn(const tenport_mesh_t *mesh,
                                                        const int64_t *shape,
                                                        int32_t rank,
                                                        tenport_mesh_t **out);

/* ==== Mesh tensors ===================================================================================
 * Shard, reshard and gather a tensor. */

/** A mesh, a placement for each of its axes, and a tensor for each of its devices. */
typedef struct tenport_mesh_tensor_t tenport_mesh_tensor_t;

/**
 * A mesh tensor that retains `shards`: one for each device, of one dtype, and NULL where another process
 * holds it.
 *
 * `placements` has an entry for each mesh axis; NULL means per-device on all. Replicas are trusted to hold
 * equal values. `global_shape` may be NULL unless absent shards hide it.
 */
TENPORT_API tenport_status_t tenport_mesh_tensor_create(const tenport_mesh_t *mesh,
                                                        const tenport_placement_t *placements,
                                                        tenport_tensor_t *const *shards,
                                                        size_t shard_count,
                                                        const int64_t *global_shape,
                                                        int32_t global_rank,
                                                        tenport_mesh_tensor_t **out);

/**
 * Spreads a tensor over a mesh. `placements` has an entry for each mesh axis; NULL replicates on all.
 *
 * Shards are views of the tensor, and replicas are one tensor. Tiles are copied, to the host, unless whole
 * matrices are split. Block floats whose last dimension is cut off a multiple of 16 become tiled bfloat16, which keeps
 * every value.
 *
 * Errors: TENPORT_OUT_OF_MEMORY.
 */
TENPORT_API tenport_status_t tenport_tensor_distribute(const tenport_tensor_t *tensor,
                                                       const tenport_mesh_t *mesh,
                                                       const tenport_placement_t *placements,
                                                       tenport_mesh_tensor_t **out);

/**
 * The same values under another mesh and placements, made in one pass from the shards that this process holds.
 *
 * Only the devices with these `device_count` ids get a shard, or all for NULL and 0. If every new shard lies
 * within one old one, they are views, as for tenport_tensor_distribute. Otherwise they are host copies with the same
 * tiles. Block floats become tiled bfloat16 if a seam comes or goes and any lies off a multiple of 16 columns.
 *
 * Errors: TENPORT_UNAVAILABLE (the message lists the absent shards that are needed), TENPORT_NOT_FOUND (a device id),
 * TENPORT_OUT_OF_MEMORY.
 */
TENPORT_API tenport_status_t tenport_mesh_tensor_redistribute(const tenport_mesh_tensor_t *tensor,
                                                              const tenport_mesh_t *mesh,
                                                              const tenport_placement_t *placements,
                                                              const int32_t *device_ids,
                                                              size_t device_count,
                                                              tenport_mesh_tensor_t **out);

/** Adds a reference, which the caller releases, and returns `tensor`. NULL gives NULL. */
TENPORT_API tenport_mesh_tensor_t *tenport_mesh_tensor_retain(const tenport_mesh_tensor_t *tensor);

/** Drops a reference. NULL is fine. */
TENPORT_API void tenport_mesh_tensor_release(tenport_mesh_tensor_t *tensor);

/** The mesh, borrowed from the mesh tensor. */
TENPORT_API const tenport_mesh_t *tenport_mesh_tensor_mesh(const tenport_mesh_tensor_t *tensor);

/** The dtype of every shard. */
TENPORT_API tenport_dtype_t tenport_mesh_tensor_dtype(const tenport_mesh_tensor_t *tensor);

/** The placement of a mesh axis. Zero for an axis that the mesh lacks. */
TENPORT_API tenport_placement_t tenport_mesh_tensor_placement(const tenport_mesh_tensor_t *tensor, int32_t axis);

/**
 * A shard by its row-major index (see tenport_mesh_index), borrowed from the mesh tensor. NULL if it is
 * absent, or beyond the mesh.
 */
TENPORT_API const tenport_tensor_t *tenport_mesh_tensor_shard(const tenport_mesh_tensor_t *tensor, size_t index);

/** Describes the global tensor, with the shards' dtype and tiles. A per-device axis is an invalid argument. */
TENPORT_API tenport_status_t tenport_mesh_tensor_describe(const tenport_mesh_tensor_t *tensor,
                                                          tenport_desc_t *out);

/**
 * Converts every present shard, as tenport_tensor_convert does. Replicas are converted
 * once and share the result.
 *
 * Errors: as tenport_tensor_convert.
 */
TENPORT_API tenport_status_t tenport_mesh_tensor_convert(const tenport_mesh_tensor_t *tensor,
                                                         const tenport_convert_options_t *options,
                                                         tenport_mesh_tensor_t **out);

/**
 * The global tensor as a new host tensor, row-major or tiled, made in one pass from shards of any layout. A
 * per-device axis is an invalid argument. Without a dtype, block floats that go into tiles become bfloat16 if a
 * seam between shards would run through a shared exponent, so that they keep their values.
 *
 * Errors: TENPORT_UNAVAILABLE (the message lists the missing shards), and those of tenport_tensor_convert.
 */
TENPORT_API tenport_status_t tenport_mesh_tensor_gather(const tenport_mesh_tensor_t *tensor,
                                                        const tenport_convert_options_t *options,
                                                        tenport_tensor_t **out);

/**
 * Writes the bytes of tenport_mesh_tensor_gather's result into `buffer`.
 *
 * Errors: TENPORT_BUFFER_TOO_SMALL, and those of tenport_mesh_tensor_gather.
 */
TENPORT_API tenport_status_t tenport_mesh_tensor_gather_into(const tenport_mesh_tensor_t *tensor,
                                                             const tenport_convert_options_t *options,
                                                             void *buffer,
                                                             size_t size);

/** As tenport_tensor_convert_lazy, for every present shard. */
TENPORT_API tenport_status_t tenport_mesh_tensor_convert_lazy(const tenport_mesh_tensor_t *tensor,
                                                              const tenport_convert_options_t *options,
                                                              tenport_mesh_tensor_t **out);

/* ==== Events =========================================================================================
 * Wait for a transfer, or be called when it ends. */

/** A timeout that never ends. */
#define TENPORT_WAIT_FOREVER -1

/** Work that completes once, with a status and a message. */
typedef struct tenport_event_t tenport_event_t;

/**
 * A completion callback. `message` is "" for TENPORT_OK, and is borrowed until the callback returns.
 *
 * It may start transfers and release anything. A call in it that would have to wait, such as reading a
 * device tensor, gives TENPORT_WOULD_BLOCK. It holds up its thread's other completions, so keep it short.
 */
typedef void (*tenport_event_callback_t)(void *user_data, tenport_status_t status, const char *message);

/**
 * A pending event for the caller to complete. If its last reference is released first, it completes with
 * TENPORT_ABORTED; transfers that wait for it hold no reference.
 */
TENPORT_API tenport_status_t tenport_event_create(tenport_event_t **out);

/** Adds a reference, which the caller releases, and returns `event`. NULL gives NULL. */
TENPORT_API tenport_event_t *tenport_event_retain(const tenport_event_t *event);

/** Drops a reference. NULL is fine. A transfer goes on without it, and its callbacks still fire. */
TENPORT_API void tenport_event_release(tenport_event_t *event);

/**
 * Completes an event from tenport_event_create or from a tenport_transfer_t. `message` is copied, and may be
 * NULL. An unknown status counts as TENPORT_DEVICE_ERROR.
 *
 * Callbacks and waiting transfers run in this call, so hold no lock that they might need. Completing an
 * event twice, or one that the library completes, is an invalid argument.
 */
TENPORT_API tenport_status_t tenport_event_complete(tenport_event_t *event,
                                                    tenport_status_t status,
                                                    const char *message);

/** Whether the event has completed, with success or not. It never waits. */
TENPORT_API bool tenport_event_is_complete(const tenport_event_t *event);

/**
 * Waits for the event and gives its status, with its message in tenport_last_error. A negative `timeout_ns`
 * waits forever, and 0 only looks. The event's callbacks may still be running on another thread.
 *
 * Errors: the event's own; TENPORT_TIMED_OUT; TENPORT_WOULD_BLOCK (inside a completion callback);
 * TENPORT_ABORTED (in a forked child, for a transfer that was in flight at the fork).
 */
TENPORT_API tenport_status_t tenport_event_wait(const tenport_event_t *event, int64_t timeout_ns);

/**
 * Calls `callback` exactly once, and then `destructor`, on the thread that completes the event, in the order
 * of adding. If the event is complete already, they run in this call.
 *
 * Callbacks never nest: one that becomes due inside another runs when that one has returned.
 */
TENPORT_API tenport_status_t tenport_event_add_callback(const tenport_event_t *event,
                                                        tenport_event_callback_t callback,
                                                        void *user_data,
                                                        tenport_destructor_t destructor);

/**
 * The event of the transfer that fills the tensor, borrowed from the tensor. For any other tensor it is an
 * event that has succeeded. Reads and exports wait for it by themselves, and fail as it does.
 */
TENPORT_API const tenport_event_t *tenport_tensor_ready(const tenport_tensor_t *tensor);

/* ==== Device contexts ================================================================================
 * A backend's devices, and how they store tensors. */

/**
 * The devices of one backend, and the transfers to and from them. Its tensors and transfers keep it alive.
 *
 * A context does not cross fork(). In the child, using it or reading its tensors gives TENPORT_UNSUPPORTED;
 * releasing them is safe, and new contexts work.
 */
typedef struct tenport_context_t tenport_context_t;

/** The devices of the host backend. */
typedef struct tenport_host_options_t {
  size_t struct_size;
  /** Default 1. */
  size_t device_count;
  /** The bytes that each device holds. Default: no limit. */
  size_t capacity;
} tenport_host_options_t;

/** The options of tenport_context_create_cuda. There are none yet. */
typedef struct tenport_cuda_options_t {
  size_t struct_size;
} tenport_cuda_options_t;

/**
 * Picks how a device stores a tensor, on the thread that starts the transfer. `logical` describes the tensor
 * without strides, and names the device. `stored` starts as all defaults, and left so it keeps the tensor's
 * own dtype and tiles. A status other than TENPORT_OK refuses the transfer,
 * with the message of tenport_set_last_error.
 */
typedef tenport_status_t (*tenport_layout_policy_t)(void *user_data,
                                                    const tenport_desc_t *logical,
                                                    tenport_convert_options_t *stored);

/** The same, and also given the name of the transfer's options, or "". */
typedef tenport_status_t (*tenport_named_layout_policy_t)(void *user_data,
                                                          const char *name,
                                                          const tenport_desc_t *logical,
                                                          tenport_convert_options_t *stored);

/** A context on the built-in backend: CPU devices with ids from 0, each with its own memory and ordered queue. */
TENPORT_API tenport_status_t tenport_context_create_host(const tenport_host_options_t *options,
                                                         tenport_context_t **out);

/**
 * A context on every CUDA device, by its ordinal. It uses their primary contexts, as CUDA's runtime API does, and a
 * buffer is a CUdeviceptr. Conversions pass through pinned memory in pieces, so they need no host copy of the tensor.
 *
 * Errors: TENPORT_UNSUPPORTED (no driver, no device, or a forked child), TENPORT_DEVICE_ERROR.
 */
TENPORT_API tenport_status_t tenport_context_create_cuda(const tenport_cuda_options_t *options,
                                                         tenport_context_t **out);

/** Adds a reference, which the caller releases, and returns `context`. NULL gives NULL. */
TENPORT_API tenport_context_t *tenport_context_retain(const tenport_context_t *context);

/** Drops a reference. NULL is fine. It never waits for transfers, which go on. */
TENPORT_API void tenport_context_release(tenport_context_t *context);

/** The number of devices. */
TENPORT_API size_t tenport_context_device_count(const tenport_context_t *context);

/**
 * A device by its place in the context's list, or zeros beyond the list. Transfers and meshes name it by
 * its `device_id`, which is `index` except where a PJRT plugin numbers its hardware otherwise.
 */
TENPORT_API tenport_device_t tenport_context_device(const tenport_context_t *context, size_t index);

/** The name of that device for people, borrowed from the context. NULL beyond the list. */
TENPORT_API const char *tenport_context_device_name(const tenport_context_t *context, size_t index);

/**
 * Sets the policy for tensors that enter the context from now on. NULL stores them as they are, which is the
 * default. `destructor` runs when the policy has been replaced, or the context is gone, and no call uses it.
 */
TENPORT_API tenport_status_t tenport_context_set_layout_policy(tenport_context_t *context,
                                                               tenport_layout_policy_t policy,
                                                               void *user_data,
                                                               tenport_destructor_t destructor);

/** As tenport_context_set_layout_policy, whose policy it replaces, for one that chooses by the tensor's name. */
TENPORT_API tenport_status_t tenport_context_set_named_layout_policy(tenport_context_t *context,
                                                                     tenport_named_layout_policy_t policy,
                                                                     void *user_data,
                                                                     tenport_destructor_t destructor);

/**
 * A device tensor over a buffer that the runtime has already: a backend table's handle, a PJRT_Buffer, or
 * for the host and CUDA backends an address.
 *
 * `desc` is row-major, tiled or blocked, and its `device.device_id` says where the buffer is. A PJRT buffer knows its
 * device, shape and ready event, so there `desc` may be NULL unless the buffer holds the bytes of tiles.
 * It is described as it lies, so a column-major one has those strides, and a tiled one is blocked. On a device whose
 * memory only downloads see, such as a TPU, tiles are described only if `desc` has them too.
 *
 * `logical_dtype` is what reads restore; TENPORT_DTYPE_DEFAULT means the stored one. `ready` may be NULL if
 * the contents are there. The library never frees the buffer: it calls `destructor` when it is done with it.
 *
 * Errors: TENPORT_NOT_FOUND (the device), TENPORT_UNSUPPORTED (no cast to `logical_dtype`, or a PJRT layout that
 * no description has).
 */
TENPORT_API tenport_status_t tenport_context_wrap_buffer(const tenport_context_t *context,
                                                         const tenport_desc_t *desc,
                                                         tenport_dtype_t logical_dtype,
                                                         void *buffer,
                                                         const tenport_event_t *ready,
                                                         void *user_data,
                                                         tenport_destructor_t destructor,
                                                         tenport_tensor_t **out);

/** The context whose device holds the tensor, borrowed from the tensor. NULL for any other tensor. */
TENPORT_API const tenport_context_t *tenport_tensor_context(const tenport_tensor_t *tensor);

/**
 * A device tensor's buffer, of the kind that tenport_context_wrap_buffer takes, borrowed from the tensor.
 * NULL until tenport_tensor_ready succeeds, for a view, and for a tensor in no context.
 */
TENPORT_API void *tenport_tensor_buffer(const tenport_tensor_t *tensor);

/**
 * Waits only until that buffer exists, which as a rule is when the upload or copy has started. Its contents arrive
 * with tenport_tensor_ready, and PJRT runs a program that is queued on it after them. `timeout_ns` is as for
 * tenport_event_wait. `*out` is borrowed from the tensor: do not destroy it.
 *
 * Errors: those of tenport_event_wait on the ready event; TENPORT_INVALID_ARGUMENT (a view, or a tensor in no context).
 */
TENPORT_API tenport_status_t tenport_tensor_wait_buffer(const tenport_tensor_t *tensor,
                                                        int64_t timeout_ns,
                                                        void **out);

/* ==== Transfers ======================================================================================
 * Upload, download and copy between devices. */

/**
 * How a transfer is named and ordered.
 *
 * A device tensor is a context's, or any CUDA tensor.
 * Every transfer returns at once, and keeps alive what it uses. A call that is refused gives its status by
 * return and starts nothing. After TENPORT_OK, any failure comes through the event alone: a full device
 * (TENPORT_OUT_OF_MEMORY), a value that does not fit (TENPORT_OUT_OF_RANGE), or the backend's own status.
 */
typedef struct tenport_transfer_options_t {
  size_t struct_size;
  /** The tensor's name for error messages, or NULL. It is copied. */
  const char *name;
  /**
   * The transfer starts when all of these, and its tensors' ready events, are complete. If one of them
   * failed, it fails with that status.
   */
  const tenport_event_t *const *wait_for;
  /** The entries of `wait_for`. */
  size_t wait_count;
  /** A hint: which of the backend's streams to use. The CUDA backend has four, and the host and PJRT backends one. */
  int32_t stream;
  /**
   * Nonzero also waits for the transfers started earlier on the device that is written (for a download, the
   * one that is read), whether they fail or not. A backend table is told, and waits for its own work.
   */
  uint32_t after_queued_work;
  /**
   * How an upload or a copy is to be stored, in place of the layout policy's choice. NULL, or all defaults, asks the
   * policy. A `layout_tag` in XLA's notation, or one without blocks, is the device layout of a PJRT buffer: "{0,1}"
   * gives a column-major one. If the plugin makes another, the transfer fails with TENPORT_UNSUPPORTED. Rounding or
   * padding needs a dtype or a layout beside it.
   */
  const tenport_convert_options_t *format;
} tenport_transfer_options_t;

/**
 * Starts copying a host tensor of any layout to a device, converted in one pass as the layout policy says.
 * See tenport_tensor_ready for the result's event.
 *
 * `out_host_done` may be NULL. Its event completes, no later than the ready event, when the library has
 * released `tensor`; whatever its status, the memory may then be reused.
 *
 * Errors: TENPORT_NOT_FOUND (the device), TENPORT_UNSUPPORTED (no such cast, or another library's device memory that
 * is not CUDA's), and the layout policy's.
 */
TENPORT_API tenport_status_t tenport_context_upload(const tenport_context_t *context,
                                                    const tenport_tensor_t *tensor,
                                                    int32_t device_id,
                                                    const tenport_transfer_options_t *options,
                                                    tenport_tensor_t **out,
                                                    tenport_event_t **out_host_done);

/**
 * Starts copying a device tensor to a new buffer on a device of `context`: its own, another, or one of
 * another context. Where the backend has no direct path, the copy is staged through the host. A view, or a
 * tensor from another context, is stored as this context's layout policy says.
 *
 * Errors: as tenport_context_upload.
 */
TENPORT_API tenport_status_t tenport_context_copy(const tenport_context_t *context,
                                                  const tenport_tensor_t *tensor,
                                                  int32_t device_id,
                                                  const tenport_transfer_options_t *options,
                                                  tenport_tensor_t **out);

/**
 * Starts copying a device tensor to a new host tensor, as tenport_tensor_convert would make it. A NULL
 * `format` gives the logical dtype, row-major. See tenport_tensor_ready for the result's event.
 *
 * Errors: TENPORT_UNSUPPORTED (no such cast), TENPORT_OUT_OF_MEMORY.
 */
TENPORT_API tenport_status_t tenport_tensor_download(const tenport_tensor_t *tensor,
                                                     const tenport_convert_options_t *format,
                                                     const tenport_transfer_options_t *options,
                                                     tenport_tensor_t **out);

/**
 * Starts writing the bytes of tenport_tensor_download's result into `buffer`, which must stay valid until the
 * event completes. If the event fails, the buffer may be partly written.
 *
 * Errors: TENPORT_BUFFER_TOO_SMALL, TENPORT_UNSUPPORTED (no such cast).
 */
TENPORT_API tenport_status_t tenport_tensor_download_into(const tenport_tensor_t *tensor,
                                                          const tenport_convert_options_t *format,
                                                          const tenport_transfer_options_t *options,
                                                          void *buffer,
                                                          size_t size,
                                                          tenport_event_t **out);

/**
 * Starts writing the tensor's values into `destination`, which has the same shape and keeps its dtype and
 * layout. One of the two, or both, are device tensors. The destination's ready event stays as it is, so
 * order its readers by the new event.
 *
 * Errors: TENPORT_UNSUPPORTED (a device view, or a backend that cannot fill a buffer, such as PJRT; no such
 * cast), TENPORT_READ_ONLY.
 */
TENPORT_API tenport_status_t tenport_tensor_transfer_to(const tenport_tensor_t *tensor,
                                                        const tenport_transfer_options_t *options,
                                                        tenport_tensor_t *destination,
                                                        tenport_event_t **out);

/**
 * Starts uploading every present shard, concurrently, to the device with its id in the mesh. Shards that are
 * device tensors are copied. `out_ready` may be NULL; its event completes when all the shards' have.
 *
 * Errors: as tenport_context_upload.
 */
TENPORT_API tenport_status_t tenport_context_upload_mesh(const tenport_context_t *context,
                                                         const tenport_mesh_tensor_t *tensor,
                                                         const tenport_transfer_options_t *options,
                                                         tenport_mesh_tensor_t **out,
                                                         tenport_event_t **out_ready);

/**
 * Starts downloading every present shard, concurrently, into new memory. Replicas are downloaded once.
 * `out_ready` may be NULL; its event completes when all the shards' have.
 *
 * Errors: as tenport_tensor_download.
 */
TENPORT_API tenport_status_t tenport_mesh_tensor_download(const tenport_mesh_tensor_t *tensor,
                                                          const tenport_convert_options_t *format,
                                                          const tenport_transfer_options_t *options,
                                                          tenport_mesh_tensor_t **out,
                                                          tenport_event_t **out_ready);

/* ==== Custom backends ================================================================================
 * Make a context of a runtime's own callbacks. */

/**
 * One move of a buffer's stored bytes, for a backend to make. The struct and all that it points to are
 * borrowed until the callback returns, except that `host` and the buffers stay valid until `done` completes.
 */
typedef struct tenport_transfer_t {
  size_t struct_size;
  /**
   * What the buffer's bytes mean: row-major, tiled or blocked, and the same on both sides. Strides are never
   * permuted. A blocked tensor stays blocked, so move the bytes of a layout that you do not know as they are.
   */
  const tenport_desc_t *desc;
  /** The number of bytes to move, which may be 0. */
  size_t size;
  /** The memory that upload and fill read, and that download writes. It may have any alignment. NULL in a copy. */
  void *host;
  /** The buffer that download and copy read, and that fill writes. NULL in an upload. */
  void *buffer;
  /** The device that is written, or in a download the one that is read. */
  int32_t device_id;
  /** In a copy, the device of `buffer`. Otherwise the same as `device_id`. */
  int32_t source_device_id;
  /** The caller's hint. */
  int32_t stream;
  /** Nonzero asks to start only after the runtime's own work that is queued on the device. */
  uint32_t after_queued_work;
  /** The tensor's name, or "". */
  const char *name;
  /**
   * Complete it with tenport_event_complete when the bytes have arrived or never will: in the callback, or
   * after retaining it, later on any thread. Releasing it while it is pending fails the transfer.
   */
  tenport_event_t *done;
  /** In upload and fill, an event that may be completed before `done`, once `host` has been read. Otherwise NULL. */
  tenport_event_t *host_done;
} tenport_transfer_t;

/**
 * A runtime's own devices. The library does the waiting and converting, so the callbacks only move bytes.
 *
 * They are called from any threads at once, also from inside tenport_event_complete. One that returns a status
 * other than TENPORT_OK has started nothing and made no buffer; to give a message, it fails `done` first.
 */
typedef struct tenport_backend_t {
  size_t struct_size;
  /** Devices have ids from 0. Default 1. */
  uint32_t device_count;
  /**
   * A DLDeviceType, if a buffer is what DLPack calls `data` for that type; exports then share it. By default
   * buffers are opaque, tensors report kDLExtDev, and exports download.
   */
  int32_t device_type;
  /** Required. Makes a buffer and starts filling it from `host`. */
  tenport_status_t (*upload)(void *user_data, const tenport_transfer_t *transfer, void **out_buffer);
  /** Required. Starts writing `buffer` to `host`. */
  tenport_status_t (*download)(void *user_data, const tenport_transfer_t *transfer);
  /**
   * Makes a buffer and starts filling it from `buffer`. If it is NULL or returns TENPORT_UNSUPPORTED, the
   * copy is staged through the host.
   */
  tenport_status_t (*copy)(void *user_data, const tenport_transfer_t *transfer, void **out_buffer);
  /** Starts writing `host` into `buffer`. Without it, tenport_tensor_transfer_to cannot write these devices. */
  tenport_status_t (*fill)(void *user_data, const tenport_transfer_t *transfer);
  /**
   * Required. Called once for each buffer that upload or copy made, also if `done` failed, when no tensor or
   * transfer uses it. It runs inside a release or a completion, so it must not wait for the backend's threads.
   */
  void (*free_buffer)(void *user_data, int32_t device_id, void *buffer);
  /**
   * Starts writing `size` bytes of `buffer`, from `offset`, to `host`. If it is NULL, or once it has failed with
   * TENPORT_UNSUPPORTED, reading a view downloads its whole buffer.
   */
  tenport_status_t (*download_range)(void *user_data, const tenport_transfer_t *transfer, size_t offset);
} tenport_backend_t;

/**
 * A context on a runtime's own backend. The table is copied.
 *
 * `destructor` runs when the context, its tensors and its transfers are all gone, and may join the backend's
 * threads: while any transfer or completion callback in the process is unfinished, it gets a thread of its own.
 */
TENPORT_API tenport_status_t tenport_context_create(const tenport_backend_t *backend,
                                                    void *user_data,
                                                    tenport_destructor_t destructor,
                                                    tenport_context_t **out);

/* ==== PJRT ===========================================================================================
 * Make a context of a PJRT plugin or client. */

/** Which field of a tenport_pjrt_option_t holds its value. */
typedef int32_t tenport_pjrt_option_kind_t;

/** `int_value`. */
#define TENPORT_PJRT_OPTION_INT64 0

/** `int_value`, which is true unless it is 0. */
#define TENPORT_PJRT_OPTION_BOOL 1

/** `float_value`. */
#define TENPORT_PJRT_OPTION_FLOAT 2

/** `string_value`. */
#define TENPORT_PJRT_OPTION_STRING 3

/** `list_values`, with `list_count` entries. */
#define TENPORT_PJRT_OPTION_INT64_LIST 4

/** One option for a plugin's client, such as {.name = "cpu_device_count", .int_value = 4}. */
typedef struct tenport_pjrt_option_t {
  /** The plugin's name for the option. */
  const char *name;
  /** Which of the fields below holds the value. */
  tenport_pjrt_option_kind_t kind;
  /** For TENPORT_PJRT_OPTION_FLOAT. */
  float float_value;
  /** For TENPORT_PJRT_OPTION_INT64 and TENPORT_PJRT_OPTION_BOOL. */
  int64_t int_value;
  /** For TENPORT_PJRT_OPTION_STRING. */
  const char *string_value;
  /** For TENPORT_PJRT_OPTION_INT64_LIST. */
  const int64_t *list_values;
  /** The entries of `list_values`. */
  size_t list_count;
} tenport_pjrt_option_t;

/**
 * A context on a new client of the PJRT plugin at `path`, which is opened as dlopen does and stays loaded.
 *
 * Its devices are the client's addressable ones. Tiles, and dtypes that PJRT lacks, are uint8 vectors there.
 *
 * Errors: TENPORT_NOT_FOUND (no such file), TENPORT_BAD_FILE (not a plugin), TENPORT_UNSUPPORTED (its API
 * version), TENPORT_DEVICE_ERROR and TENPORT_OUT_OF_MEMORY (with the plugin's message).
 */
TENPORT_API tenport_status_t tenport_context_create_pjrt(const char *path,
                                                         const tenport_pjrt_option_t *options,
                                                         size_t option_count,
                                                         tenport_context_t **out);

/**
 * A context on a runtime's own `const PJRT_Api *` and `PJRT_Client *`. The library never destroys the client:
 * it calls `destructor` when the context, its tensors and its transfers are all gone, as tenport_context_create does.
 *
 * Errors: TENPORT_UNSUPPORTED (the API version), TENPORT_DEVICE_ERROR.
 */
TENPORT_API tenport_status_t tenport_context_wrap_pjrt(const void *api,
                                                       void *client,
                                                       void *user_data,
                                                       tenport_destructor_t destructor,
                                                       tenport_context_t **out);

/**
 * Says which dtypes the context's plugin takes, for one that fails or aborts on others. Those then travel as uint8
 * vectors, as tiles do, and uint8 is always taken. Call it once, before the context's first tensor.
 *
 * Errors: TENPORT_UNSUPPORTED (another backend).
 */
TENPORT_API tenport_status_t tenport_context_set_pjrt_dtypes(tenport_context_t *context,
                                                             const tenport_dtype_t *dtypes,
                                                             size_t count);

/** The context's `const PJRT_Api *`, or NULL for another backend. */
TENPORT_API const void *tenport_context_pjrt_api(const tenport_context_t *context);

/** The context's `PJRT_Client *`, borrowed from the context, or NULL for another backend. */
TENPORT_API void *tenport_context_pjrt_client(const tenport_context_t *context);

/**
 * A device tensor whose PJRT buffer shares the memory of `tensor`, such as a DLPack import, and keeps it alive.
 * It is on the client's device that has the tensor's DLPack type and id. The layout policy does not apply.
 *
 * For another library's device memory, the plugin is given tenport_env_stream, and the buffer is ready after the
 * work queued there. With no stream set, that work must have finished.
 *
 * Errors: TENPORT_COPY_REQUIRED (strides, sub-byte elements, or host memory that is not 64-byte aligned: upload
 * instead), TENPORT_NOT_FOUND (the device), TENPORT_UNSUPPORTED (another backend, or a plugin without views).
 */
TENPORT_API tenport_status_t tenport_context_pjrt_view(const tenport_context_t *context,
                                                       const tenport_tensor_t *tensor,
                                                       tenport_tensor_t **out);

/* ==== Packed weights =================================================================================
 * Biases, sums and scales that lie beside a prepared weight. */

/** Where a field lies. Fields of one place follow each other in the order in which they are listed. */
typedef int32_t tenport_field_place_t;

/** Before each panel's weights, with an entry for each of its channels. */
#define TENPORT_FIELD_HEAD 0

/** After each panel's weights. */
#define TENPORT_FIELD_TAIL 1

/** After the last panel, from the next multiple of its dtype's size on: [padded groups, padded outputs of a group]. */
#define TENPORT_FIELD_END 2

/** oneDNN's int32 buffers after int8 weights. Both bits give both, in this order. */
typedef uint32_t tenport_compensation_t;

/** -128 times each channel's sum of weights, for a signed input. */
#define TENPORT_COMPENSATION_S8S8 1

/** -1 times that sum, for an input with a zero point. */
#define TENPORT_COMPENSATION_ZERO_POINT 2

/**
 * Side data with an entry for each output channel: values[o] + sum_factor * (the sum of o's stored weights). Channels
 * that only pad get zero.
 */
typedef struct tenport_side_field_t {
  /**
   * A vector for the output channels of all groups. It has the field's dtype; a float field also takes float32 and
   * the weight's dtype. Default: zeros.
   */
  const tenport_tensor_t *values;
  /** The type of each entry. */
  tenport_dtype_t dtype;
  /** Where the entries lie. */
  tenport_field_place_t place;
  /** It must fit int32. Unless it is 0, the weights are int8 and the field is int32. The arithmetic is modulo 2^32. */
  int64_t sum_factor;
} tenport_side_field_t;

/**
 * Weights with side data, as a CPU runtime's kernel reads them. The result is a vector of the weights' dtype that
 * holds all the bytes. A weight of rank 2 is a fully connected layer's. What the layout has no use for is refused.
 *
 * With a `layout_tag`, a panel is one block of the groups and of their outputs, as far as the tag starts with those in order:
 * 8 outputs of a group in "gOhwI8o4i", 16 groups in "Goihw16g", and the whole weight in "hwio".
 *
 * The vectors are read during the call. A program keeps a copy of their values, and writes those on every run. For a
 * mesh they are the whole weight's, which must be replicated or sharded over its output channels.
 */
typedef struct tenport_packing_t {
  size_t struct_size;
  /** For a `layout_tag`: at most 8 fields. */
  const tenport_side_field_t *fields;
  /** The entries of `fields`. */
  size_t field_count;
  /**
   * For a `layout_tag`: what each int8 weight is multiplied by before it is stored and summed, with ties to even. It
   * is 1 or 0.5. Default: 1, but with TENPORT_COMPENSATION_S8S8 what oneDNN takes on this processor, which is 0.5 on
   * x86 without VNNI.
   */
  double scale_adjust;
  /**
   * For a `layout_tag`, and XNNPACK's depthwise layout, whose primary tile it is: zeros follow each panel's weights,
   * up to the size that a kernel of this many taps would give them. Default: the kernel's taps.
   */
  int64_t panel_taps;
  /**
   * XNNPACK's sr, also for a `layout_tag` whose blocks are this many inputs, outputs, and perhaps inputs: at place j of
   * the first block, output n has the inputs of place (j + n) % panel_rotation. Default 1.
   */
  int64_t panel_rotation;
  /** For XNNPACK's layouts, which need it: nr, or a depthwise kernel's channel tile. */
  int64_t panel_outputs;
  /** XNNPACK's kr. Default 1. */
  int64_t panel_inputs;
  /** For XNNPACK's layouts: int32 for int8 weights, and otherwise a float. Default: zeros. */
  const tenport_tensor_t *bias;
  /** For XNNPACK's int8 panels, which need it: input scale * weight scale / output scale, as float32. */
  const tenport_tensor_t *scale;
  /** For XNNPACK's int8 panels: as the kernel sees it, which is 128 more in those that make their input unsigned. */
  int32_t input_zero_point;
  /** For a `layout_tag`: oneDNN's fields, which follow the caller's own. */
  tenport_compensation_t compensation;
} tenport_packing_t;

/* ==== Convolution weights ============================================================================
 * Prepare a grouped weight and its bias for a kernel. */

/** The layout of a prepared weight W[o, c, r, s], with C input channels and an R x S kernel. */
typedef int32_t tenport_weight_layout_t;

/** Tiled [1, 1, rows, cols]: row (r * S + s) * C + c, column o. Padded to blocks of block_h x block_w tiles. */
#define TENPORT_WEIGHT_MATRIX 0

/** Row-major [O, C, kernel...], for 3-D kernels too. */
#define TENPORT_WEIGHT_DENSE 1

/** As the matrix, but each kernel row is padded to block_h tiles. */
#define TENPORT_WEIGHT_ROW_PADDED 2

/** As the matrix, but in in_splits x out_splits blocks, each padded to whole tiles. */
#define TENPORT_WEIGHT_BLOCK_SHARDED 3

/** Row-major [O, R * S * 32 * block_h, 1, 1]: each tap of a depthwise weight, repeated. */
#define TENPORT_WEIGHT_DEPTHWISE_BROADCAST 4

/**
 * Row-major [D * R * S * C, O], for a 3-D kernel: with B = in_block, W[o, c, d, r, s] is in
 * row (((c / B * D + d) * R + r) * S + s) * B + c % B.
 */
#define TENPORT_WEIGHT_CONV3D 6

/**
 * [O, C, kernel...] in the layout of `layout_tag`, such as "OIhw8i8o". A tag with a dimension more, such as
 * "gOIhw8i8o", gives [groups, O / groups, C, kernel...]. A `packing` adds side data.
 */
#define TENPORT_WEIGHT_BLOCKED 7

/**
 * XNNPACK's panels for a convolution or a fully connected layer, which need a `packing`. Each has `panel_outputs` of a
 * group's outputs: their biases, their weights by tap, by `panel_inputs` inputs and by output, and for int8 their scales.
 */
#define TENPORT_WEIGHT_XNNPACK 8

/**
 * The same for its depthwise kernels. A panel has `panel_outputs` groups, whose weights go by kernel column, by
 * kernel row and by group.
 */
#define TENPORT_WEIGHT_XNNPACK_DEPTHWISE 9

/**
 * The order of a source weight's dimensions. HW stands for 1, 2 or 3 kernel dimensions. In a transposed
 * convolution O and I change places, so OIHW is torch's [I, O / groups, R, S].
 */
typedef int32_t tenport_weight_order_t;

/** [O, I / groups, R, S], as in torch and ONNX. */
#define TENPORT_ORDER_OIHW 0

/** [R, S, I / groups, O], as in JAX and TensorFlow. */
#define TENPORT_ORDER_HWIO 1

/** [O, R, S, I / groups]. */
#define TENPORT_ORDER_OHWI 2

/**
 * How a convolution weight is prepared. tenport_conv_plan_weights fills it in for a layer that ttnn runs.
 * A count defaults to 1 unless it says otherwise. One that the layout has no use for is refused unless it
 * is 0 or its default.
 */
typedef struct tenport_conv_options_t {
  size_t struct_size;
  /** The result's layout. Default: TENPORT_WEIGHT_MATRIX, or TENPORT_WEIGHT_BLOCKED if there is a `layout_tag`. */
  tenport_weight_layout_t layout;
  /** The result's dtype. Default: the source's, but float32 for block floats that become row-major. */
  tenport_dtype_t dtype;
  /** The order of the source's dimensions. Default: TENPORT_ORDER_OIHW. */
  tenport_weight_order_t order;
  /** Nonzero if the weight is a transposed convolution's. The result is the equivalent forward weight. */
  uint32_t transposed;
  /** Nonzero keeps a transposed convolution's kernel as it is, instead of reversing it. No effect without `transposed`. */
  uint32_t no_mirror;
  /** For block-sharded: nonzero pads each run's whole kernel, instead of each kernel row. */
  uint32_t full_inner;
  /**
   * The groups that remain after merging. It divides `groups`; see tenport_conv_pick_target_groups.
   * For a `layout_tag` with a dimension for the groups, without blocks, or of TVM's or cuDNN's, the default is all
   * of them.
   */
  int64_t target_groups;
  /** Pads the merged and folded input channels with zeros to a multiple of this. For conv3d the default is 32. */
  int64_t in_channels_multiple;
  /** Pads the output channels with zeros to a multiple of this. */
  int64_t out_channels_multiple;
  /** A block's height in tiles, for matrix, row-padded and depthwise-broadcast. */
  int64_t block_h;
  /** A block's width in tiles, for matrix and row-padded. */
  int64_t block_w;
  /** For block-sharded: how many runs the input channels are divided into. */
  int64_t in_splits;
  /** For block-sharded: how many runs the output channels are divided into. */
  int64_t out_splits;
  /**
   * For mesh tensors. Zero: each shard is a convolution of its own with `groups` groups. Nonzero: `groups`
   * describes the whole weight, which is sharded over its output channels.
   */
  uint32_t global_groups;
  /** As in tenport_convert_options_t. */
  uint32_t saturate;
  /** As in tenport_convert_options_t. */
  uint32_t ties_away;
  /** As in tenport_convert_options_t. */
  uint32_t use_allocator;
  /**
   * For the tiled layouts: folds a stride of a x b into the merged weight, and is a. W[o, c, r, s] moves to
   * channel ((r % a) * b + s % b) * C + c, at tap (r / a, s / b).
   */
  int64_t fold_height;
  /** The b of that stride. */
  int64_t fold_width;
  /**
   * For the tiled layouts: first takes depthwise-broadcast with this block_h, and prepares that as an
   * ungrouped 1 x 1 weight. Default: off.
   */
  int64_t broadcast_h;
  /**
   * For conv3d: ttnn's C_in_block, which divides the padded input channels. Default: 32 if the kernel's
   * volume is odd and 16 if it is even, but at most those channels.
   */
  int64_t in_block;
  /** For the blocked layout: a string as tenport_desc_parse_layout takes, and tenport_desc_print_layout writes. */
  char layout_tag[TENPORT_MAX_TAG_SIZE];
  /** For the blocked layout and XNNPACK's: the side data that lies beside the weights. Default: none. */
  const tenport_packing_t *packing;
  /**
   * For tenport_conv_prepare_weights_into and tenport_conv_prepare_bias_into: nonzero promises that the buffer holds
   * only zeros, as calloc's does. The padding and the gaps between groups are then not cleared again. Other calls ignore it.
   */
  uint64_t buffer_is_zeroed;
} tenport_conv_options_t;

/**
 * The `target_groups` of the smallest merge whose groups fill whole tiles with their input and with their
 * output channels, or 1 if there is none. Of `options`, only `order` and `transposed` matter.
 */
TENPORT_API tenport_status_t tenport_conv_pick_target_groups(const tenport_desc_t *weight,
                                                             int64_t groups,
                                                             const tenport_conv_options_t *options,
                                                             int64_t *out);

/**
 * Describes what tenport_conv_prepare_weights would make of such a weight, without any data.
 *
 * Errors: TENPORT_UNSUPPORTED (no such cast, or a 3-D kernel in one of ttnn's tiled layouts).
 */
TENPORT_API tenport_status_t tenport_conv_describe_weights(const tenport_desc_t *weight,
                                                           int64_t groups,
                                                           const tenport_conv_options_t *options,
                                                           tenport_desc_t *out);

/**
 * A new host tensor that holds a grouped convolution's weight as a kernel reads it, byte for byte.
 * The weight may have any dtype and layout. `groups` must divide its output channels, or its input
 * channels if it is transposed.
 *
 * Errors: those of tenport_conv_describe_weights and tenport_tensor_convert.
 */
TENPORT_API tenport_status_t tenport_conv_prepare_weights(const tenport_tensor_t *weight,
                                                          int64_t groups,
                                                          const tenport_conv_options_t *options,
                                                          tenport_tensor_t **out);

/**
 * Writes the bytes of tenport_conv_prepare_weights's result into `buffer`, which must not overlap the weight.
 *
 * Errors: TENPORT_BUFFER_TOO_SMALL, and those of tenport_conv_prepare_weights.
 */
TENPORT_API tenport_status_t tenport_conv_prepare_weights_into(const tenport_tensor_t *weight,
                                                               int64_t groups,
                                                               const tenport_conv_options_t *options,
                                                               void *buffer,
                                                               size_t size);

/**
 * Prepares every present shard, on the same mesh. Replicas are prepared once and share the result.
 * Replicated axes stay replicated and sharded ones become per-device; with `global_groups`, a blocked result
 * stays sharded, and so does a dense one without channel multiples. A layout that keeps groups apart needs whole
 * ones in each shard. Packed results are per-device.
 *
 * Errors: TENPORT_UNSUPPORTED (`global_groups` with `transposed`, with `target_groups` above 1, or with
 * another sharding), and those of tenport_conv_prepare_weights.
 */
TENPORT_API tenport_status_t tenport_conv_prepare_mesh_weights(const tenport_mesh_tensor_t *weight,
                                                               int64_t groups,
                                                               const tenport_conv_options_t *options,
                                                               tenport_mesh_tensor_t **out);

/**
 * Describes what tenport_conv_prepare_bias would make of such a bias, without any data.
 *
 * Errors: TENPORT_UNSUPPORTED (no such cast).
 */
TENPORT_API tenport_status_t tenport_conv_describe_bias(const tenport_desc_t *bias,
                                                        const tenport_conv_options_t *options,
                                                        tenport_desc_t *out);

/**
 * A new tiled host tensor [1, 1, 32, cols] with a bias [O] in its first row, at the columns of a weight
 * prepared with the same options. It uses `dtype`, `out_channels_multiple`, `block_w`, `out_splits`, the rounding
 * and `use_allocator`.
 *
 * Errors: as tenport_tensor_convert.
 */
TENPORT_API tenport_status_t tenport_conv_prepare_bias(const tenport_tensor_t *bias,
                                                       const tenport_conv_options_t *options,
                                                       tenport_tensor_t **out);

/**
 * Writes the bytes of tenport_conv_prepare_bias's result into `buffer`, which must not overlap the bias.
 *
 * Errors: TENPORT_BUFFER_TOO_SMALL, and those of tenport_tensor_convert.
 */
TENPORT_API tenport_status_t tenport_conv_prepare_bias_into(const tenport_tensor_t *bias,
                                                            const tenport_conv_options_t *options,
                                                            void *buffer,
                                                            size_t size);

/**
 * Prepares every present shard of a bias, on the same mesh. Replicas are prepared once and share the
 * result, and sharded axes become per-device.
 *
 * Errors: as tenport_tensor_convert.
 */
TENPORT_API tenport_status_t tenport_conv_prepare_mesh_bias(const tenport_mesh_tensor_t *bias,
                                                            const tenport_conv_options_t *options,
                                                            tenport_mesh_tensor_t **out);

/* ==== Plans for ttnn =================================================================================
 * Find the weight layout that ttnn expects for a layer. */

/**
 * A 2-D convolution. A 1-D one has an input and a kernel of height 1. The channels, the input and the kernel must
 * be given. The padding defaults to 0, and the other counts to 1.
 */
typedef struct tenport_conv_layer_t {
  size_t struct_size;
  /** The input channels of the whole layer, not of one group. */
  int64_t in_channels;
  /** The output channels of the whole layer. */
  int64_t out_channels;
  /** The number of groups. */
  int64_t groups;
  /** The images in a batch. */
  int64_t batch_size;
  /** The rows of an input image, without padding. */
  int64_t input_height;
  /** Its columns. */
  int64_t input_width;
  /** The rows of the kernel. */
  int64_t kernel_height;
  /** Its columns. */
  int64_t kernel_width;
  /** The stride down the rows. */
  int64_t stride_height;
  /** The stride along a row. */
  int64_t stride_width;
  /** The dilation down the rows. */
  int64_t dilation_height;
  /** The dilation along a row. */
  int64_t dilation_width;
  /** The rows of padding above the input. */
  int64_t padding_top;
  /** The rows of padding below it. */
  int64_t padding_bottom;
  /** The columns of padding before it. */
  int64_t padding_left;
  /** The columns of padding after it. */
  int64_t padding_right;
  /** The rows that a transposed layer adds to its output. */
  int64_t output_padding_height;
  /** The columns that a transposed layer adds to its output. */
  int64_t output_padding_width;
  /** Nonzero if the layer has a bias. */
  uint32_t has_bias;
  /** Nonzero for a transposed convolution. */
  uint32_t transposed;
} tenport_conv_layer_t;

/** ttnn's TensorMemoryLayout: how a tensor is spread over the cores of one chip. Later releases may add values. */
typedef int32_t tenport_memory_layout_t;

/** Pages go to the memory banks in turn. The tensor is not sharded. */
#define TENPORT_MEMORY_LAYOUT_INTERLEAVED 0

/** Each core holds some whole rows. */
#define TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED 2

/** Each core holds some whole columns. */
#define TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED 3

/** Each core holds a block of rows and columns. */
#define TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED 4

/** Any config that was made from an NdShardSpec. */
#define TENPORT_MEMORY_LAYOUT_ND_SHARDED 5

/** Whether ttnn folds the stride into the channels. */
typedef int32_t tenport_folding_t;

/** ttnn decides. */
#define TENPORT_FOLDING_AUTO 0

/** The config asks for folding. */
#define TENPORT_FOLDING_ON 1

/** The config forbids folding. */
#define TENPORT_FOLDING_OFF 2

/** The type of ttnn's slice config. */
typedef int32_t tenport_slice_type_t;

/** There is no slice config, so ttnn slices an input in DRAM as it sees fit. */
#define TENPORT_SLICE_NONE 0

/** The layer runs in one piece, in L1. */
#define TENPORT_SLICE_L1_FULL 1

/** The layer runs in slices of the image's height. */
#define TENPORT_SLICE_DRAM_HEIGHT 2

/** The layer runs in slices of the image's width. */
#define TENPORT_SLICE_DRAM_WIDTH 3

/**
 * How ttnn will run a layer. Fields have the names and defaults of ttnn's Conv2dConfig, slice config and compute
 * config; those that are left out have no bearing on a weight. By default the input is row-major and interleaved in DRAM.
 */
typedef struct tenport_conv_config_t {
  size_t struct_size;
  /** Each dtype is float32, bfloat16 or a block float. Default: bfloat16. */
  tenport_dtype_t weights_dtype;
  /** Default: bfloat16. */
  tenport_dtype_t input_dtype;
  /** Default: the input's. */
  tenport_dtype_t output_dtype;
  /** Nonzero if the input is tiled. */
  uint32_t input_tiled;
  /** Nonzero if the input is interleaved in L1. A sharded input is always in L1. */
  uint32_t input_in_l1;
  /** Set if the input is sharded already. The next four fields and `input_shard_height` then describe its shards. */
  tenport_memory_layout_t input_shard_layout;
  /** Nonzero if the input's shards have ShardOrientation::COL_MAJOR. */
  uint32_t input_shards_col_major;
  /**
   * The columns of cores that hold the input. Under height and width sharding only their product with the rows
   * matters.
   */
  int32_t input_grid_x;
  /** The rows of those cores. */
  int32_t input_grid_y;
  /** The channels on a core. */
  int32_t input_shard_width;
  /** By height, width or blocks. Default: ttnn chooses. */
  tenport_memory_layout_t shard_layout;
  /** As in Conv2dConfig. */
  tenport_folding_t enable_kernel_stride_folding;
  /** As in Conv2dConfig. */
  int64_t act_block_h_override;
  /** As in Conv2dConfig. */
  int32_t act_block_w_div;
  /** The columns of core_grid. Giving them stands for ttnn's override_output_sharding_config. */
  int32_t output_grid_x;
  /** The rows of that grid. */
  int32_t output_grid_y;
  /** As in Conv2dConfig. */
  uint32_t override_sharding_config;
  /** As in Conv2dConfig. */
  uint32_t reshard_if_not_optimal;
  /** As in Conv2dConfig. */
  uint32_t transpose_shards;
  /** As in Conv2dConfig. */
  uint32_t full_inner_dim;
  /** As in Conv2dConfig. */
  uint32_t enable_activation_reuse;
  /** As in Conv2dConfig. */
  uint32_t enable_act_double_buffer;
  /** As in Conv2dConfig. */
  uint32_t enable_weights_double_buffer;
  /** As in Conv2dConfig. */
  uint32_t config_tensors_in_dram;
  /** Nonzero if Conv2dConfig's output_layout is row-major. */
  uint32_t output_row_major;
  /** How an input in DRAM is sliced. */
  tenport_slice_type_t slice_type;
  /** The number of slices. Default: the fewest that fit. */
  int32_t num_slices;
  /** As in ttnn's compute config. */
  uint32_t packer_l1_acc;
  /** As in ttnn's compute config. It matters only with `packer_l1_acc`. */
  uint32_t fp32_dest_acc_en;
  /**
   * The columns of core_grid, for `override_sharding_config`. Under height and width sharding only their product
   * with the rows matters.
   */
  int32_t core_grid_x;
  /** The rows of that grid. */
  int32_t core_grid_y;
  /** The pixels on a core, if the input is sharded. Default: a multiple of 32. */
  int32_t input_shard_height;
  /** The input's last extent, if it was padded. Default: the layer's in_channels. */
  int32_t input_channels;
} tenport_conv_config_t;

/** A chip whose grid and free L1 are known. */
typedef int32_t tenport_chip_arch_t;

/** The grid and the free L1 are given. */
#define TENPORT_CHIP_CUSTOM 0

/** An n150: 8 x 8 cores with 1,376,928 bytes free. */
#define TENPORT_CHIP_WORMHOLE 1

/** 13 x 10 cores with 1,444,736 bytes free. */
#define TENPORT_CHIP_BLACKHOLE 2

/**
 * All that a plan needs of the chip. Boards differ in their grids, and the default of the free L1 is that of an
 * idle chip opened with an l1_small_size of 16,384, so give a real device's own figures.
 */
typedef struct tenport_chip_t {
  size_t struct_size;
  /** Gives the defaults of the other fields. */
  tenport_chip_arch_t arch;
  /** The columns of ttnn's compute_with_storage_grid_size. */
  int32_t grid_x;
  /** Its rows. */
  int32_t grid_y;
  /** The bytes that each core has free when the layer runs. Only slicing from DRAM depends on it. */
  int32_t free_l1;
} tenport_chip_t;

/**
 * The options with which tenport_conv_prepare_weights gives the bytes that ttnn 0.81.1's conv2d, conv1d or
 * conv_transpose2d makes of a host weight. Afterwards set what concerns the source, such as `order` and `no_mirror`.
 * `config` and `out_shape` may be NULL. Later releases keep giving that ttnn's bytes, unless a new field asks otherwise.
 *
 * `out_shape` gets the 4 extents of ttnn's logical shape. The prepared tensor's own shape is its padded shape
 * there, and weights lie in all of it: the logical shape is only a label, which ttnn's matmul checks.
 *
 * Errors: TENPORT_UNSUPPORTED (the message names a field for which the plan would not be exact).
 */
TENPORT_API tenport_status_t tenport_conv_plan_weights(const tenport_conv_layer_t *layer,
                                                       const tenport_conv_config_t *config,
                                                       const tenport_chip_t *chip,
                                                       tenport_conv_options_t *out,
                                                       int64_t *out_shape);

/** As tenport_conv_plan_weights, for tenport_conv_prepare_bias. The layer must have a bias. */
TENPORT_API tenport_status_t tenport_conv_plan_bias(const tenport_conv_layer_t *layer,
                                                    const tenport_conv_config_t *config,
                                                    const tenport_chip_t *chip,
                                                    tenport_conv_options_t *out,
                                                    int64_t *out_shape);

/* ==== Programs =======================================================================================
 * Plan a conversion once, and run it many times. */

/**
 * A conversion or a weight preparation that has been planned for one description. It holds no address, so it runs on
 * any memory, and on several threads at once.
 */
typedef struct tenport_program_t tenport_program_t;

/**
 * Plans tenport_tensor_convert for sources of this description, whose `bit_offset` is 0.
 *
 * Errors: TENPORT_UNSUPPORTED (no such cast).
 */
TENPORT_API tenport_status_t tenport_program_compile_convert(const tenport_desc_t *source,
                                                             const tenport_convert_options_t *options,
                                                             tenport_program_t **out);

/**
 * Plans tenport_conv_prepare_weights for weights of this description, whose `bit_offset` is 0. The program keeps a copy
 * of a packing's vectors, and writes those beside whichever weight it runs on.
 *
 * Errors: as tenport_conv_describe_weights.
 */
TENPORT_API tenport_status_t tenport_program_compile_conv_weights(const tenport_desc_t *weight,
                                                                  int64_t groups,
                                                                  const tenport_conv_options_t *options,
                                                                  tenport_program_t **out);

/** Describes the program's result. */
TENPORT_API tenport_status_t tenport_program_describe(const tenport_program_t *program, tenport_desc_t *out);

/** One line that says which loops the program runs, and why. It is for people, and lives as long as the program. */
TENPORT_API const char *tenport_program_explain(const tenport_program_t *program);

/**
 * Writes the result's bytes into `buffer`. `source` is element [0, ..., 0] of host memory with the description that
 * was compiled, and `source_size` covers its stored bytes. Both may have any alignment, and must not overlap. A run that
 * succeeds allocates nothing, except that a thread gets its block buffers when it first takes a task that needs them.
 *
 * Errors: as tenport_tensor_convert_into, and TENPORT_INVALID_ARGUMENT if the description had a `logical_dtype`.
 */
TENPORT_API tenport_status_t tenport_program_run(const tenport_program_t *program,
                                                 const void *source,
                                                 size_t source_size,
                                                 void *buffer,
                                                 size_t size);

/**
 * Runs the program on any tensor of the dtype and shape that were compiled; one that lies otherwise is planned anew.
 * `out` is a tensor over `buffer`, or in new memory if that is NULL and `size` is 0. The options' `use_allocator` applies to that.
 * It only borrows `buffer`, which must outlive it and its views and exports.
 *
 * Errors: as tenport_tensor_convert_into.
 */
TENPORT_API tenport_status_t tenport_program_run_tensor(const tenport_program_t *program,
                                                        const tenport_tensor_t *source,
                                                        void *buffer,
                                                        size_t size,
                                                        tenport_tensor_t **out);

/** Adds a reference, which the caller releases, and returns `program`. NULL gives NULL. */
TENPORT_API tenport_program_t *tenport_program_retain(const tenport_program_t *program);

/** Drops a reference. NULL is fine. */
TENPORT_API void tenport_program_release(tenport_program_t *program);

/* ==== Comparisons ====================================================================================
 * Measure how two tensors differ. */

/** A pair matches if |actual - expected| <= atol + rtol * |expected|. By default only equal values do. */
typedef struct tenport_compare_options_t {
  size_t struct_size;
  /** The absolute tolerance. */
  double atol;
  /** The relative tolerance. */
  double rtol;
} tenport_compare_options_t;

/**
 * How two tensors differ. The largest errors cover only the pairs in which both values are finite, so
 * for a verdict use tenport_tensor_assert_close.
 * An index is row-major, the lowest of those that tie, and -1 if no such pair differs.
 */
typedef struct tenport_comparison_t {
  size_t struct_size;
  /**
   * Pearson's correlation, or 0 if a NaN or an infinity does not match. If either tensor is constant, it is 1 when
   * `mismatch_count` is 0, and else 0. As in NumPy, the values' squares must lie within float64's range.
   */
  double pcc;
  /** The largest |actual - expected|. */
  double max_abs_error;
  /** Where that error is. */
  int64_t max_abs_index;
  /** The largest |actual - expected| / |expected|, which is infinite where only the expected value is 0. */
  double max_rel_error;
  /** Where that error is. */
  int64_t max_rel_index;
  /** The number of pairs. */
  int64_t element_count;
  /** Every pair that does not match: those outside the tolerance, and those of the next two fields. */
  int64_t mismatch_count;
  /** Pairs with one NaN. Two NaNs match. */
  int64_t nan_mismatch_count;
  /** Pairs with an infinity and another number. Equal infinities match. */
  int64_t inf_mismatch_count;
  /**
   * The norm of the difference over that of `expected`. This and the next two leave out NaNs and infinities that
   * match, and are the worst that they can be if one does not: infinite.
   */
  double rel_l2_error;
  /** The mean of |actual - expected|. */
  double mean_abs_error;
  /** The ratio of signal to quantisation noise, in decibels: -20 log10(rel_l2_error). */
  double sqnr;
  /**
   * The cosine of the angle between the tensors, or 0 if a NaN or an infinity does not match. If either tensor is
   * all zero, it is as `pcc` is for a constant.
   */
  double cosine_similarity;
} tenport_comparison_t;

/**
 * Every limit that is not 0 has to hold. If none is given, the coarser dtype sets one: integers must be equal,
 * floats within four roundings (but at least torch's atol and rtol, and at most an rtol of 0.25), and block floats
 * within two in `rel_l2`. Where half a narrow float's least step is more than that atol, it is the atol, with a `rel_l2` of 0.5.
 */
typedef struct tenport_close_options_t {
  size_t struct_size;
  /** The absolute tolerance for every pair, as in tenport_compare_options_t. */
  double atol;
  /** The relative tolerance for every pair. */
  double rtol;
  /**
   * The least correlation, which is blind to a wrong scale or offset. Where `expected` is constant or has fewer
   * than three finite values, it limits the relative L2 error instead, to the noise that it allows: sqrt(1/pcc^2 - 1).
   */
  double pcc;
  /** The largest relative L2 error. */
  double rel_l2;
  /** Not 0: `atol` and `rtol` apply even if both are 0. */
  uint32_t elementwise;
  /** Not 0: a NaN may meet a NaN. */
  uint32_t equal_nan;
} tenport_close_options_t;

/** The range of a tensor's values, and how many are not finite. */
typedef struct tenport_statistics_t {
  size_t struct_size;
  /** The least finite value, or NaN if there is none. */
  double min;
  /** The greatest finite value, or NaN if there is none. */
  double max;
  /**
   * The exact least value of integers and bools with any elements, and otherwise 0. For a uint64 tensor, cast it
   * to uint64_t.
   */
  int64_t integer_min;
  /** The exact greatest value, in the same way. */
  int64_t integer_max;
  /** The number of NaNs. */
  int64_t nan_count;
  /** The number of infinities of either sign. */
  int64_t inf_count;
} tenport_statistics_t;

/**
 * Compares two tensors in any dtypes and layouts, in one pass. Their shapes may differ only by leading 1s.
 * Integers compare exactly, 64-bit ones too. Complex numbers differ by the modulus of their difference.
 *
 * Errors: TENPORT_UNSUPPORTED (a dtype that cannot be cast, or device memory that is neither a context's nor CUDA's).
 */
TENPORT_API tenport_status_t tenport_tensor_compare(const tenport_tensor_t *actual,
                                                    const tenport_tensor_t *expected,
                                                    const tenport_compare_options_t *options,
                                                    tenport_comparison_t *out);

/**
 * Succeeds if two tensors, which tenport_tensor_compare takes, are close. Whatever the limits, an infinity must
 * meet an equal one, and there may be no NaN, unless `equal_nan` lets it meet another.
 *
 * Errors: TENPORT_MISMATCH, with a message that says what is beyond its limit, and those of tenport_tensor_compare.
 */
TENPORT_API tenport_status_t tenport_tensor_assert_close(const tenport_tensor_t *actual,
                                                         const tenport_tensor_t *expected,
                                                         const tenport_close_options_t *options);

/**
 * What each device of `actual` should hold, replicas too, as a mesh tensor whose axes are per-device. It has a
 * shard to compare with each shard that is present in `actual`.
 *
 * Exactly one of `expected` and `expected_mesh` is not NULL. A mesh tensor of the same mesh shape and placements gives
 * its own shards, and any other is gathered. If `actual` has no global shape, each device should hold all the values.
 *
 * Errors: TENPORT_UNAVAILABLE (a shard that is needed is absent), and those of tenport_mesh_tensor_gather.
 */
TENPORT_API tenport_status_t tenport_mesh_tensor_expected_shards(const tenport_mesh_tensor_t *actual,
                                                                 const tenport_tensor_t *expected,
                                                                 const tenport_mesh_tensor_t *expected_mesh,
                                                                 tenport_mesh_tensor_t **out);

/**
 * Reads a tensor of any dtype and layout, in one pass. Padding does not count.
 *
 * Errors: TENPORT_UNSUPPORTED (a dtype that is no real number, or device memory that is neither a context's nor CUDA's).
 */
TENPORT_API tenport_status_t tenport_tensor_statistics(const tenport_tensor_t *tensor,
                                                       tenport_statistics_t *out);

/* ==== Checkpoints ====================================================================================
 * Open safetensors and GGUF files, and save safetensors. */

/** An open safetensors or GGUF file, or all those of a model. */
typedef struct tenport_checkpoint_t tenport_checkpoint_t;

/** How a checkpoint is opened. */
typedef struct tenport_checkpoint_options_t {
  size_t struct_size;
  /**
   * Nonzero refuses all that cannot be dequantised: also codes and scales that Tenport saved without a config, and
   * a damaged config beside any file. Models are dequantised without it too. It cannot be combined with `as_stored`. With this or `dtype`, any of ggml's
   * blocks are lazy values, by default of float32.
   */
  uint32_t dequantize;
  /** What dequantised weights round to: bfloat16, float16 or float32. Default: the config's. */
  tenport_dtype_t dtype;
  /** Nonzero makes the tensors read-only. */
  uint64_t read_only;
  /** Nonzero gives the tensors as the files hold them, so a quantised weight is unscaled codes beside their scales. */
  uint32_t as_stored;
  /** Nonzero joins the files of a job's ranks even if their metadata disagree. */
  uint32_t ignore_metadata;
} tenport_checkpoint_options_t;

/** A name and what it stands for. Exactly one of `tensor` and `mesh_tensor` is not NULL. */
typedef struct tenport_checkpoint_entry_t {
  /** The name, in UTF-8. */
  const char *name;
  /** A single tensor, or NULL. */
  const tenport_tensor_t *tensor;
  /** A mesh tensor, or NULL. */
  const tenport_mesh_tensor_t *mesh_tensor;
} tenport_checkpoint_entry_t;

/** One pair of a checkpoint's free-form metadata, in UTF-8. */
typedef struct tenport_checkpoint_metadata_t {
  /** The pair's name. */
  const char *key;
  /** Its text. */
  const char *value;
} tenport_checkpoint_metadata_t;

/**
 * Opens a safetensors or GGUF file, or a model's folder or index, and checks every header.
 *
 * A model that config.json calls quantised is dequantised, also if `path` is one of its files: each weight is one lazy
 * value, under the name and shape that transformers gives it, and the scales of weights and activations are not listed.
 * Codes that cannot be dequantised are refused. The option `as_stored` gives them. The files of a job's ranks are joined,
 * unless their metadata disagree on more than which process saved them.
 *
 * A GGUF file gives its tensors under its own names, in ggml's dtypes and with row-major shapes. Any part of a split
 * model opens all of it. Metadata that is no string is given as JSON.
 *
 * The file is mapped private: exports need no copy, and a write never reaches the file. It may be deleted or replaced
 * while its tensors live. If it is changed in place, calls that read them fail with TENPORT_BAD_FILE. An address that
 * you took before then shows the new bytes, or raises SIGBUS past the file's end.
 * A NUL in a name or in the metadata reads as U+2400, the symbol for one.
 *
 * Errors: TENPORT_NOT_FOUND, TENPORT_IO_ERROR, TENPORT_BAD_FILE (truncated, damaged or of another kind),
 * TENPORT_UNSUPPORTED (a newer format version, or a quantisation or a type of ggml's that is not read),
 * TENPORT_OUT_OF_MEMORY.
 */
TENPORT_API tenport_status_t tenport_checkpoint_open(const char *path,
                                                     tenport_checkpoint_t **out);

/** As tenport_checkpoint_open, with options, which may be NULL. */
TENPORT_API tenport_status_t tenport_checkpoint_open_with(const char *path,
                                                          const tenport_checkpoint_options_t *options,
                                                          tenport_checkpoint_t **out);

/**
 * The text of the model's config.json, borrowed from the checkpoint. It is that of the dequantised model, unless
 * `as_stored` was set. NULL if there is none, and with `as_stored` also for one file or a damaged config.
 */
TENPORT_API const char *tenport_checkpoint_config(const tenport_checkpoint_t *checkpoint);

/** Adds a reference, which the caller releases, and returns `checkpoint`. NULL gives NULL. */
TENPORT_API tenport_checkpoint_t *tenport_checkpoint_retain(const tenport_checkpoint_t *checkpoint);

/** Drops a reference. NULL is fine. */
TENPORT_API void tenport_checkpoint_release(tenport_checkpoint_t *checkpoint);

/** The number of tensors and mesh tensors. */
TENPORT_API size_t tenport_checkpoint_entry_count(const tenport_checkpoint_t *checkpoint);

/** An entry, in the order of the names, borrowed from the checkpoint. All NULL beyond the last one. */
TENPORT_API tenport_checkpoint_entry_t tenport_checkpoint_entry(const tenport_checkpoint_t *checkpoint,
                                                                       size_t index);

/**
 * The tensor of this name, over the mapped file. It may outlive the checkpoint. Asking again gives the same
 * memory. A mesh tensor's name is an invalid argument.
 *
 * Errors: TENPORT_NOT_FOUND.
 */
TENPORT_API tenport_status_t tenport_checkpoint_get(const tenport_checkpoint_t *checkpoint,
                                                    const char *name,
                                                    tenport_tensor_t **out);

/**
 * As tenport_checkpoint_get, for a mesh tensor. Its shards are on the host.
 *
 * Errors: TENPORT_NOT_FOUND.
 */
TENPORT_API tenport_status_t tenport_checkpoint_get_mesh(const tenport_checkpoint_t *checkpoint,
                                                         const char *name,
                                                         tenport_mesh_tensor_t **out);

/** The number of metadata pairs, without Tenport's own. */
TENPORT_API size_t tenport_checkpoint_metadata_count(const tenport_checkpoint_t *checkpoint);

/** A metadata pair, in the order of the keys, borrowed from the checkpoint. All NULL beyond the last one. */
TENPORT_API tenport_checkpoint_metadata_t tenport_checkpoint_metadata(const tenport_checkpoint_t *checkpoint,
                                                                             size_t index);

/**
 * Saves tensors as a safetensors file, which replaces `path` atomically: a failure or a crash leaves the old
 * file whole, and tensors mapped from it stay valid.
 *
 * Strided tensors are stored row-major. Tiles, and elements that the format lacks, keep their bytes as uint8,
 * and come back as they were from tenport_checkpoint_open. Device tensors are downloaded one at a time. Names
 * and keys must be distinct; the name "__metadata__" and the key "tenport" are reserved.
 *
 * Processes that hold different shards of a mesh tensor save a file each, and opening their folder joins them. A save
 * that would replace shards which it lacks is refused, with the errno EEXIST.
 *
 * Errors: TENPORT_NOT_FOUND (no such folder), TENPORT_IO_ERROR, and those of tenport_tensor_read.
 */
TENPORT_API tenport_status_t tenport_checkpoint_save(const char *path,
                                                     const tenport_checkpoint_entry_t *entries,
                                                     size_t entry_count,
                                                     const tenport_checkpoint_metadata_t *metadata,
                                                     size_t metadata_count);

/* ==== Tensorbin files ================================================================================
 * Open and save ttnn's cache files. */

/** The most rectangles of cores that a memory config can have. */
#define TENPORT_MAX_CORE_RANGES 256

/** ttnn's BufferType. Later releases may add values. */
typedef int32_t tenport_buffer_type_t;

/** ttnn's BufferType::DRAM. */
#define TENPORT_BUFFER_TYPE_DRAM 0

/** ttnn's BufferType::L1. */
#define TENPORT_BUFFER_TYPE_L1 1

/** ttnn's BufferType::SYSTEM_MEMORY. */
#define TENPORT_BUFFER_TYPE_SYSTEM_MEMORY 2

/** ttnn's BufferType::L1_SMALL. */
#define TENPORT_BUFFER_TYPE_L1_SMALL 3

/** ttnn's BufferType::TRACE. */
#define TENPORT_BUFFER_TYPE_TRACE 4

/** ttnn's ShardDistributionStrategy. Later releases may add values. */
typedef int32_t tenport_shard_strategy_t;

/** Shards go to the cores in turn. */
#define TENPORT_SHARD_STRATEGY_ROUND_ROBIN 0

/** A grid of shards lies on the grid of cores. */
#define TENPORT_SHARD_STRATEGY_GRID 1

/** Each core gets a run of adjacent shards. */
#define TENPORT_SHARD_STRATEGY_CONTIGUOUS 2

/** A rectangle of cores, from the first to the last, both included. */
typedef struct tenport_core_range_t {
  /** The first column. */
  uint32_t first_x;
  /** The first row. */
  uint32_t first_y;
  /** The last column. */
  uint32_t last_x;
  /** The last row. */
  uint32_t last_y;
} tenport_core_range_t;

/**
 * What one of ttnn's .tensorbin files holds. A tensor alone is enough to save one, for interleaved DRAM. What
 * tenport_tensorbin_open filled can be saved as it is.
 */
typedef struct tenport_tensorbin_t {
  size_t struct_size;
  /** The tensor of a file for one device. Exactly one of `tensor` and `mesh_tensor` is not NULL. */
  tenport_tensor_t *tensor;
  /** The tensor of any other file. */
  tenport_mesh_tensor_t *mesh_tensor;
  /** The entries of `label`. Default: none. */
  int32_t label_rank;
  /** The entries of `device_mesh`. Default: none. */
  int32_t device_mesh_rank;
  /**
   * Input only: the logical shape that ttnn is to see, for each shard. The padded shape and all the bytes
   * stay the tensor's. ttnn expects a prepared convolution weight under such a label.
   */
  int64_t label[TENPORT_MAX_RANK];
  /**
   * The shape of ttnn's mesh device. The mesh tensor's device ids are then row-major positions in it.
   * Default: the mesh tensor's own shape, filled in order, with one axis taken as one row.
   */
  int64_t device_mesh[TENPORT_MAX_RANK];
  /** This and the fields below are ttnn's MemoryConfig. All but the first two are for sharded layouts. */
  tenport_buffer_type_t buffer_type;
  /** Whether and how the tensor is sharded over a chip's cores. */
  tenport_memory_layout_t memory_layout;
  /** Nonzero for ShardOrientation::COL_MAJOR. */
  uint32_t column_major;
  /** Only for TENPORT_MEMORY_LAYOUT_ND_SHARDED. */
  tenport_shard_strategy_t shard_strategy;
  /** Nonzero for ttnn's allocation mode of this name. */
  uint32_t per_core_allocation;
  /** Nonzero for ttnn's allocation mode of this name. */
  uint32_t range_lockstep_allocation;
  /** The entries of `shard_shape`: 2, except for TENPORT_MEMORY_LAYOUT_ND_SHARDED. */
  int32_t shard_rank;
  /** The entries of `core_ranges`. */
  uint32_t core_range_count;
  /** What one core holds. */
  int64_t shard_shape[TENPORT_MAX_RANK];
  /** The cores that hold shards. */
  tenport_core_range_t core_ranges[TENPORT_MAX_CORE_RANGES];
} tenport_tensorbin_t;

/**
 * Opens a .tensorbin file and checks its whole header. The caller releases `out->tensor` and `out->mesh_tensor`.
 * A file for one device gives a tensor. Any other gives a mesh tensor with ttnn's distribution shape and placements.
 *
 * The file is mapped as tenport_checkpoint_open maps one. Only transposed tiles are copied, into ordinary ones,
 * and their block floats become bfloat16. Padded row-major rows give strides.
 *
 * Errors: TENPORT_NOT_FOUND, TENPORT_IO_ERROR, TENPORT_BAD_FILE (truncated, damaged or of another kind),
 * TENPORT_UNSUPPORTED (from a newer ttnn), TENPORT_OUT_OF_MEMORY.
 */
TENPORT_API tenport_status_t tenport_tensorbin_open(const char *path,
                                                    tenport_tensorbin_t *out);

/**
 * Saves a .tensorbin file, which replaces `path` atomically, as tenport_checkpoint_save does.
 *
 * Tiles keep their padding, and strided tensors are stored row-major. Replicas are stored once. ttnn has no
 * per-device placement, so such an axis shards dimension 0, as in ttnn's own from_host_shards. A memory config
 * that does not fit the tensor is an invalid argument.
 *
 * Errors: TENPORT_UNSUPPORTED (a dtype that the format lacks, an empty tensor, or shards that differ in shape
 * or layout), and those of tenport_checkpoint_save.
 */
TENPORT_API tenport_status_t tenport_tensorbin_save(const char *path,
                                                    const tenport_tensorbin_t *contents);

/**
 * The start of a .tensorbin file as a uint8 tensor, for a caller that makes the shards' bytes itself. They
 * follow in the mesh's order, each at a multiple of 64 bytes, without absent shards and later replicas.
 *
 * `shard` describes each of them. `contents->tensor` is ignored, and a mesh tensor gives only its mesh, its
 * placements and which shards are absent. `out_file_size` receives the size of the whole file.
 *
 * Errors: TENPORT_UNSUPPORTED, as tenport_tensorbin_save.
 */
TENPORT_API tenport_status_t tenport_tensorbin_make_header(const tenport_tensorbin_t *contents,
                                                           const tenport_desc_t *shard,
                                                           tenport_tensor_t **out,
                                                           size_t *out_file_size);

/* ==== Announcements ==================================================================================
 * How a runtime describes an op and gives its operands. */

/** What an attribute's `values` point at. Later releases may add values. */
typedef int32_t tenport_attribute_kind_t;

/** One `int64_t`. A truth value is 0 or 1. */
#define TENPORT_ATTRIBUTE_INT 1

/** One `double`. */
#define TENPORT_ATTRIBUTE_FLOAT 2

/** One `const char *`. */
#define TENPORT_ATTRIBUTE_STRING 3

/** A list of `int64_t`. */
#define TENPORT_ATTRIBUTE_INTS 4

/** A list of `double`. */
#define TENPORT_ATTRIBUTE_FLOATS 5

/** A list of `const char *`. */
#define TENPORT_ATTRIBUTE_STRINGS 6

/** A setting of an op, such as a stride or an epsilon. */
typedef struct tenport_attribute_t {
  /** The runtime's name for the setting. */
  const char *name;
  /** The type of `values`. */
  tenport_attribute_kind_t kind;
  /** The length of a list, and otherwise 1. */
  uint32_t count;
  /** The address of the value, or of a list's first entry. */
  const void *values;
} tenport_attribute_t;

/** What an op does with an operand. Later releases may add values. */
typedef int32_t tenport_direction_t;

/** An input is only read, and an output is only written. */
#define TENPORT_DIRECTION_PLAIN 0

/** The op overwrites this input, so that afterwards it shows the new values. They are an output too, with a new id. */
#define TENPORT_DIRECTION_IN_PLACE 1

/** The runtime cannot tell whether the op reads or writes it. It is listed among the inputs. */
#define TENPORT_DIRECTION_UNKNOWN 2

/** What an operand's `extension` points at. */
typedef struct tenport_operand_details_t {
  size_t struct_size;
  /** Such as "weight". It may be NULL. */
  const char *name;
  /** Whether the op also overwrites the operand. */
  tenport_direction_t direction;
  /**
   * Nonzero if the dtype and shape are not known, as for some outputs before their op. `desc` is then any
   * complete description without elements, and the data is unavailable.
   */
  uint32_t unknown_shape;
  /**
   * Nonzero if `alias_of` is set. In a callback, first ask
   * `TENPORT_HAS_FIELD(details, tenport_operand_details_t, alias_of)`.
   */
  uint64_t is_alias;
  /**
   * The id of a value whose memory this operand shares, as a view of a KV cache shares the cache's. A diff then knows
   * that an op which writes the one changes the other.
   */
  uint64_t alias_of;
} tenport_operand_details_t;

/** An input or output of an op, without its data. It points at what the runtime keeps anyway. */
typedef struct tenport_operand_t {
  /** The runtime's id for the value, the same in every op that names it, and no other value's within the run. */
  uint64_t id;
  /**
   * As tenport_desc_complete or a _describe call left it. On a mesh it describes the global tensor, or the
   * first shard if an axis is per-device. For a device tensor it has the stored dtype or the logical one.
   */
  const tenport_desc_t *desc;
  /** NULL for a single tensor. */
  const tenport_mesh_t *mesh;
  /** One for each axis of `mesh`. NULL means per-device on all. */
  const tenport_placement_t *placements;
  /** The runtime's own, such as its buffer. */
  void *runtime_data;
  /** NULL, or a `const tenport_operand_details_t *`. Operands lie in arrays and cannot grow, but that can. */
  const void *extension;
} tenport_operand_t;

/** An op, or a whole program with its arguments and results, as a runtime announces it. */
typedef struct tenport_op_info_t {
  size_t struct_size;
  /** Such as "ttnn.conv2d". In this and the next two strings, callbacks see "" for NULL. */
  const char *name;
  /** Where the op came from in the frontend's source. */
  const char *location;
  /** Any longer text, such as the op's line in the compiler's IR. */
  const char *debug_string;
  /** The op's position in its program. */
  uint64_t index;
  /** The runtime's id for the program. */
  uint64_t program_id;
  /** Tells runs of one program apart. */
  uint64_t run_id;
  /** The runtime's own, such as its op object. */
  void *runtime_data;
  /** What the op reads, or a program's arguments. */
  const tenport_operand_t *inputs;
  /** The entries of `inputs`. */
  size_t input_count;
  /** What the op writes, or a program's results. */
  const tenport_operand_t *outputs;
  /** The entries of `outputs`. */
  size_t output_count;
  /** The part of the model that it belongs to, such as "layer1.0.conv1". Callbacks see "" for NULL. */
  const char *scope;
  /** The op's settings. */
  const tenport_attribute_t *attributes;
  /** The entries of `attributes`. */
  size_t attribute_count;
  /** NULL, or after an op that failed, the runtime's message. Its outputs are then unavailable. */
  const char *failure;
} tenport_op_info_t;

/**
 * Gives an operand's data by filling `shards`, which starts all NULL: one entry for a single tensor, else one
 * for each device of the mesh, left NULL where another process holds it.
 *
 * The library releases every entry, also after a failure. The tensors may borrow the runtime's buffers, on the
 * host or on a device, until tenport_hooks_announce returns. TENPORT_UNAVAILABLE, or no entry at all, says that
 * there is no data, as for an output that is not computed yet.
 */
typedef tenport_status_t (*tenport_operand_fetch_t)(void *user_data,
                                                    const tenport_operand_t *operand,
                                                    tenport_tensor_t **shards,
                                                    size_t shard_count);

/**
 * Makes `shards` the operand's contents, by copying them into the runtime's buffers or by retaining them.
 *
 * They are new host tensors, already in the operand's dtype, layout and sharding. A NULL entry leaves that
 * device's shard as it is.
 */
typedef tenport_status_t (*tenport_operand_store_t)(void *user_data,
                                                    const tenport_operand_t *operand,
                                                    const tenport_tensor_t *const *shards,
                                                    size_t shard_count);

/**
 * How a runtime gives and takes operand data. Both functions run only when a callback asks, and only during
 * tenport_hooks_announce, so `user_data` is borrowed and has no destructor.
 */
typedef struct tenport_operand_provider_t {
  size_t struct_size;
  /** NULL makes every operand unavailable. */
  tenport_operand_fetch_t fetch;
  /** NULL refuses every replacement. */
  tenport_operand_store_t store;
  /** The first argument of both functions. */
  void *user_data;
} tenport_operand_provider_t;

/* ==== Ops ============================================================================================
 * What a callback can ask and change. */

/**
 * The op or program that a callback is called for. It is not reference-counted: it is borrowed until the
 * callback returns, and is for one thread at a time.
 */
typedef struct tenport_op_t tenport_op_t;

/** When a callback runs. The values are bits, and a set of points is their OR. Later releases may add values. */
typedef uint32_t tenport_hook_point_t;

/** Before a program's first op. The inputs are its arguments. */
#define TENPORT_HOOK_BEFORE_PROGRAM 1

/** After a program's last op. The outputs are its results. */
#define TENPORT_HOOK_AFTER_PROGRAM 2

/** Before an op. Its outputs have descriptions, unless their shapes are unknown, but as a rule no data. */
#define TENPORT_HOOK_BEFORE_OP 4

/** After an op, also one that failed. */
#define TENPORT_HOOK_AFTER_OP 8

/** The one point at which the callback was called. */
TENPORT_API tenport_hook_point_t tenport_op_point(const tenport_op_t *op);

/** The op's name, ids and operands with their descriptions, borrowed from the op. It touches no data. */
TENPORT_API const tenport_op_info_t *tenport_op_info(const tenport_op_t *op);

/**
 * An operand's data as one tensor, in its own dtype and layout. `operand` points into the inputs or outputs
 * of tenport_op_info.
 *
 * The runtime is asked, and a device tensor downloaded, at most once for all subscribers. A sharded operand is
 * gathered row-major. The caller releases the handle, but its contents may be the runtime's buffer: read them
 * only until the callback returns, and never write them.
 *
 * Errors: TENPORT_UNAVAILABLE, whatever the runtime's provider gives, and those of tenport_mesh_tensor_gather.
 */
TENPORT_API tenport_status_t tenport_op_fetch(tenport_op_t *op,
                                              const tenport_operand_t *operand,
                                              tenport_tensor_t **out);

/**
 * As tenport_op_fetch, but with every shard as it is; the mesh has their device ids. A single tensor comes on
 * a mesh of one device.
 */
TENPORT_API tenport_status_t tenport_op_fetch_mesh(tenport_op_t *op,
                                                   const tenport_operand_t *operand,
                                                   tenport_mesh_tensor_t **out);

/**
 * A host copy of tenport_op_fetch's result, which stays right after the runtime reuses its buffer.
 *
 * Errors: as tenport_op_fetch.
 */
TENPORT_API tenport_status_t tenport_op_snapshot(tenport_op_t *op,
                                                 const tenport_operand_t *operand,
                                                 tenport_tensor_t **out);

/**
 * A host copy of tenport_op_fetch_mesh's result.
 *
 * Errors: as tenport_op_fetch.
 */
TENPORT_API tenport_status_t tenport_op_snapshot_mesh(tenport_op_t *op,
                                                      const tenport_operand_t *operand,
                                                      tenport_mesh_tensor_t **out);

/**
 * The runtime's own tensor for an operand, without a download: one on a device stays there. `index` is a device's
 * place in the operand's mesh, or 0. The caller releases the handle, and uses it only until the callback returns.
 *
 * Errors: TENPORT_UNAVAILABLE, and whatever the runtime's provider gives.
 */
TENPORT_API tenport_status_t tenport_op_borrow(tenport_op_t *op,
                                               const tenport_operand_t *operand,
                                               size_t index,
                                               tenport_tensor_t **out);

/**
 * Gives an operand the values of `tensor`, which has its shape, converted to the runtime's dtype, layout and
 * sharding. Later fetches, by any subscriber, see the new values. Read no earlier fetch of it after this.
 *
 * Errors: TENPORT_UNSUPPORTED (the runtime takes no replacements), whatever its provider gives, and those of
 * tenport_tensor_convert.
 */
TENPORT_API tenport_status_t tenport_op_replace(tenport_op_t *op,
                                                const tenport_operand_t *operand,
                                                const tenport_tensor_t *tensor);

/**
 * As tenport_op_replace. With the operand's mesh shape and placements it goes shard by shard, and absent
 * shards stay as they are; this is the only way for a per-device operand. Any other is gathered first.
 */
TENPORT_API tenport_status_t tenport_op_replace_mesh(tenport_op_t *op,
                                                     const tenport_operand_t *operand,
                                                     const tenport_mesh_tensor_t *tensor);

/* ==== Hooks ==========================================================================================
 * Subscribe to ops, and announce them. */

/** A registry of op callbacks. A runtime announces on one of its own, which it hands out, or on the global one. */
typedef struct tenport_hooks_t tenport_hooks_t;

/**
 * Runs on the thread that announces, so possibly on several at once.
 *
 * Any status but TENPORT_OK stops the program: later subscribers are skipped, and the runtime receives the
 * status, with the message of tenport_set_last_error or of the call that failed in the callback.
 */
typedef tenport_status_t (*tenport_op_callback_t)(void *user_data, tenport_op_t *op);

/**
 * A new registry. What is announced on it does not reach the global one. It has no subscribers, unless the
 * environment variable TENPORT_DUMP names a folder: then every registry dumps its ops there.
 */
TENPORT_API tenport_status_t tenport_hooks_create(tenport_hooks_t **out);

/** The process-wide registry. It is borrowed, and lives as long as the process. */
TENPORT_API tenport_hooks_t *tenport_hooks_global(void);

/** Adds a reference, which the caller releases, and returns `hooks`. NULL gives NULL. */
TENPORT_API tenport_hooks_t *tenport_hooks_retain(const tenport_hooks_t *hooks);

/** Drops a reference. The last one ends every subscription. NULL is fine. */
TENPORT_API void tenport_hooks_release(tenport_hooks_t *hooks);

/**
 * Calls `callback` at each of `points`, after those who subscribed earlier.
 *
 * `out_id` may be NULL. It is written before the first call, and an id is never 0. On success the registry
 * owns `user_data`: `destructor` runs once the subscription has ended and its last call has returned.
 */
TENPORT_API tenport_status_t tenport_hooks_subscribe(tenport_hooks_t *hooks,
                                                     tenport_hook_point_t points,
                                                     tenport_op_callback_t callback,
                                                     void *user_data,
                                                     tenport_destructor_t destructor,
                                                     uint64_t *out_id);

/**
 * Ends a subscription, from any thread and also from inside a callback. It never waits: announcements under
 * way on other threads may still be in the callback, and the destructor runs when they have finished.
 *
 * Errors: TENPORT_NOT_FOUND.
 */
TENPORT_API tenport_status_t tenport_hooks_unsubscribe(tenport_hooks_t *hooks, uint64_t id);

/** Whether anyone has subscribed to one of `points`. It is one atomic load, so ask before preparing an announcement. */
TENPORT_API bool tenport_hooks_is_listening(const tenport_hooks_t *hooks,
                                            tenport_hook_point_t points);

/**
 * Calls the subscribers of one point, in order, on this thread. Nothing is kept, no description is copied and,
 * unless a callback asks for data, nothing is allocated. A NULL `provider` makes every operand unavailable.
 *
 * Errors: the status of a callback that stops the program. The runtime should end the run with it.
 */
TENPORT_API tenport_status_t tenport_hooks_announce(tenport_hooks_t *hooks,
                                                    tenport_hook_point_t point,
                                                    const tenport_op_info_t *info,
                                                    const tenport_operand_provider_t *provider);

/* ==== Dumps ==========================================================================================
 * Save a run's ops, and replay them. */

/** What a dump keeps, and in which form. */
typedef int64_t tenport_dump_mode_t;

/** Every operand, in a checkpoint for each op that any safetensors reader opens. */
#define TENPORT_DUMP_FILES 0

/** Every operand, in one log for the run, where equal bytes are stored once. */
#define TENPORT_DUMP_VALUES 1

/** The same log with the values of outputs only. Inputs are never fetched. */
#define TENPORT_DUMP_OUTPUTS 2

/** The options of tenport_hooks_subscribe_dump_with. */
typedef struct tenport_dump_options_t {
  size_t struct_size;
  /** A shell pattern such as "*conv*", for an op's name or its scope. NULL matches every op. */
  const char *filter;
  /** Default: TENPORT_DUMP_FILES. Set TENPORT_DUMP_VALUES for a log. */
  tenport_dump_mode_t mode;
} tenport_dump_options_t;

/**
 * Subscribes a callback that saves the operands after each op whose name or scope matches `filter`, a shell
 * pattern such as "*conv*". NULL matches every op. `out_id` may be NULL.
 *
 * `folder` is created if need be. The run becomes a log, as with TENPORT_DUMP_VALUES: `run-<number>.jsonl` and
 * `run-<number>.bin`. Each subscription, and each process, is a run of its own. It is complete once the subscription
 * has ended or the process exits, unless that is inside a program. A failed save stops the program.
 *
 * Errors: TENPORT_IO_ERROR.
 */
TENPORT_API tenport_status_t tenport_hooks_subscribe_dump(tenport_hooks_t *hooks,
                                                          const char *folder,
                                                          const char *filter,
                                                          uint64_t *out_id);

/**
 * As tenport_hooks_subscribe_dump, in any mode. NULL options mean every op, and TENPORT_DUMP_FILES.
 *
 * With TENPORT_DUMP_FILES each op becomes a checkpoint `<number>-<name>.safetensors`, numbered on from the files
 * already there, with every character of the name but letters, digits and dots as '_'. It holds "input0",
 * "output0" and so on, and the op's strings and ids as metadata. Unavailable operands are left out.
 *
 * Errors: TENPORT_IO_ERROR.
 */
TENPORT_API tenport_status_t tenport_hooks_subscribe_dump_with(tenport_hooks_t *hooks,
                                                               const char *folder,
                                                               const tenport_dump_options_t *options,
                                                               uint64_t *out_id);

/**
 * Announces the ops of a dump again, in order, at TENPORT_HOOK_AFTER_OP. `path` is the dump's folder, or one
 * run's `.jsonl` file. Values that the dump lacks are unavailable, and replacements are refused.
 *
 * Errors: TENPORT_NOT_FOUND, TENPORT_IO_ERROR, TENPORT_BAD_FILE (also a dump without ops), TENPORT_INVALID_ARGUMENT (a
 * folder with several runs), TENPORT_UNSUPPORTED (a newer format), and the status of a callback that stops
 * the program.
 */
TENPORT_API tenport_status_t tenport_hooks_replay(tenport_hooks_t *hooks,
                                                  const char *path);

/* ==== Diffs ==========================================================================================
 * Find the first wrong op of a run. */

/** A run's ops beside those of a golden run, and which of them is at fault. */
typedef struct tenport_diff_t tenport_diff_t;

/** Two shell patterns for the names or scopes of ops. The ops that match them are paired in order. */
typedef struct tenport_diff_pair_t {
  /** For the ops of the run that is judged. */
  const char *actual;
  /** For the ops of the golden run. */
  const char *golden;
} tenport_diff_pair_t;

/**
 * Runs the golden run's `op` on `inputs`, which are borrowed, must not be changed, and have that op's dtypes. It puts a
 * new reference in each entry of `outputs`, or leaves them NULL if it cannot run the op. The library releases those,
 * also after a failure. The arrays' lengths are the op's counts.
 *
 * Any status but TENPORT_OK ends the diff. It runs only within tenport_diff_create, on the caller's thread.
 */
typedef tenport_status_t (*tenport_diff_reference_t)(void *user_data,
                                                     const tenport_op_info_t *op,
                                                     const tenport_tensor_t *const *inputs,
                                                     tenport_tensor_t **outputs);

/** What a diff allows, pairs and ignores. */
typedef struct tenport_diff_options_t {
  size_t struct_size;
  /**
   * The relative error that one op or weight may add, as a share under 1, where that is more than its dtypes
   * explain: for weights that were quantised and are floats again, or for arithmetic that is coarser than its dtype.
   */
  double tolerance;
  /** For tenport_hooks_subscribe_diff only. Not 0: put the golden values in after each op, and never stop. */
  uint64_t repair;
  /**
   * The most that the results may be off, as a share under 1. `tolerance` does not lift it. Default: 0.05, or 0.25 if
   * a run has bfloat16 or bfloat8_b, or 0.5 if it has integer codes or coarser floats.
   */
  double max_error;
  /** Shell patterns for the names or scopes of ops that are neither judged nor results. */
  const char *const *ignore;
  /** The entries of `ignore`. */
  size_t ignore_count;
  /** Ops to pair by their patterns, and not by their names or values. */
  const tenport_diff_pair_t *pairs;
  /** The entries of `pairs`. */
  size_t pair_count;
  /** For tenport_diff_create only, as are the next two. It measures each op's own error, which is otherwise estimated. */
  tenport_diff_reference_t reference;
  /** The first argument of `reference`. */
  void *user_data;
  /** A safetensors file to write if there is a culprit, with its operands, its golden outputs and its attributes. */
  const char *culprit_file;
} tenport_diff_options_t;

/** A list of a diff's ops. */
typedef int32_t tenport_diff_list_t;

/** The actual run's, in order. */
#define TENPORT_DIFF_OPS 0

/** The culprits among them. There is at most one, unless the run was repaired. */
#define TENPORT_DIFF_CULPRITS 1

/** The golden ops that stayed unpaired. */
#define TENPORT_DIFF_MISSING 2

/** What was found of an op. Later releases may add values. */
typedef int32_t tenport_verdict_t;

/** Its inputs and dtypes explain its error. */
#define TENPORT_VERDICT_SOUND 0

/** They do not, or it failed, or it gave another shape. */
#define TENPORT_VERDICT_CULPRIT 1

/** It follows a culprit that was not repaired, or has no values, or gave indices that rounding may have changed. */
#define TENPORT_VERDICT_UNJUDGED 2

/** The golden run has no such op. */
#define TENPORT_VERDICT_UNPAIRED 3

/** It is a golden op, and the actual run has no such op. */
#define TENPORT_VERDICT_MISSING 4

/** What was found of one op. The strings are never NULL, and live as long as the diff. */
typedef struct tenport_diff_op_t {
  size_t struct_size;
  /** Whether the op is at fault. */
  tenport_verdict_t verdict;
  /** The output that the figures are about, or -1 if none was compared. They are NaN then. */
  int32_t output;
  /** The op's position in its program. */
  uint64_t index;
  /** Its name. */
  const char *name;
  /** The part of the model that it belongs to. */
  const char *scope;
  /** Where it came from in the frontend's source. */
  const char *location;
  /** The position of its golden counterpart, or 0 if it is unpaired. */
  uint64_t golden_index;
  /** The name of that counterpart, or "". */
  const char *golden_name;
  /** The relative L2 error, without masked values. It is infinite if a NaN or an infinity meets another value. */
  double error;
  /** The largest such error among its inputs. */
  double carried_error;
  /** As in tenport_comparison_t, to about six digits. */
  double pcc;
  /** As in tenport_comparison_t. */
  double max_abs_error;
  /** Why it is a culprit, or "". */
  const char *reason;
} tenport_diff_op_t;

/** The form of a report. */
typedef int32_t tenport_report_format_t;

/** The verdict and a short table. */
#define TENPORT_REPORT_TEXT 0

/** One line of JSON with every op. */
#define TENPORT_REPORT_JSON 1

/** A page that needs no other file, with charts of the error. */
#define TENPORT_REPORT_HTML 2

/**
 * Compares two dumps, each a folder or one run's log, from the same runtime or from different ones. The culprit is
 * the first op whose error its inputs and dtypes do not explain. Finding one is a success.
 *
 * Errors: those with which tenport_hooks_replay refuses a dump, and TENPORT_INVALID_ARGUMENT if the golden run did not
 * finish, no outputs pair, or `tolerance` or `max_error` is 1 or more. Also the status of a `reference` that fails, and
 * those of tenport_checkpoint_save for `culprit_file`.
 */
TENPORT_API tenport_status_t tenport_diff_create(const char *golden,
                                                 const char *actual,
                                                 const tenport_diff_options_t *options,
                                                 tenport_diff_t **out);

/**
 * Subscribes a callback that compares each op with its counterpart in the dump `golden`,
 * and adds it to the new diff. It stops the program at the culprit with TENPORT_MISMATCH. With `repair` it puts the
 * golden values in where the runtime allows, so that one run finds every fault. `out_id` may be NULL.
 *
 * Errors: those with which tenport_hooks_replay refuses a dump.
 */
TENPORT_API tenport_status_t tenport_hooks_subscribe_diff(tenport_hooks_t *hooks,
                                                          const char *golden,
                                                          const tenport_diff_options_t *options,
                                                          tenport_diff_t **out,
                                                          uint64_t *out_id);

/** Adds a reference, which the caller releases, and returns `diff`. NULL gives NULL. */
TENPORT_API tenport_diff_t *tenport_diff_retain(const tenport_diff_t *diff);

/** Drops a reference. NULL is fine. */
TENPORT_API void tenport_diff_release(tenport_diff_t *diff);

/**
 * Succeeds if the actual run passes, as far as it has come.
 *
 * Errors: TENPORT_MISMATCH, which says why: an error is unexplained, the results are too far off or were not compared,
 * or the run was killed or ends in ops that nothing checked.
 */
TENPORT_API tenport_status_t tenport_diff_check(const tenport_diff_t *diff);

/** The length of a list, which is 0 for one that is not known. */
TENPORT_API size_t tenport_diff_op_count(const tenport_diff_t *diff, tenport_diff_list_t list);

/**
 * One op of a list.
 *
 * Errors: TENPORT_NOT_FOUND past its end. So for index 0 of the culprits, that means that there is none.
 */
TENPORT_API tenport_status_t tenport_diff_op(const tenport_diff_t *diff,
                                             tenport_diff_list_t list,
                                             size_t index,
                                             tenport_diff_op_t *out);

/** A report in UTF-8, which lives as long as the diff. So a live diff keeps each different report that it has given. */
TENPORT_API tenport_status_t tenport_diff_report(const tenport_diff_t *diff,
                                                 tenport_report_format_t format,
                                                 const char **out);

#ifdef __cplusplus
} /* extern "C" */
#endif

#endif /* TENPORT_H */
