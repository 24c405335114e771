/* Streams and events. A stream is a queue that runs only as far as a wait of the host needs it to. */
#include "driver.h"

#include <time.h>

/* The first `count` steps of a stream. */
typedef struct {
  stream_t *stream;
  uint64_t count;
} point_t;

typedef struct step {
  struct step *next;
  /* A step waits for a point, is a gate, does work, or only marks a place. */
  point_t after;
  uint64_t gate;
  work_t *work;
  void *argument;
} step_t;

typedef enum { LEGACY, BLOCKING, NON_BLOCKING } ordering_t;

/* Streams and events are never freed, and a handle is never used again. */
struct stream {
  CUcontext context;
  ordering_t ordering;
  step_t *first, *last;
  uint64_t queued, done;
  stream_t *older;
};

typedef struct {
  bool is_event, is_destroyed;
  CUcontext context;
  point_t point;
} object_t;

static object_t *objects;
static size_t object_count, object_capacity;
static stream_t *newest_stream, *legacy_streams[DEVICES];
static __thread stream_t *thread_streams[DEVICES];

/* Gates up to this number are open. */
static uint64_t opened_gates, closed_gates;
static pthread_cond_t gates_changed = PTHREAD_COND_INITIALIZER;

enum { FIRST_HANDLE = 0x7000000, HANDLE_STEP = 16, PATIENCE_SECONDS = 20 };

static void *new_handle(object_t object) {
  if (object_count == object_capacity)
    objects = realloc(objects, (object_capacity = 2 * object_capacity + 64) * sizeof *objects);
  objects[object_count] = object;
  return (void *)(FIRST_HANDLE + HANDLE_STEP * object_count++);
}

static CUresult find_object(void *handle, bool is_event, object_t **out) {
  size_t index = ((uintptr_t)handle - FIRST_HANDLE) / HANDLE_STEP;
  REQUIRE(index < object_count && objects[index].is_event == is_event && !objects[index].is_destroyed,
          CUDA_ERROR_INVALID_HANDLE, is_event ? "that is no live event" : "that is no live stream");
  return *out = &objects[index], CUDA_SUCCESS;
}

static stream_t *new_stream(CUcontext context, ordering_t ordering) {
  stream_t *stream = malloc(sizeof *stream);
  *stream = (stream_t){.context = context, .ordering = ordering, .older = newest_stream};
  return newest_stream = stream;
}

static stream_t *default_stream(CUcontext context, ordering_t ordering) {
  stream_t **stream = &(ordering == LEGACY ? legacy_streams : thread_streams)[context - contexts];
  return *stream ? *stream : (*stream = new_stream(context, ordering));
}

CUresult find_stream(CUstream handle, stream_t **out) {
  object_t *object;
  if (!handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD)
    return *out = default_stream(current_context(), handle == CU_STREAM_PER_THREAD ? BLOCKING : LEGACY), CUDA_SUCCESS;
  TRY(find_object(handle, false, &object));
  return *out = object->point.stream, CUDA_SUCCESS;
}

CUcontext context_of(const stream_t *stream) { return stream->context; }

static point_t end_of(stream_t *stream) { return (point_t){stream, stream->queued}; }

static bool is_reached(point_t point) { return !point.stream || point.stream->done >= point.count; }

static void append(stream_t *stream, step_t step) {
  step_t *added = memcpy(malloc(sizeof step), &step, sizeof step);
  *(stream->first ? &stream->last->next : &stream->first) = added;
  stream->last = added;
  stream->queued++;
}

static void follow(stream_t *stream, stream_t *other) {
  if (other->first) append(stream, (step_t){.after = end_of(other)});
}

/* The legacy stream and the blocking streams of its context wait for each other. */
static point_t submit(stream_t *stream, step_t step) {
  if (stream->ordering == BLOCKING) follow(stream, default_stream(stream->context, LEGACY));
  for (stream_t *other = newest_stream; other && stream->ordering == LEGACY; other = other->older)
    if (other->context == stream->context && other->ordering == BLOCKING) follow(stream, other);
  append(stream, step);
  return end_of(stream);
}

void enqueue(stream_t *stream, work_t *work, void *argument) {
  submit(stream, (step_t){.work = work, .argument = argument});
}

static void take_step(stream_t *stream, bool is_dropped) {
  step_t *step = stream->first;
  if (step->work) step->work(step->argument, is_dropped);
  stream->first = step->next;
  stream->done++;
  free(step);
}

