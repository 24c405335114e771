/* The first call in a process, beside touching as much fresh memory. Each sample is a process of its own. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include <tenport.h>

enum { SAMPLES = 21, PAGE = 4096, HUGE_PAGE = 2 << 20, RESULT_BYTES = 9 * 1024 * 1024 * 2 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

/* The layer of `make demo`. */
static double prepare(int calls_before) {
  static uint16_t values[1024][32][3][3];
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_BFLOAT16, .rank = 4, .shape = {1024, 32, 3, 3}};
  tenport_tensor_t *weight, *prepared = NULL;
  double start = 0;
  memset(values, 1, sizeof values);
  if (tenport_tensor_wrap(&desc, values, sizeof values, NULL, NULL, &weight)) abort();
  for (int call = 0; call <= calls_before; call++) {
    tenport_tensor_release(prepared);
    start = now();
    if (tenport_conv_prepare_weights(weight, 32, NULL, &prepared)) abort();
  }
  if (tenport_tensor_byte_size(prepared) != RESULT_BYTES) abort();
  return now() - start;
}

static void *touch_half(void *half) {
  for (size_t at = 0; at < RESULT_BYTES / 2; at += PAGE) ((volatile char *)half)[at] = 1;
  return NULL;
}

/* On two threads, as the library works here. */
static double touch(int in_huge_pages) {
  double start = now();
  char *memory = aligned_alloc(HUGE_PAGE, RESULT_BYTES);
  pthread_t helper;
  if (!memory || (in_huge_pages && madvise(memory, RESULT_BYTES, MADV_HUGEPAGE))) abort();
  if (pthread_create(&helper, NULL, touch_half, memory + RESULT_BYTES / 2)) abort();
  touch_half(memory);
  pthread_join(helper, NULL);
  return now() - start;
}

static const struct {
  const char *name;
  double (*run)(int);
  int argument;
} JOBS[] = {{"first call", prepare, 0}, {"fifth call", prepare, 4}, {"touching", touch, 0}, {"touching huge pages", touch, 1}};
enum { JOB_COUNT = sizeof JOBS / sizeof *JOBS };

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void) {
  const char *asked = getenv("FIRST_CALL_JOB");
  if (asked) return printf("%f\n", JOBS[atoi(asked)].run(JOBS[atoi(asked)].argument)) < 0;

  double samples[JOB_COUNT][SAMPLES], medians[JOB_COUNT];
  for (int sample = 0; sample < SAMPLES; sample++) {
    for (int job = 0; job < JOB_COUNT; job++) {
      setenv("FIRST_CALL_JOB", (char[]){(char)('0' + job), 0}, 1);
      FILE *child = popen("TENPORT_NUM_THREADS=2 /proc/$PPID/exe", "r");
      if (!child || fscanf(child, "%lf", &samples[job][sample]) != 1 || pclose(child)) abort();
    }
  }
  for (int job = 0; job < JOB_COUNT; job++) {
    qsort(samples[job], SAMPLES, sizeof(double), ascending);
    printf("%-20s %.2f ms\n", JOBS[job].name, medians[job] = samples[job][SAMPLES / 2]);
  }
  printf("first call over the faster touching: %.2f, target at most 1.2\n",
         medians[0] / (medians[2] < medians[3] ? medians[2] : medians[3]));
  return 0;
}
