/* A backend table whose thread delays transfers, completes them out of order, and fails some. */
#ifndef TENPORT_TESTS_UNRULY_BACKEND_H
#define TENPORT_TESTS_UNRULY_BACKEND_H

#include <pthread.h>
#include <time.h>

#include "check.h"

typedef struct {
  const void *from;
  void *to;
  size_t size;
  tenport_event_t *done, *host_done;
} unruly_move_t;

typedef struct {
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  unruly_move_t *moves;
  size_t count, capacity;
  unsigned seed;
  /* One transfer in this many fails. 0 means none. */
  unsigned fail_one_in;
  int stopping;
} unruly_t;

/* Over all such backends. */
static int unruly_backends, unruly_buffers, unruly_reordered, unruly_downloaded;
/* While it is set, every completion fails. */
static int unruly_failing;

typedef enum { READS_RANGES, LACKS_RANGES, REFUSES_RANGES } unruly_ranges_t;
static unruly_ranges_t unruly_ranges;

static inline void sleep_us(long microseconds) {
  struct timespec time = {microseconds / 1000000, microseconds % 1000000 * 1000};
  nanosleep(&time, NULL);
}

static inline unsigned next_random(unsigned *seed) { return (*seed = *seed * 1664525u + 1013904223u) >> 8; }

static inline int unruly_fails(unruly_t *self) {
  pthread_mutex_lock(&self->lock);
  int fails = self->fail_one_in && next_random(&self->seed) % self->fail_one_in == 0;
  pthread_mutex_unlock(&self->lock);
  return fails;
}

static inline void unruly_make(unruly_t *self, unruly_move_t move, unsigned dice) {
  if (dice % 16 == 0) sleep_us(dice % 200);
  int told = __atomic_load_n(&unruly_failing, __ATOMIC_SEQ_CST), fails = told || unruly_fails(self);
  memcpy(move.to, move.from, fails ? move.size / 2 : move.size);
  if (move.host_done && dice % 2) OK(tenport_event_complete(move.host_done, TENPORT_OK, NULL));
  /* One chance failure in three is a completion that the backend forgets. */
  if (!fails || told || dice % 3)
    OK(tenport_event_complete(move.done, fails ? TENPORT_DEVICE_ERROR : TENPORT_OK, "link down"));
  tenport_event_release(move.host_done);
  tenport_event_release(move.done);
}

static inline void *unruly_work(void *user_data) {
  unruly_t *self = (unruly_t *)user_data;
  pthread_mutex_lock(&self->lock);
  while (!self->stopping) {
    if (self->count == 0) {
      pthread_cond_wait(&self->changed, &self->lock);
      continue;
    }
    size_t pick = next_random(&self->seed) % self->count;
    unsigned dice = next_random(&self->seed);
    unruly_move_t move = self->moves[pick];
    self->moves[pick] = self->moves[--self->count];
    pthread_mutex_unlock(&self->lock);
    if (pick > 0) count_call(&unruly_reordered);
    unruly_make(self, move, dice);
    pthread_mutex_lock(&self->lock);
  }
  pthread_mutex_unlock(&self->lock);
  return NULL;
}

static inline tenport_status_t unruly_start(void *user_data, const tenport_transfer_t *transfer, const void *from,
                                            void *to) {
  unruly_t *self = (unruly_t *)user_data;
  if (unruly_fails(self)) return TENPORT_DEVICE_ERROR;
  unruly_move_t move = {from, to, transfer->size, tenport_event_retain(transfer->done),
                        tenport_event_retain(transfer->host_done)};
  pthread_mutex_lock(&self->lock);
  if (self->count == self->capacity) {
    self->capacity = self->capacity * 2 + 16;
    self->moves = (unruly_move_t *)realloc(self->moves, self->capacity * sizeof move);
  }
  self->moves[self->count++] = move;
  pthread_cond_signal(&self->changed);
  pthread_mutex_unlock(&self->lock);
  return TENPORT_OK;
}

static inline void unruly_free(void *user_data, int32_t device_id, void *buffer) {
  (void)user_data, (void)device_id;
  free(buffer);
  __atomic_sub_fetch(&unruly_buffers, 1, __ATOMIC_SEQ_CST);
}

static inline tenport_status_t unruly_upload(void *user_data, const tenport_transfer_t *transfer, void **out) {
  *out = malloc(transfer->size + 1);
  count_call(&unruly_buffers);
  tenport_status_t status = unruly_start(user_data, transfer, transfer->host ? transfer->host : transfer->buffer, *out);
  if (status != TENPORT_OK) unruly_free(user_data, transfer->device_id, *out);
  return status;
}

/* Only neighbouring devices are linked. */
static inline tenport_status_t unruly_copy(void *user_data, const tenport_transfer_t *transfer, void **out) {
  if (abs(transfer->device_id - transfer->source_device_id) > 1) return TENPORT_UNSUPPORTED;
  return unruly_upload(user_data, transfer, out);
}

static inline tenport_status_t unruly_download_range(void *user_data, const tenport_transfer_t *transfer,
                                                     size_t offset) {
  CHECK(offset + transfer->size <= transfer->desc->byte_size);
  if (unruly_ranges == REFUSES_RANGES && transfer->size < transfer->desc->byte_size) return TENPORT_UNSUPPORTED;
  __atomic_add_fetch(&unruly_downloaded, (int)transfer->size, __ATOMIC_SEQ_CST);
  return unruly_start(user_data, transfer, (char *)transfer->buffer + offset, transfer->host);
}

static inline tenport_status_t unruly_download(void *user_data, const tenport_transfer_t *transfer) {
  return unruly_download_range(user_data, transfer, 0);
}

static inline tenport_status_t unruly_fill(void *user_data, const tenport_transfer_t *transfer) {
  return unruly_start(user_data, transfer, transfer->host, transfer->buffer);
}

static inline void unruly_destroy(void *user_data) {
  unruly_t *self = (unruly_t *)user_data;
  pthread_mutex_lock(&self->lock);
  CHECK(self->count == 0);
  self->stopping = 1;
  pthread_cond_signal(&self->changed);
  pthread_mutex_unlock(&self->lock);
  CHECK(pthread_join(self->thread, NULL) == 0);
  free(self->moves);
  free(self);
  __atomic_sub_fetch(&unruly_backends, 1, __ATOMIC_SEQ_CST);
}

/* Four devices. */
static inline tenport_context_t *unruly_context(unsigned fail_one_in) {
  unruly_t *self = (unruly_t *)calloc(1, sizeof *self);
  self->fail_one_in = fail_one_in;
  pthread_mutex_init(&self->lock, NULL);
  pthread_cond_init(&self->changed, NULL);
  CHECK(pthread_create(&self->thread, NULL, unruly_work, self) == 0);
  count_call(&unruly_backends);

  tenport_backend_t backend = TENPORT_INIT(tenport_backend_t);
  tenport_context_t *context;
  backend.device_count = 4;
  backend.upload = unruly_upload;
  backend.download = unruly_download;
  backend.download_range = unruly_ranges == LACKS_RANGES ? NULL : unruly_download_range;
  backend.copy = unruly_copy;
  backend.fill = unruly_fill;
  backend.free_buffer = unruly_free;
  OK(tenport_context_create(&backend, self, unruly_destroy, &context));
  return context;
}

#endif
