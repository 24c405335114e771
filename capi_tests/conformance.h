/* One suite for every backend. */
#include "conformance_failures.h"
#include "conformance_order.h"
#include "conformance_values.h"

/* Consumes the context. `lays_out` is 0 for a backend without device layouts, and `fault` is NULL for a backend that
 * cannot be made to fail. */
static void conform(const char *name, tenport_context_t *context, int can_fill, int lays_out, const fault_t *fault) {
  const int is_cuda = can_fill && tenport_context_device(context, 0).device_type == kDLCUDA;
  size_t count = tenport_context_device_count(context);
  CHECK(*tenport_context_device_name(context, count - 1) && !tenport_context_device_name(context, count));

  every_dtype_keeps_its_bytes(context);
  every_size_arrives(context);
  strided_uploads_are_gathered(context);
  reads_cast_and_intermediates_keep_their_dtype(context);
  a_policy_narrows_integers(context, is_cuda);
  a_policy_tiles_floats(context);
  blocked_tensors_keep_their_bytes(context);
  a_layout_is_chosen_by_transfer_or_by_name(context, lays_out);
  views_read_copy_and_export(context, is_cuda);
  views_of_one_buffer_are_read_together(context);
  comparing_and_preparing_download(context);
  existing_tensors_are_filled(context, can_fill);
  meshes_move_under_one_event(context);

  the_host_buffer_is_released_once_it_is_read(context);
  pending_tensors_hide_their_data(context);
  a_failure_fails_what_waited(context);
  uploads_can_wait_for_queued_work(context);
  two_threads_read_one_tensor(context);
  long_chains_take_no_stack(context);
  bad_calls_fail_by_return(context);
  if (fault) failed_completions_fail_only_their_transfers(context, fault, can_fill);
  everything_is_released_in_flight(context);
  printf("%s conforms, with %zu devices\n", name, count);
  fflush(stdout);
}
