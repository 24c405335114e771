/* Valid arguments for null_arguments.rs. Every tensor and mesh is [1, 1, 1], which suits every call.
 * Each call gets objects of its own, and none is released. */
#define _POSIX_C_SOURCE 200809L

#include <signal.h>
#include <unistd.h>

#include <tenport_dlpack.h>

#include "capi_tests/check.h"

enum { RANK = 3, MEMORY_SIZE = 4096 };

static const int64_t ones[RANK] = {1, 1, 1};
static const tenport_placement_t replicated[RANK] = {
    {TENPORT_PLACEMENT_REPLICATE, 0}, {TENPORT_PLACEMENT_REPLICATE, 0}, {TENPORT_PLACEMENT_REPLICATE, 0}};

static void *memory(void) { return calloc(1, MEMORY_SIZE); }

static void *stale_output(void) { return memset(memory(), 0xA5, MEMORY_SIZE); }

static tenport_desc_t *desc(void) {
  tenport_desc_t *made = memory();
  *made = desc_of(TENPORT_FLOAT32, RANK, ones);
  OK(tenport_desc_complete(made));
  return made;
}

/* Defines a function that returns what `call` leaves in `made`. */
#define FIXTURE(type, name, call) \
  static type *name(void) {       \
    type *made;                   \
    OK(call);                     \
    return made;                  \
  }

static const char *plugin_path(void) { return getenv("TENPORT_TEST_CPU_PLUGIN"); }

FIXTURE(tenport_tensor_t, tensor, tenport_tensor_create_zeros(desc(), &made))
FIXTURE(tenport_mesh_t, mesh, tenport_mesh_create(ones, RANK, NULL, &made))
FIXTURE(tenport_mesh_tensor_t, mesh_tensor, tenport_tensor_distribute(tensor(), mesh(), replicated, &made))
FIXTURE(tenport_program_t, program, tenport_program_compile_convert(desc(), NULL, &made))
FIXTURE(tenport_event_t, event, tenport_event_create(&made))
FIXTURE(tenport_hooks_t, hooks, tenport_hooks_create(&made))
FIXTURE(tenport_context_t, context, tenport_context_create_host(NULL, &made))
FIXTURE(tenport_context_t, pjrt_context, tenport_context_create_pjrt(plugin_path(), NULL, 0, &made))
FIXTURE(tenport_tensor_t, on_device, tenport_context_upload(context(), tensor(), 0, NULL, &made, NULL))
FIXTURE(tenport_mesh_tensor_t, on_devices, tenport_context_upload_mesh(context(), mesh_tensor(), NULL, &made, NULL))
FIXTURE(DLManagedTensorVersioned, versioned, tenport_dlpack_export(tensor(), TENPORT_COPY_NEVER, &made))
FIXTURE(DLManagedTensor, legacy, tenport_dlpack_export_legacy(tensor(), TENPORT_COPY_NEVER, &made))

static const char a_dump[] = "tests/data/dumps/release1.0";

FIXTURE(tenport_diff_t, diff, tenport_diff_create(a_dump, a_dump, NULL, &made))

static const char *saved_path(void) {
  static char path[4096];
  const tenport_checkpoint_entry_t entries[] = {{"float32", tensor(), NULL}, {"mesh", NULL, mesh_tensor()}};
  snprintf(path, sizeof path, "%s/null_arguments.safetensors", getenv("TENPORT_TEST_TMPDIR"));
  OK(tenport_checkpoint_save(path, entries, COUNT(entries), &(tenport_checkpoint_metadata_t){"key", "value"}, 1));
  return path;
}

FIXTURE(tenport_checkpoint_t, checkpoint, tenport_checkpoint_open(saved_path(), &made))

static const tenport_tensorbin_t *tensorbin(void) {
  static tenport_tensorbin_t contents = {.struct_size = sizeof contents};
  contents.tensor = tensor();
  return &contents;
}

/* Callbacks that do as little as they may. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static void ignore(void *user_data) {}
static void on_event(void *user_data, tenport_status_t status, const char *message) {}
static void free_buffer(void *user_data, int32_t device_id, void *buffer) {}
static tenport_status_t on_op(void *user_data, tenport_op_t *op) { return TENPORT_OK; }
static tenport_status_t download(void *user_data, const tenport_transfer_t *transfer) { return TENPORT_UNSUPPORTED; }

static tenport_status_t upload(void *user_data, const tenport_transfer_t *transfer, void **out_buffer) {
  return TENPORT_UNSUPPORTED;
}

static tenport_status_t keep_layout(void *user_data, const tenport_desc_t *logical, tenport_convert_options_t *stored) {
  return TENPORT_OK;
}

static int refuse_to_allocate(DLTensor *prototype, DLManagedTensorVersioned **out, void *error_ctx,
                              void (*set_error)(void *, const char *, const char *)) {
  return -1;
}

static tenport_status_t fetch(void *user_data, const tenport_operand_t *operand, tenport_tensor_t **shards,
                              size_t shard_count) {
  shards[0] = tensor();
  return TENPORT_OK;
}

static tenport_status_t store(void *user_data, const tenport_operand_t *operand, const tenport_tensor_t *const *shards,
                              size_t shard_count) {
  return TENPORT_OK;
}

static const tenport_conv_layer_t a_layer = {
    sizeof a_layer, 1, 1, .input_height = 1, .input_width = 1, .kernel_height = 1, .kernel_width = 1, .has_bias = 1};
static const tenport_operand_provider_t provider = {.struct_size = sizeof provider, .fetch = fetch, .store = store};
static const tenport_backend_t backend = {
    .struct_size = sizeof backend, .upload = upload, .download = download, .free_buffer = free_buffer};

static tenport_hooks_t *subscribed_hooks(void) {
  static tenport_hooks_t *shared;
  return shared ? shared : (shared = hooks());
}

static uint64_t subscription_id(void) {
  uint64_t id;
  OK(tenport_hooks_subscribe(subscribed_hooks(), TENPORT_HOOK_AFTER_OP, on_op, NULL, NULL, &id));
  return id;
}

#define IS_ZERO(type, call) \
  type result = call;       \
  CHECK(memcmp(&result, memory(), sizeof result) == 0)

/* Every call is made inside an op callback, the only place where there is an op. */
static tenport_op_t *op;
static void (*current_case)(void);
static const char *current_label;
static int finished_cases;

static tenport_status_t run_in_callback(void *user_data, tenport_op_t *announced) {
  op = announced;
  current_case();
  finished_cases++;
  return TENPORT_OK;
}

static void name_the_case(void) {
  if (current_label) fprintf(stderr, "in the call of %s\n", current_label);
}

static void on_crash(int number) {
  name_the_case();
  _exit(128 + number);
}

static void run(void (*call)(void), const char *label) {
  if (finished_cases == 0) {
    atexit(name_the_case);
    signal(SIGSEGV, on_crash);
    signal(SIGABRT, on_crash);
  }
  current_case = call;
  current_label = label;
  tenport_hooks_t *registry = hooks();
  tenport_op_info_t info = TENPORT_INIT(tenport_op_info_t);
  info.inputs = &(tenport_operand_t){.desc = desc()};
  info.input_count = 1;
  OK(tenport_hooks_subscribe(registry, TENPORT_HOOK_BEFORE_OP, run_in_callback, NULL, NULL, NULL));
  OK(tenport_hooks_announce(registry, TENPORT_HOOK_BEFORE_OP, &info, &provider));
  current_label = NULL;
}

static int finish(void) { return printf("%d calls\n", finished_cases) < 0; }