/* Lets go of the lock meanwhile. */
static CUresult wait_for_gate(uint64_t gate) {
  struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
  counts.waiters++;
  while (gate > opened_gates && pthread_cond_timedwait(&gates_changed, &lock, &deadline) == 0) {}
  counts.waiters--;
  REQUIRE(gate <= opened_gates, CUDA_ERROR_TIMEOUT, "it waits for a stream that is stuck");
  return CUDA_SUCCESS;
}

CUresult wait_for_open_gates(void) { return wait_for_gate(closed_gates); }

static CUresult run_to(point_t point) {
  while (!is_reached(point) && !notice_crash()) {
    const step_t *step = point.stream->first;
    if (!is_reached(step->after)) {
      TRY(run_to(step->after));
    } else if (step->gate > opened_gates) {
      TRY(wait_for_gate(step->gate));
    } else {
      take_step(point.stream, false);
    }
  }
  if (!notice_crash()) return CUDA_SUCCESS;
  for (stream_t *stream = newest_stream; stream; stream = stream->older)
    while (stream->first) take_step(stream, true);
  return CUDA_ERROR_ILLEGAL_ADDRESS;
}

static CUresult wait_on_host(point_t point) {
  TRY(run_to(point));
  counts.waits++;
  counts.overlapped_waits += queued_host_copies > 0;
  return CUDA_SUCCESS;
}

CUresult finish(stream_t *stream) {
  return wait_on_host(stream->ordering == LEGACY ? submit(stream, (step_t){0}) : end_of(stream));
}

CUresult standin_close_gate(CUstream handle) {
  LOCK();
  stream_t *stream;
  TRY(admit(__func__, NEEDS_CONTEXT));
  TRY(find_stream(handle, &stream));
  submit(stream, (step_t){.gate = ++closed_gates});
  return CUDA_SUCCESS;
}

void standin_open_gates(void) {
  LOCK();
  opened_gates = closed_gates;
  pthread_cond_broadcast(&gates_changed);
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "unknown flags");
  *handle = new_handle((object_t){.point.stream = new_stream(current_context(), flags ? NON_BLOCKING : BLOCKING)});
  counts.streams++;
  return CUDA_SUCCESS;
}

/* Its queued work stays. */
CUresult cuStreamDestroy(CUstream handle) {
  ENTER_REGARDLESS(NEEDS_CONTEXT);
  object_t *stream;
  TRY(find_object(handle, false, &stream));
  stream->is_destroyed = true;
  counts.streams--;
  return outcome;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  stream_t *stream;
  object_t *event;
  REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE, "flags are for graphs");
  TRY(find_stream(handle, &stream));
  TRY(find_object(event_handle, true, &event));
  submit(stream, (step_t){.after = event->point});
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  ENTER_REGARDLESS(NEEDS_CONTEXT);
  stream_t *stream;
  TRY(find_stream(handle, &stream));
  TRY(finish(stream));
  return outcome;
}

/* Asking is no waiting, so it runs nothing. */
CUresult cuStreamQuery(CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  stream_t *stream;
  TRY(find_stream(handle, &stream));
  return stream->first ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  ENTER_REGARDLESS(NEEDS_CONTEXT);
  for (stream_t *stream = newest_stream; stream; stream = stream->older)
    if (stream->context == current_context()) TRY(run_to(end_of(stream)));
  return outcome;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(!(flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)), CUDA_ERROR_INVALID_VALUE, "unknown flags");
  *handle = new_handle((object_t){.is_event = true, .context = current_context()});
  counts.events++;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
  ENTER_REGARDLESS(NEEDS_CONTEXT);
  object_t *event;
  TRY(find_object(handle, true, &event));
  event->is_destroyed = true;
  counts.events--;
  return outcome;
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  ENTER(NEEDS_CONTEXT);
  stream_t *stream;
  object_t *event;
  TRY(find_stream(stream_handle, &stream));
  TRY(find_object(handle, true, &event));
  REQUIRE(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE, "the event and the stream differ in context");
  event->point = submit(stream, (step_t){0});
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
  ENTER_REGARDLESS(NEEDS_CONTEXT);
  object_t *event;
  TRY(find_object(handle, true, &event));
  TRY(wait_on_host(event->point));
  return outcome;
}
