/* One suite for every backend. TENPORT_PJRT_PLUGIN names one more plugin to put through it. */
#define _POSIX_C_SOURCE 200809L
#include "conformance_failures.h"
#include "conformance_order.h"
#include "conformance_values.h"
#include "quirky_plugin.h"

/* Consumes the context. `lays_out` is 0 for a backend without device layouts, and `fault` is NULL for a backend that
 * cannot be made to fail. */
static void conform(const char *name, tenport_context_t *context, int can_fill, int lays_out, const fault_t *fault) {
  size_t count = tenport_context_device_count(context);
  CHECK(*tenport_context_device_name(context, count - 1) && !tenport_context_device_name(context, count));

  every_dtype_keeps_its_bytes(context);
  every_size_arrives(context);
  strided_uploads_are_gathered(context);
  reads_cast_and_intermediates_keep_their_dtype(context);
  a_policy_narrows_integers(context);
  a_policy_tiles_floats(context);
  blocked_tensors_keep_their_bytes(context);
  a_layout_is_chosen_by_transfer_or_by_name(context, lays_out);
  views_read_copy_and_export(context);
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

static void conform_with_traits(void) {
  const struct {
    const char *name, *platform;
    int traits;
    tenport_status_t failure;
  } plugins[] = {
      {"A CUDA plugin that keeps host memory", "cuda", KEEPS_HOST_MEMORY, TENPORT_INVALID_ARGUMENT},
      {"A plugin with two dtypes and one event a buffer", "cpu", STRICT, TENPORT_INVALID_ARGUMENT},
      {"A plugin with no optional function", NULL, LEAST | JOINS, TENPORT_DEVICE_ERROR},
  };
  tenport_context_t *lender = cpu_plugin_context();
  for (size_t i = 0; i < COUNT(plugins); i++) {
    int destroyed = 0;
    conform(plugins[i].name, quirky_context(lender, plugins[i].platform, plugins[i].traits, &destroyed), 0,
            !(plugins[i].traits & LEAST), &(fault_t){&quirk.failing, plugins[i].failure, "4242"});
    CHECK(reaches(&destroyed, 1));
  }
  tenport_context_release(lender);
}

int main(void) {
  const char *other = getenv("TENPORT_PJRT_PLUGIN");
  if (other && *other) {
    tenport_context_t *context;
    OK(tenport_context_create_pjrt(other, NULL, 0, &context));
    conform(other, context, 0, 1, NULL);
  }
  if (has_cpu_plugin()) conform("XLA's CPU plugin", cpu_plugin_context(), 0, 1, NULL);
  conform("The host backend", host_context(4, 0), 1, 1, NULL);
  conform("The unruly C backend", unruly_context(0), 1, 0, &(fault_t){&unruly_failing, TENPORT_DEVICE_ERROR, "link down"});
  CHECK(reaches(&unruly_backends, 0) && load(&unruly_buffers) == 0);
  if (has_cpu_plugin()) conform_with_traits();
  return 0;
}
