/* Subscribing, announcing and stopping. */
#include "check.h"

#define ALL_POINTS \
  (TENPORT_HOOK_BEFORE_PROGRAM | TENPORT_HOOK_AFTER_PROGRAM | TENPORT_HOOK_BEFORE_OP | TENPORT_HOOK_AFTER_OP)

static tenport_hooks_t *hooks;
static char trace[64];

static tenport_status_t announce(tenport_hook_point_t point) {
  tenport_op_info_t info = TENPORT_INIT(tenport_op_info_t);
  info.name = "relu";
  info.index = 7;
  trace[0] = 0;
  return tenport_hooks_announce(hooks, point, &info, NULL);
}

static int after_op_traces(const char *expected) {
  OK(announce(TENPORT_HOOK_AFTER_OP));
  return !strcmp(trace, expected);
}

static tenport_status_t append(void *text, tenport_op_t *op) {
  (void)op;
  strcat(trace, text);
  return TENPORT_OK;
}

static void tools_fire_in_order_at_their_points(void) {
  uint64_t first, second;
  CHECK(!tenport_hooks_is_listening(hooks, ALL_POINTS) && after_op_traces(""));
  OK(tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, append, "a", NULL, &first));
  CHECK(tenport_hooks_is_listening(hooks, TENPORT_HOOK_AFTER_OP));
  CHECK(!tenport_hooks_is_listening(hooks, TENPORT_HOOK_BEFORE_OP));
  OK(tenport_hooks_subscribe(hooks, ALL_POINTS, append, "b", NULL, &second));
  CHECK(after_op_traces("ab"));
  OK(announce(TENPORT_HOOK_BEFORE_PROGRAM));
  CHECK(!strcmp(trace, "b"));
  OK(tenport_hooks_unsubscribe(hooks, second));
  FAILS(tenport_hooks_unsubscribe(hooks, second), TENPORT_NOT_FOUND, "has ended");
  CHECK(after_op_traces("a") && !tenport_hooks_is_listening(hooks, TENPORT_HOOK_BEFORE_OP));
  OK(tenport_hooks_unsubscribe(hooks, first));
  CHECK(!tenport_hooks_is_listening(hooks, ALL_POINTS));
}

static uint64_t own_id, next_id;

static void trace_and_call_library(void *text) {
  strcat(trace, text);
  FAILS(tenport_hooks_unsubscribe(hooks, 0), TENPORT_NOT_FOUND, "subscription 0");
}

static tenport_status_t unsubscribe_both(void *user_data, tenport_op_t *op) {
  (void)user_data;
  OK(tenport_hooks_unsubscribe(hooks, own_id));
  OK(tenport_hooks_unsubscribe(hooks, next_id));
  return append("returned ", op);
}

static void a_callback_can_unsubscribe(void) {
  OK(tenport_hooks_subscribe(hooks, ALL_POINTS, unsubscribe_both, "freed", trace_and_call_library, &own_id));
  OK(tenport_hooks_subscribe(hooks, ALL_POINTS, append, "skipped", NULL, &next_id));
  CHECK(after_op_traces("returned freed") && after_op_traces(""));
  OK(tenport_hooks_subscribe(hooks, ALL_POINTS, append, "idle", trace_and_call_library, &own_id));
  OK(tenport_hooks_unsubscribe(hooks, own_id));
  CHECK(!strcmp(trace, "idle"));
}

static tenport_status_t stop(void *way, tenport_op_t *op) {
  tenport_tensor_t *tensor;
  switch (*(int *)way) {
    case 0: return tenport_set_last_error(TENPORT_ABORTED, "found a NaN");
    case 1: return tenport_op_fetch(op, NULL, &tensor);
    case 2: return TENPORT_DEVICE_ERROR;
    default: return -5;
  }
}

