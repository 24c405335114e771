/* How many threads the process has. */
#ifndef TENPORT_TESTS_THREAD_COUNT_H
#define TENPORT_TESTS_THREAD_COUNT_H

#ifdef _WIN32
#include <windows.h>

#include <tlhelp32.h>

static inline int thread_count(void) {
  HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 thread = {.dwSize = sizeof thread};
  int count = 0;
  for (BOOL more = Thread32First(all, &thread); more; more = Thread32Next(all, &thread))
    count += thread.th32OwnerProcessID == GetCurrentProcessId();
  CloseHandle(all);
  return count;
}
#else
#include <dirent.h>

static inline int thread_count(void) {
  DIR *folder = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}
#endif

#endif
