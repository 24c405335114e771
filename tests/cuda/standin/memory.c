/* Device memory, pinned host memory, and the copies between them.
 *
 * Device addresses lie above all that a process can map, and are never used twice. Their bytes are in a file in
 * memory, so they are no part of the process's resident size. */
#include "driver.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_ADDRESS (1ULL << 52)
#define LARGEST_ALLOCATION (16ULL << 30)
/* Larger allocations start as zeros, which costs nothing. */
#define LARGEST_SCRAMBLED (64ULL << 20)

enum { PAGE = 4096, CHUNK = 1 << 16, GARBAGE = 0xa5, MAX_PITCH = INT32_MAX };

typedef enum { DEVICE, MANAGED, PINNED, REGISTERED } kind_t;

typedef struct allocation {
  struct allocation *older;
  kind_t kind;
  CUcontext context;
  CUdeviceptr start;
  size_t size;
  unsigned long long id;
  int readers, writers;
} allocation_t;

/* One end of a copy. Pageable memory has no allocation. */
typedef struct {
  CUdeviceptr address;
  size_t pitch;
  bool is_host;
  allocation_t *allocation;
} side_t;

typedef struct {
  side_t to, from;
  size_t width, height;
  void *snapshot;
} copy_t;

typedef struct {
  CUdeviceptr address;
  size_t size;
  uint32_t word;
} fill_t;

int queued_host_copies;
static allocation_t *newest;
static int device_file = -1;
static uint32_t chunk[CHUNK / 4];

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static void load(void *to, CUdeviceptr from, size_t size) {
  if (pread(device_file, to, size, (off_t)(from - FIRST_ADDRESS)) != (ssize_t)size) perror("pread"), abort();
}

static void store(CUdeviceptr to, const void *from, size_t size) {
  if (pwrite(device_file, from, size, (off_t)(to - FIRST_ADDRESS)) != (ssize_t)size) perror("pwrite"), abort();
}

static void fill(fill_t job) {
  for (size_t i = 0; i < least(job.size + 3, CHUNK) / 4; i++) chunk[i] = job.word;
  for (size_t at = 0; at < job.size; at += CHUNK) store(job.address + at, chunk, least(CHUNK, job.size - at));
}

static allocation_t *holder_of(CUdeviceptr address) {
  allocation_t *each = newest;
  while (each && address - each->start >= each->size) each = each->older;
  return each;
}

static void count_live(const allocation_t *allocation, int change) {
  if (allocation->kind == REGISTERED) counts.registered_bytes += change * (int64_t)allocation->size;
  else counts.allocations += change;
}

static void add(kind_t kind, CUdeviceptr start, size_t size) {
  static unsigned long long ids;
  allocation_t *added = malloc(sizeof *added);
  *added = (allocation_t){newest, kind, current_context(), start, size, ++ids, 0, 0};
  count_live(newest = added, 1);
}

static CUresult release(CUdeviceptr start, kind_t kind, CUresult if_unknown) {
  TRY(wait_for_open_gates());
  allocation_t **link = &newest, *found = holder_of(start);
  REQUIRE(found && found->start == start && (found->kind == MANAGED ? DEVICE : found->kind) == kind, if_unknown,
          "no such memory starts there");
  REQUIRE(!found->readers && !found->writers, CUDA_ERROR_INVALID_VALUE, "a queued copy still needs the memory");
  while (*link != found) link = &(*link)->older;
  *link = found->older;
  count_live(found, -1);
  if (kind == PINNED) free((void *)start);
  if (kind == DEVICE)
    fallocate(device_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)((start - FIRST_ADDRESS) / PAGE * PAGE),
              (off_t)(found->size / PAGE + 2) * PAGE);
  free(found);
  return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *out, size_t size, kind_t kind) {
  static CUdeviceptr next = FIRST_ADDRESS;
  REQUIRE(size, CUDA_ERROR_INVALID_VALUE, "the size is 0");
  if (size > LARGEST_ALLOCATION) return CUDA_ERROR_OUT_OF_MEMORY;
  if (device_file < 0 && ftruncate(device_file = memfd_create("device", MFD_CLOEXEC), 1LL << 50)) abort();
  /* No better aligned than is promised. */
  add(kind, *out = next + 256, size);
  next += (size / PAGE + 3) * PAGE;
  if (size <= LARGEST_SCRAMBLED) fill((fill_t){*out, size, GARBAGE * 0x01010101u});
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *out, size_t size) {
  ENTER(NEEDS_CONTEXT);
  return allocate(out, size, DEVICE);
}

/* The host faults on this too, as it does on some systems while a device is busy. */
CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL, CUDA_ERROR_NOT_SUPPORTED, "the stand-in attaches memory only globally");
  return allocate(out, size, MANAGED);
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER_REGARDLESS(NEEDS_CONTEXT);
  TRY(release(address, DEVICE, CUDA_ERROR_INVALID_VALUE));
  return outcome;
}

