/* What the C tests use of POSIX and MinGW lacks. It is included before each of them. */
#include <direct.h>
#include <io.h>

static inline char *mkdtemp(char *name) { return _mktemp(name) && _mkdir(name) == 0 ? name : 0; }

/* The runner ends a test that hangs. */
#define alarm(seconds) ((void)0)
