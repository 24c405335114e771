/* The conformance suite's checks of a backend that accepts transfers, and then fails their completions. */
#include <tenport_dlpack.h>

#include "device.h"

typedef struct {
  /* While it is nonzero, completions fail with this status and text. */
  int *failing;
  tenport_status_t status;
  const char *text;
} fault_t;

static void fails_once(const fault_t *fault, const tenport_event_t *event) {
  seen_t seen = {0};
  watch(event, &seen);
  CHECK(fired_once(&seen, fault->status, fault->text));
}

/* Consumes the tensor. */
static void never_arrives(const fault_t *fault, tenport_tensor_t *tensor) {
  struct DLManagedTensorVersioned *exported;
  tenport_tensor_t *read;
  fails_once(fault, tenport_tensor_ready(tensor));
  CHECK(!tenport_tensor_data(tensor) && !tenport_tensor_buffer(tensor));
  FAILS(tenport_tensor_convert(tensor, NULL, &read), fault->status, fault->text);
  FAILS(tenport_dlpack_export(tensor, TENPORT_COPY_IF_NEEDED, &exported), fault->status, fault->text);
  tenport_tensor_release(tensor);
}

static void failed_uploads_let_go_of_the_host(tenport_context_t *context, const fault_t *fault, tenport_tensor_t *memory) {
  for (int converts = 0; converts < 2; converts++) {
    int releases = 0;
    void *buffer;
    tenport_event_t *host_done;
    tenport_desc_t desc = desc_of(TENPORT_FLOAT32, 2, tenport_tensor_shape(memory));
    tenport_tensor_t *host = lent_tensor(desc, tenport_tensor_data(memory), tenport_tensor_byte_size(memory), &releases);
    tenport_tensor_t *tensor, *dependent;
    OK(tenport_context_set_layout_policy(context, converts ? narrowing_policy : NULL, NULL, NULL));
    OK(tenport_context_upload(context, host, nth_device(context, 0), NULL, &tensor, &host_done));
    tenport_tensor_release(host);
    OK(tenport_context_copy(context, tensor, nth_device(context, 1), NULL, &dependent));
    never_arrives(fault, dependent);
    CHECK(tenport_event_is_complete(host_done) && load(&releases) == 1);
    FAILS(tenport_tensor_wait_buffer(tensor, TENPORT_WAIT_FOREVER, &buffer), fault->status, fault->text);
    never_arrives(fault, tensor);
    tenport_event_release(host_done);
  }
  OK(tenport_context_set_layout_policy(context, NULL, NULL, NULL));
}

static void failed_completions_fail_only_their_transfers(tenport_context_t *context, const fault_t *fault, int can_fill) {
  for (int64_t rows = 4; rows <= 400; rows *= 100) {
    tenport_tensor_t *host = counting_tensor(2, (int64_t[]){rows, 64}), *row, *made;
    tenport_tensor_t *tensor = moved_to(context, 0, tenport_tensor_retain(host), NULL);
    tenport_tensor_t *target = moved_to(context, 1, tenport_tensor_retain(host), NULL);
    tenport_mesh_tensor_t *columns = split_over(context, tensor, 1), *moved;
    tenport_convert_options_t format = TENPORT_INIT(tenport_convert_options_t);
    tenport_event_t *done;
    OK(tenport_tensor_slice(tensor, 0, 0, 1, 1, &row));
    OK(await_tensor(tensor));
    OK(await_tensor(target));

    __atomic_store_n(fault->failing, 1, __ATOMIC_SEQ_CST);
    failed_uploads_let_go_of_the_host(context, fault, host);
    for (size_t n = 0; n < 4; n++, format.dtype = n < 2 ? TENPORT_DTYPE_DEFAULT : TENPORT_FLOAT64) {
      OK(tenport_context_copy(context, tensor, nth_device(context, n), NULL, &made));
      never_arrives(fault, made);
      OK(tenport_tensor_download(n % 2 ? row : tensor, &format, NULL, &made));
      never_arrives(fault, made);
    }
    if (can_fill) {
      OK(tenport_tensor_transfer_to(host, NULL, target, &done));
      fails_once(fault, done);
      tenport_event_release(done);
    }
    OK(tenport_context_upload_mesh(context, columns, NULL, &moved, &done));
    fails_once(fault, done);
    FAILS(tenport_mesh_tensor_gather(columns, NULL, &made), fault->status, fault->text);
    __atomic_store_n(fault->failing, 0, __ATOMIC_SEQ_CST);

    OK(tenport_mesh_tensor_gather(columns, NULL, &made));
    CHECK(counts_up(made) && counts_up(tensor) && counts_up(row));
    tenport_event_release(done);
    tenport_mesh_tensor_release(moved);
    tenport_mesh_tensor_release(columns);
    tenport_tensor_t *all[] = {made, row, target, tensor, host};
    for (size_t i = 0; i < COUNT(all); i++) tenport_tensor_release(all[i]);
  }
}
