#ifndef TENPORT_TESTS_CHILD_H
#define TENPORT_TESTS_CHILD_H

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* Runs `body` in a forked child, which must neither crash nor hang, and gives what it returned. */
static inline int in_child(int (*body)(void)) {
  int status;
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    alarm(60);
    _exit(body());
  }
  CHECK(waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status)) fprintf(stderr, "the child died of signal %d\n", WTERMSIG(status));
  CHECK(WIFEXITED(status));
  return WEXITSTATUS(status);
}

/* Caps the address space at this much more than is in use. */
static inline void leave_only(size_t bytes) {
  size_t pages;
  FILE *statm = fopen("/proc/self/statm", "r");
  CHECK(statm && fscanf(statm, "%zu", &pages) == 1 && fclose(statm) == 0);
  struct rlimit cap = {pages * (size_t)sysconf(_SC_PAGESIZE) + bytes, RLIM_INFINITY};
  CHECK(setrlimit(RLIMIT_AS, &cap) == 0);
}

#endif
