/* A small depthwise weight in oneDNN's Goihw16g: an ordinary call and a held program, beside a plain loop. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <tenport.h>

enum { SAMPLES = 101, CALLS = 1000, GROUPS = 32, TAPS = 9, BLOCK = 16 };

static float values[GROUPS * TAPS], packed[GROUPS * TAPS];
static tenport_conv_options_t options = {.struct_size = sizeof options, .layout_tag = "Goihw16g"};
static tenport_tensor_t *weight;
static tenport_program_t *program;
/* A runtime does not know a layer's sizes when it is compiled. */
static volatile int groups = GROUPS, taps = TAPS;

static void plain_loop(void) {
  const int all = groups, each = taps;
  for (int first = 0; first < all; first += BLOCK)
    for (int tap = 0; tap < each; tap++)
      for (int lane = 0; lane < BLOCK; lane++)
        packed[first * each + tap * BLOCK + lane] = values[(first + lane) * each + tap];
}

static void ordinary_call(void) {
  if (tenport_conv_prepare_weights_into(weight, GROUPS, &options, packed, sizeof packed)) abort();
}

static void held_program(void) {
  if (tenport_program_run(program, values, sizeof values, packed, sizeof packed)) abort();
}

static double nanoseconds(void (*volatile call)(void)) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int count = 0; count < CALLS; count++) call();
  clock_gettime(CLOCK_MONOTONIC, &end);
  return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / CALLS;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void) {
  void (*calls[])(void) = {plain_loop, ordinary_call, held_program};
  const char *names[] = {"plain loop", "ordinary call", "held program"};
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_FLOAT32, .rank = 4, .shape = {GROUPS, 1, 3, 3}};
  float expected[GROUPS * TAPS];
  double times[3][SAMPLES];
  for (int at = 0; at < GROUPS * TAPS; at++) values[at] = (float)at;
  if (tenport_tensor_wrap(&desc, values, sizeof values, NULL, NULL, &weight)) abort();
  if (tenport_program_compile_conv_weights(&desc, GROUPS, &options, &program)) abort();
  plain_loop();
  memcpy(expected, packed, sizeof packed);

  for (int sample = 0; sample < SAMPLES; sample++) {
    for (int call = 0; call < 3; call++) {
      memset(packed, 0, sizeof packed);
      times[call][sample] = nanoseconds(calls[call]);
      if (memcmp(packed, expected, sizeof packed)) abort();
    }
  }
  printf("%s kernels; %s\n", tenport_isa(), tenport_program_explain(program));
  for (int call = 0; call < 3; call++) {
    qsort(times[call], SAMPLES, sizeof(double), ascending);
    const double median = times[call][SAMPLES / 2];
    printf("%-14s %6.0f ns  %.2f times the loop's time\n", names[call], median, median / times[0][SAMPLES / 2]);
  }
  return 0;
}
