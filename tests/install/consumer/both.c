#include <stdbool.h>
#include <stdio.h>

const char *runtime_run(void);
bool other_catches_its_panic(size_t index);

int main(void) {
  printf("%s; ", runtime_run());
  return other_catches_its_panic(3) ? puts("the other library caught its panic") < 0 : 1;
}
