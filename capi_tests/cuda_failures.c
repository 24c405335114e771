/* Fails each call of the stand-in driver in turn. The library then gives the right values or the driver's error, leaks
 * nothing, leaves no copy in a queue, and works again afterwards. */
#define _POSIX_C_SOURCE 200809L
#include "../tests/hardening/child.h"
#include "cuda_driver.h"

#define TRY(call) for (tenport_status_t status = (call); status;) return status

/* The first matrix is to hold 7, the others 8, and the host tensor holds 9. */
typedef struct {
  matrix_t matrices[3];
  tenport_tensor_t *first, *beside, *peer, *host;
  CUstream consumer;
  /* What a scenario makes. */
  tenport_context_t *context;
  tenport_tensor_t *made[5];
  tenport_event_t *done;
} stage_t;

typedef struct {
  const char *name;
  tenport_status_t (*run)(stage_t *);
  /* What a run that succeeds leaves in the host tensor and the matrices. */
  uint32_t host, matrices[3];
} scenario_t;

static tenport_status_t order(stage_t *s) { return tenport_tensor_view_on_stream(s->first, s->consumer, s->made); }
static tenport_status_t download(stage_t *s) { return tenport_tensor_copy_to(s->first, NULL, s->host); }
static tenport_status_t upload(stage_t *s) { return tenport_tensor_copy_to(s->host, NULL, s->first); }
static tenport_status_t copy_beside(stage_t *s) { return tenport_tensor_copy_to(s->first, NULL, s->beside); }
static tenport_status_t copy_to_peer(stage_t *s) { return tenport_tensor_copy_to(s->first, NULL, s->peer); }

static tenport_status_t copy_halves(stage_t *s, const tenport_tensor_t *from, const tenport_tensor_t *to) {
  for (int half = 0; half < 2; half++) {
    OK(tenport_tensor_slice(from, 1, half * COLUMNS / 2, COLUMNS / 2, 1, &s->made[half]));
    OK(tenport_tensor_slice(to, 1, half * COLUMNS / 2, COLUMNS / 2, 1, &s->made[2 + half]));
    TRY(tenport_tensor_copy_to(s->made[half], NULL, s->made[2 + half]));
  }
  return TENPORT_OK;
}

static tenport_status_t copy_with_gaps(stage_t *s) { return copy_halves(s, s->first, s->beside); }

/* Only the last event is awaited, so a failure has to travel down the chain. */
static tenport_status_t use_a_context(stage_t *s) {
  tenport_convert_options_t narrow = {.struct_size = sizeof narrow, .dtype = TENPORT_UINT16};
  tenport_transfer_options_t options = {.struct_size = sizeof options, .format = &narrow};
  TRY(tenport_context_create_cuda(NULL, &s->context));
  OK(tenport_context_upload(s->context, s->host, 0, &options, &s->made[0], NULL));
  OK(tenport_context_copy(s->context, s->made[0], 0, NULL, &s->made[1]));
  OK(tenport_context_copy(s->context, s->made[1], 1, NULL, &s->made[2]));
  OK(tenport_tensor_download(s->made[2], NULL, NULL, &s->made[3]));
  OK(tenport_tensor_transfer_to(s->made[3], NULL, s->first, &s->done));
  return await(s->done);
}

static const scenario_t SCENARIOS[] = {
    {"download", download, 7, {7, 8, 8}},
    {"upload", upload, 9, {9, 8, 8}},
    {"ordering", order, 9, {7, 8, 8}},
    {"copy within a device", copy_beside, 9, {7, 7, 8}},
    {"copy to a peer", copy_to_peer, 9, {7, 8, 7}},
    {"copy with gaps", copy_with_gaps, 9, {7, 7, 8}},
    {"context", use_a_context, 9, {9, 8, 8}},
};

static CUstream streams[4];

static void set_up(stage_t *s, size_t rows) {
  for (int i = 0; i < 4; i++) streams[i] = streams[i] ? streams[i] : new_stream(i == 2);
  *s = (stage_t){.consumer = streams[3]};
  for (int i = 0; i < 3; i++) s->matrices[i] = late_matrix(i == 2, streams[i], rows, i ? 8 : 7);
  s->first = wrapped(&s->matrices[0]), s->beside = wrapped(&s->matrices[1]), s->peer = wrapped(&s->matrices[2]);
  s->host = host_matrix(&s->matrices[0], 9);
}

