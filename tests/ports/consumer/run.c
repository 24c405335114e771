#include "../../../capi_tests/check.h"

void run(void) {
  tenport_tensor_t *tensor = counting_tensor(1, (int64_t[]){3});
  CHECK(reads_as(tensor, TENPORT_INT8, (int8_t[]){0, 1, 2}, 3));
  tenport_tensor_release(tensor);
}
