/* Loads a library, if it is given one, and says whether Tenport is then in the process once. */
#include <dlfcn.h>
#include <stdio.h>

#include <tenport.h>

int main(int count, char **arguments) {
  if (count > 1 && !dlopen(arguments[1], RTLD_NOW)) return puts(dlerror());
  tenport_status_t status = tenport_library_check_unique();
  printf("%s%s%s\n", tenport_status_name(status), status ? " " : "", tenport_last_error());
  return 0;
}
