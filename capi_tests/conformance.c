/* The suite on the host, C and PJRT backends. TENPORT_PJRT_PLUGIN names one more plugin to put through it. */
#define _POSIX_C_SOURCE 200809L
#include "conformance.h"
#include "quirky_plugin.h"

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