static void a_callback_can_stop_the_program(void) {
  int way = 0;
  OK(tenport_hooks_subscribe(hooks, ALL_POINTS, stop, &way, NULL, &own_id));
  OK(tenport_hooks_subscribe(hooks, ALL_POINTS, append, "skipped", NULL, &next_id));
  FAILS(announce(TENPORT_HOOK_AFTER_OP), TENPORT_ABORTED, "\"relu\" (index 7): found a NaN");
  way = 1;
  FAILS(announce(TENPORT_HOOK_AFTER_OP), TENPORT_INVALID_ARGUMENT, "(index 7): operand must point");
  way = 2; /* The previous failure's message is not passed off as this one's. */
  FAILS(announce(TENPORT_HOOK_AFTER_OP), TENPORT_DEVICE_ERROR, "(index 7): TENPORT_DEVICE_ERROR");
  way = 3;
  FAILS(announce(TENPORT_HOOK_AFTER_OP), TENPORT_ABORTED, "(-5)");
  CHECK(!trace[0]);
  OK(tenport_hooks_unsubscribe(hooks, own_id));
  OK(tenport_hooks_unsubscribe(hooks, next_id));
}

static tenport_status_t check_info(void *user_data, tenport_op_t *op) {
  const tenport_op_info_t *info = tenport_op_info(op), *given = user_data;
  tenport_tensor_t *tensor;
  CHECK(tenport_op_point(op) == TENPORT_HOOK_BEFORE_OP && info->struct_size == sizeof *info);
  CHECK(!strcmp(info->name, "add") && !strcmp(info->location, "model.py:3") && !strcmp(info->debug_string, ""));
  CHECK(info->index == 1 && info->program_id == 2 && info->run_id == 3 && info->runtime_data == trace);
  CHECK(info->input_count == 1 && info->output_count == 0 && info->inputs == given->inputs);
  FAILS(tenport_op_fetch(op, info->inputs, &tensor), TENPORT_UNAVAILABLE, "input0");
  return append("seen", op);
}

static void callbacks_see_what_was_announced(void) {
  tenport_desc_t desc = desc_of(TENPORT_INT32, 1, (int64_t[]){4});
  tenport_operand_t input = {.id = 9, .desc = &desc};
  /* An older runtime's struct ends before the outputs. */
  tenport_op_info_t info = {
      offsetof(tenport_op_info_t, outputs), "add", "model.py:3", NULL, 1, 2, 3, trace, &input, 1, .output_count = 5};
  OK(tenport_hooks_subscribe(hooks, TENPORT_HOOK_BEFORE_OP, check_info, &info, NULL, &own_id));
  FAILS(tenport_hooks_announce(hooks, TENPORT_HOOK_BEFORE_OP, &info, NULL), TENPORT_INVALID_ARGUMENT, "inputs[0].desc");
  OK(tenport_desc_complete(&desc));
  OK(tenport_hooks_announce(hooks, TENPORT_HOOK_BEFORE_OP, &info, NULL));
  CHECK(!strcmp(trace, "seen"));
  info.struct_size = sizeof info;
  FAILS(tenport_hooks_announce(hooks, TENPORT_HOOK_BEFORE_OP, &info, NULL), TENPORT_INVALID_ARGUMENT,
        "outputs is NULL");
  OK(tenport_hooks_unsubscribe(hooks, own_id));
}

static void ownership_passes_on_success_only(void) {
  int freed = 0;
  FAILS(tenport_hooks_subscribe(hooks, 16, append, &freed, count_call, &own_id), TENPORT_INVALID_ARGUMENT, "points");
  FAILS(tenport_hooks_subscribe(hooks, 0, append, &freed, count_call, &own_id), TENPORT_INVALID_ARGUMENT, "points");
  FAILS(tenport_hooks_subscribe(hooks, 1, NULL, &freed, count_call, &own_id), TENPORT_INVALID_ARGUMENT, "callback");
  FAILS(announce(ALL_POINTS), TENPORT_INVALID_ARGUMENT, "point is 15");
  CHECK(freed == 0 && own_id == 0);

  tenport_hooks_t *other;
  OK(tenport_hooks_create(&other));
  OK(tenport_hooks_subscribe(other, ALL_POINTS, append, &freed, count_call, NULL));
  CHECK(after_op_traces(""));
  tenport_hooks_release(other);
  CHECK(freed == 1);
}

int main(void) {
  for (int global = 0; global < 2; global++) {
    if (global)
      hooks = tenport_hooks_retain(tenport_hooks_global());
    else
      OK(tenport_hooks_create(&hooks));
    tools_fire_in_order_at_their_points();
    a_callback_can_unsubscribe();
    a_callback_can_stop_the_program();
    callbacks_see_what_was_announced();
    ownership_passes_on_success_only();
    tenport_hooks_release(hooks);
  }
  return 0;
}
