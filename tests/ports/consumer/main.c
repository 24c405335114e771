#include "../../../capi_tests/check.h"

void run(void);

int main(void) {
  run();
  OK(tenport_library_check_unique());
  return 0;
}