CUresult cuMemAllocHost(void **out, size_t size) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(size, CUDA_ERROR_INVALID_VALUE, "the size is 0");
  if (posix_memalign(out, PAGE, size)) return CUDA_ERROR_OUT_OF_MEMORY;
  add(PINNED, (CUdeviceptr)memset(*out, GARBAGE, size), size);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
  ENTER_REGARDLESS(NEEDS_CONTEXT);
  TRY(release((CUdeviceptr)address, PINNED, CUDA_ERROR_INVALID_VALUE));
  return outcome;
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  CUdeviceptr start = (CUdeviceptr)address;
  REQUIRE(start && start < FIRST_ADDRESS && size, CUDA_ERROR_INVALID_VALUE, "that is no range of host memory");
  REQUIRE(flags == CU_MEMHOSTREGISTER_PORTABLE, CUDA_ERROR_NOT_SUPPORTED, "the stand-in pins only for all contexts");
  for (allocation_t *each = newest; each; each = each->older)
    REQUIRE(each->start / PAGE > (start + size - 1) / PAGE || start / PAGE > (each->start + each->size - 1) / PAGE,
            CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "a page of the range is pinned already");
  /* Pinned pages are writable and resident. */
  for (volatile char *byte = address; byte < (char *)address + size; byte += PAGE) *byte = *byte;
  add(REGISTERED, start, size);
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address) {
  ENTER_REGARDLESS(NEEDS_CONTEXT);
  TRY(release((CUdeviceptr)address, REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED));
  return outcome;
}