static void let_go(stage_t *s) {
  for (size_t i = 0; i < COUNT(s->made); i++) tenport_tensor_release(s->made[i]);
  tenport_tensor_release(s->first), tenport_tensor_release(s->beside), tenport_tensor_release(s->peer);
  tenport_event_release(s->done), tenport_context_release(s->context);
  for (int i = 0; i < 3; i++) CHECK(reaches(&s->matrices[i].releases, 1));
}

static int failures;

/* False once the scenario makes too few calls for the failure to strike. */
static int survives(const scenario_t *scenario, size_t rows, const char *call, int skipped, CUresult error) {
  stage_t stage;
  set_up(&stage, rows);
  const int64_t objects = live_objects();
  standin_fail(call, skipped, error);
  const tenport_status_t status = scenario->run(&stage);
  if (status) {
    const char *name;
    failures++;
    CU(cuGetErrorName(error ? error : CUDA_ERROR_ILLEGAL_ADDRESS, &name));
    FAILS(status, error == CUDA_ERROR_OUT_OF_MEMORY ? TENPORT_OUT_OF_MEMORY : TENPORT_DEVICE_ERROR, name);
  }
  let_go(&stage);
  const char *struck = standin_recover();
  CHECK(struck || status == TENPORT_OK);
  /* Without its context an object cannot be released. */
  comes_to_rest(objects + (error && struck && strcmp(struck, "cuCtxPushCurrent_v2") == 0));

  if (status == TENPORT_OK) {
    if (scenario->run == order) CHECK(stream_sees(stage.consumer, &stage.matrices[0], 7));
    CHECK(all_are(tenport_tensor_data(stage.host), stage.matrices[0].count, scenario->host));
    for (int i = 0; i < 3; i++) CHECK(stream_sees(streams[i], &stage.matrices[i], scenario->matrices[i]));
  }
  for (int i = 0; i < 3; i++) free_matrix(&stage.matrices[i]);
  tenport_tensor_release(stage.host);
  return struck != NULL;
}

static void fail_each_in_turn(const scenario_t *scenario, size_t rows, const char *call, CUresult error) {
  int calls = 0;
  failures = 0;
  while (survives(scenario, rows, call, calls, error)) calls++;
  printf("%s of %zu rows, %s at each of %d calls of %s: %d failed\n", scenario->name, rows,
         error ? "an error" : "a crash", calls, call ? call : "the driver", failures);
  /* Ordering never waits, so it does not notice a crash. */
  CHECK(failures > 0 || (scenario->run == order && !error));
}

static const char *first_call;

static int fail_the_first_use(void) {
  const scenario_t *all_of_it = &SCENARIOS[COUNT(SCENARIOS) - 1];
  CHECK(survives(all_of_it, 2, first_call, 0, CUDA_ERROR_OUT_OF_MEMORY) && failures == 1);
  return survives(all_of_it, 2, "no call", 0, CUDA_ERROR_UNKNOWN);
}

int main(void) {
  const char *made_once[] = {"cuInit",          "cuDeviceGetCount",         "cuDeviceGet",
                             "cuDeviceGetName", "cuDevicePrimaryCtxRetain", "cuMemHostRegister_v2"};
  CHECK(on_standin());
  for (size_t i = 0; i < COUNT(made_once); i++) first_call = made_once[i], CHECK(in_child(fail_the_first_use) == 0);

  for (size_t i = 0; i < COUNT(SCENARIOS); i++) {
    fail_each_in_turn(&SCENARIOS[i], 2, NULL, CUDA_ERROR_UNKNOWN);
    fail_each_in_turn(&SCENARIOS[i], 2, NULL, CUDA_SUCCESS);
  }
  /* With several staging buffers, one copy is queued when the next one fails. */
  for (size_t i = 0; i < 2 && !under_valgrind(); i++) {
    const char *calls[] = {i ? "cuMemcpyHtoDAsync_v2" : "cuMemcpyDtoHAsync_v2", "cuEventRecord", "cuEventSynchronize"};
    for (size_t j = 0; j < COUNT(calls); j++)
      fail_each_in_turn(&SCENARIOS[i], PIECE / (4 * COLUMNS) + 1, calls[j], CUDA_ERROR_UNKNOWN);
  }
  return 0;
}
