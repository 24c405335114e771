/* Loads the libraries that it is given, runs those that are runtimes, closes them, and says whether Tenport is then in the
 * process once. */
#include <dlfcn.h>
#include <stdio.h>

#include <tenport.h>

int main(int count, char **arguments) {
  for (int at = 1; at < count; at++) {
    void *library = dlopen(arguments[at], RTLD_NOW | RTLD_GLOBAL);
    if (!library) return puts(dlerror());
    const char *(*run)(void) = (const char *(*)(void))dlsym(library, "runtime_run");
    if (run) puts(run());
    dlclose(library);
  }
  tenport_status_t status = tenport_library_check_unique();
  printf("%s%s%s\n", tenport_status_name(status), status ? " " : "", tenport_last_error());
  return 0;
}
