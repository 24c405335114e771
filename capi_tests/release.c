/* Releasing never waits, although a backend's thread is in a callback that waits for the caller's lock. */
#define _POSIX_C_SOURCE 200809L
#include <tenport_dlpack.h>
#include <unistd.h>

#include "quirky_plugin.h"

typedef enum { CONTEXT, TENSOR, MESH_TENSOR, EXPORT, HANDLE_KINDS } last_handle_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t main_thread;
static int entered, returned, held_up;

static void take_the_lock(void *user_data, tenport_status_t status, const char *message) {
  CHECK(!user_data && status == TENPORT_OK && *message == 0);
  /* A plugin that has finished already calls back on the thread that asks. */
  int elsewhere = !pthread_equal(pthread_self(), main_thread);
  held_up += elsewhere;
  count_call(&entered);
  if (elsewhere) CHECK(pthread_mutex_lock(&lock) == 0 && pthread_mutex_unlock(&lock) == 0);
  count_call(&returned);
}

/* Consumes the context. */
static void release_under_the_lock(tenport_context_t *context, last_handle_t last) {
  tenport_tensor_t *tensor = moved_to(context, 0, counting_tensor(2, (int64_t[]){256, 1024}), NULL), *back;
  tenport_mesh_tensor_t *shards = split_over(context, tensor, 0);
  DLManagedTensorVersioned *exported;
  tenport_event_t *gate = new_event();
  tenport_transfer_options_t options = after(&gate);
  OK(tenport_dlpack_export(tensor, TENPORT_COPY_IF_NEEDED, &exported));
  OK(tenport_tensor_download(tensor, NULL, &options, &back));
  entered = returned = 0;
  OK(tenport_event_add_callback(tenport_tensor_ready(back), take_the_lock, NULL, NULL));

  pthread_mutex_lock(&lock);
  complete_and_release(gate, TENPORT_OK, NULL);
  CHECK(reaches(&entered, 1));
  tenport_tensor_release(back);
  for (int turn = 1; turn <= HANDLE_KINDS; turn++) {
    last_handle_t kind = (last + turn) % HANDLE_KINDS;
    if (kind == CONTEXT) tenport_context_release(context);
    if (kind == TENSOR) tenport_tensor_release(tensor);
    if (kind == MESH_TENSOR) tenport_mesh_tensor_release(shards);
    if (kind == EXPORT) exported->deleter(exported);
  }
  pthread_mutex_unlock(&lock);
  CHECK(reaches(&returned, 1));
}

int main(void) {
  alarm(under_valgrind() ? 600 : 100);
  main_thread = pthread_self();
  tenport_context_t *lender = has_cpu_plugin() ? cpu_plugin_context() : NULL;
  for (last_handle_t last = CONTEXT; last < HANDLE_KINDS; last++) {
    release_under_the_lock(unruly_context(0), last);
    CHECK(reaches(&unruly_backends, 0) && load(&unruly_buffers) == 0);
    if (!lender) continue;
    for (held_up = 0; held_up == 0;) release_under_the_lock(cpu_plugin_context(), last);
    for (held_up = 0; held_up == 0;) {
      int destroyed = 0;
      release_under_the_lock(quirky_context(lender, "cpu", JOINS, &destroyed), last);
      CHECK(reaches(&destroyed, 1));
    }
  }
  tenport_context_release(lender);
  return 0;
}