CUresult cuPointerGetAttribute(void *out, CUpointer_attribute attribute, CUdeviceptr address) {
  ENTER(NEEDS_CONTEXT);
  const allocation_t *found = holder_of(address);
  REQUIRE(attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID, CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks that attribute");
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  return *(unsigned long long *)out = found->id, CUDA_SUCCESS;
}

int standin_queued_copies(CUdeviceptr address) {
  LOCK();
  const allocation_t *found = holder_of(address);
  return found ? found->readers + found->writers : 0;
}

static CUresult locate(side_t *side, size_t width, size_t height, CUcontext context) {
  allocation_t *found = side->allocation = holder_of(side->address);
  REQUIRE(side->address && side->is_host == (side->address < FIRST_ADDRESS), CUDA_ERROR_INVALID_VALUE,
          "an address is not in the kind of memory that the call names");
  if (side->is_host && !found) return CUDA_SUCCESS;
  REQUIRE(found, CUDA_ERROR_INVALID_VALUE, "no allocation holds the device address");
  REQUIRE((height - 1) * side->pitch + width <= found->start + found->size - side->address, CUDA_ERROR_INVALID_VALUE,
          "the copy leaves its allocation");
  REQUIRE(found->kind != DEVICE || found->context == context, CUDA_ERROR_INVALID_VALUE,
          "the memory is another device's");
  return CUDA_SUCCESS;
}

static void move_row(const copy_t *copy, CUdeviceptr to, CUdeviceptr from) {
  if (copy->to.is_host) {
    load((void *)to, from, copy->width);
  } else if (copy->from.is_host) {
    store(to, (void *)from, copy->width);
  } else {
    for (size_t at = 0; at < copy->width; at += CHUNK) {
      load(chunk, from + at, least(CHUNK, copy->width - at));
      store(to + at, chunk, least(CHUNK, copy->width - at));
    }
  }
}

static void count_queued(const copy_t *copy, int change) {
  if (copy->from.allocation) copy->from.allocation->readers += change;
  if (copy->to.allocation) copy->to.allocation->writers += change;
  if (copy->from.is_host || copy->to.is_host) queued_host_copies += change;
  counts.queued_copies += change;
}

static void run_copy(void *argument, bool is_dropped) {
  copy_t *copy = argument;
  for (size_t row = 0; row < copy->height && !is_dropped; row++)
    move_row(copy, copy->to.address + row * copy->to.pitch, copy->from.address + row * copy->from.pitch);
  count_queued(copy, -1);
  free(copy->snapshot);
  free(copy);
}

/* Without contexts, device memory must be in the stream's. */
static CUresult start_copy(copy_t copy, CUstream handle, CUcontext to_context, CUcontext from_context) {
  stream_t *stream;
  const size_t size = copy.width * copy.height;
  TRY(find_stream(handle, &stream));
  if (size == 0) return CUDA_SUCCESS;
  REQUIRE(!copy.to.is_host || !copy.from.is_host, CUDA_ERROR_NOT_SUPPORTED, "the stand-in needs a device in a copy");
  TRY(locate(&copy.to, copy.width, copy.height, to_context ? to_context : context_of(stream)));
  TRY(locate(&copy.from, copy.width, copy.height, from_context ? from_context : context_of(stream)));
  REQUIRE(copy.height > 1 || copy.to.address + size <= copy.from.address || copy.from.address + size <= copy.to.address,
          CUDA_ERROR_INVALID_VALUE, "the two ranges overlap");

  /* Pageable memory is read within the call. */
  for (size_t row = 0; !copy.from.allocation && row < copy.height; row++) {
    if (!copy.snapshot) copy.snapshot = malloc(size);
    memcpy((char *)copy.snapshot + row * copy.width, (char *)copy.from.address + row * copy.from.pitch, copy.width);
  }
  if (copy.snapshot) copy.from = (side_t){(CUdeviceptr)copy.snapshot, copy.width, true, NULL};
  /* A real copy may also start at once, so what its destination held is lost from here on. */
  if (copy.to.is_host && copy.to.allocation && !copy.to.allocation->readers)
    for (size_t row = 0; row < copy.height; row++)
      memset((char *)copy.to.address + row * copy.to.pitch, GARBAGE, copy.width);

  counts.copies++;
  *(copy.to.is_host ? &counts.bytes_to_host : copy.from.is_host ? &counts.bytes_to_device : &counts.bytes_on_device) +=
      (int64_t)size;
  if (!copy.to.allocation || !copy.from.allocation) counts.pageable_bytes += (int64_t)size;
  count_queued(&copy, 1);
  enqueue(stream, run_copy, memcpy(malloc(sizeof copy), &copy, sizeof copy));
  /* Pageable memory is written within the call. */
  return copy.to.allocation ? CUDA_SUCCESS : finish(stream);
}

static side_t on_device(CUdeviceptr address) { return (side_t){.address = address}; }
static side_t on_host(const void *address) { return (side_t){.address = (CUdeviceptr)address, .is_host = true}; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return start_copy((copy_t){on_device(to), on_host(from), size, 1, NULL}, stream, NULL, NULL);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return start_copy((copy_t){on_host(to), on_device(from), size, 1, NULL}, stream, NULL, NULL);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return start_copy((copy_t){on_device(to), on_device(from), size, 1, NULL}, stream, NULL, NULL);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size,
                           CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(is_context(to_context) && is_context(from_context), CUDA_ERROR_INVALID_CONTEXT,
          "a context is not retained");
  return start_copy((copy_t){on_device(to), on_device(from), size, 1, NULL}, stream, to_context, from_context);
}

static CUresult pitched(side_t *side, CUmemorytype type, const void *host, CUdeviceptr device, size_t x, size_t y,
                        size_t pitch, size_t width) {
  REQUIRE(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED,
          CUDA_ERROR_INVALID_VALUE, "that is no type of linear memory");
  REQUIRE(pitch >= x + width && pitch <= MAX_PITCH, CUDA_ERROR_INVALID_VALUE, "a pitch is too small or too large");
  CUdeviceptr base = type == CU_MEMORYTYPE_HOST ? (CUdeviceptr)host : device;
  bool is_host = type == CU_MEMORYTYPE_UNIFIED ? base < FIRST_ADDRESS : type == CU_MEMORYTYPE_HOST;
  *side = (side_t){base + y * pitch + x, pitch, is_host, NULL};
  return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *c, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  const size_t width = c->WidthInBytes;
  copy_t copy = {.width = width, .height = c->Height};
  TRY(pitched(&copy.to, c->dstMemoryType, c->dstHost, c->dstDevice, c->dstXInBytes, c->dstY, c->dstPitch, width));
  TRY(pitched(&copy.from, c->srcMemoryType, c->srcHost, c->srcDevice, c->srcXInBytes, c->srcY, c->srcPitch, width));
  REQUIRE(copy.to.is_host || copy.from.is_host, CUDA_ERROR_INVALID_VALUE,
          "within a device, pitches that are not from cuMemAllocPitch may fail");
  return start_copy(copy, stream, NULL, NULL);
}

static void run_fill(void *job, bool is_dropped) {
  if (!is_dropped) fill(*(fill_t *)job);
  free(job);
}

/* What the tests have for a kernel. */
CUresult cuMemsetD32Async(CUdeviceptr address, unsigned word, size_t count, CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  stream_t *stream;
  side_t side = on_device(address);
  fill_t job = {address, 4 * count, word};
  REQUIRE(address % 4 == 0, CUDA_ERROR_INVALID_VALUE, "the address is not aligned");
  TRY(find_stream(handle, &stream));
  TRY(locate(&side, job.size, 1, context_of(stream)));
  enqueue(stream, run_fill, memcpy(malloc(sizeof job), &job, sizeof job));
  return CUDA_SUCCESS;
}
