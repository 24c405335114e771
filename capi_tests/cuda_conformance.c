/* The conformance suite on the CUDA context. An argument names XLA's CUDA plugin, which then takes its place. */
#define _POSIX_C_SOURCE 200809L
#include "conformance.h"
#include "cuda_driver.h"

int main(int argc, char **argv) {
  if (argc > 1) {
    tenport_pjrt_option_t option = {.name = "preallocate", .kind = TENPORT_PJRT_OPTION_BOOL};
    tenport_context_t *context;
    OK(tenport_context_create_pjrt(argv[1], &option, 1, &context));
    conform(argv[1], context, 0, 1, NULL);
    return 0;
  }
  const fault_t crash = {&standin_crashed, TENPORT_DEVICE_ERROR, "CUDA_ERROR_ILLEGAL_ADDRESS"};
  tenport_context_t *context = cuda_context();
  CHECK(tenport_context_device_count(context) == (size_t)last_device() + 1);
  conform(on_standin() ? "CUDA on the stand-in" : "CUDA", context, 1, 1, on_standin() ? &crash : NULL);
  comes_to_rest(0);
  /* Every copy used pinned memory. */
  CHECK(counted().pageable_bytes == 0);
  return 0;
}
