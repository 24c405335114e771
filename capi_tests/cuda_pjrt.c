/* A PJRT view of CUDA memory comes after the work that fills it. XLA's CPU plugin plays the GPU's. */
#define _POSIX_C_SOURCE 200809L
#include "cuda_driver.h"
#include "quirky_plugin.h"

static void view_on(tenport_context_t *context, const tenport_tensor_t *tensor, CUstream stream) {
  tenport_tensor_t *view;
  tenport_env_set_stream(cuda_device(0), stream);
  OK(tenport_context_pjrt_view(context, tensor, &view));
  tenport_env_set_stream(cuda_device(0), NULL);
  tenport_tensor_release(view);
}

int main(void) {
  int destroyed = 0;
  tenport_context_t *lender = cpu_plugin_context(), *plugin = quirky_context(lender, "cuda", 0, &destroyed);
  tenport_context_t *context = cuda_context();
  CUstream consumer = new_stream(0);
  matrix_t matrix = late_matrix(0, new_stream(0), 8, 7), uploaded = matrix;
  tenport_tensor_t *foreign = wrapped(&matrix), *own = moved_to(context, 0, host_matrix(&matrix, 1), NULL);

  view_on(plugin, foreign, consumer);
  CHECK(quirk.stream == (intptr_t)consumer && stream_sees(consumer, &matrix, 7));
  /* Without a stream the plugin takes the work to be over. */
  fill_late(&matrix, 8);
  view_on(plugin, foreign, NULL);
  CHECK(quirk.stream == 0 && stream_sees(consumer, &matrix, 8));

  OK(await_tensor(own));
  uploaded.data = (uintptr_t)tenport_tensor_data(own);
  fill_late(&uploaded, 9);
  OK(tenport_tensor_record_stream(own, uploaded.stream));
  view_on(plugin, own, consumer);
  CHECK(quirk.stream == 0 && stream_sees(consumer, &uploaded, 9));

  tenport_tensor_release(foreign), tenport_tensor_release(own);
  tenport_context_release(context), tenport_context_release(plugin), tenport_context_release(lender);
  CHECK(reaches(&destroyed, 1) && reaches(&matrix.releases, 1));
  comes_to_rest(3);
  return 0;
}
