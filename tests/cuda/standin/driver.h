/* What the stand-in's files share. One lock guards all of it. */
#define _GNU_SOURCE
#define STANDIN_API
#include "standin.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#pragma GCC visibility push(hidden)

enum { DEVICES = 4 };

struct CUctx_st {
  bool retained;
};

extern struct CUctx_st contexts[DEVICES];
extern standin_counts_t counts;
extern pthread_mutex_t lock;

/* calls.c */

static inline void unlock(int *unused) { (void)unused, pthread_mutex_unlock(&lock); }

typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } needs_t;

/* Holds the lock until the function returns. */
#define LOCK() __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)
#define TRY(call) for (CUresult failure = (call); failure;) return failure
#define ENTER(needs) LOCK(); TRY(admit(__func__, needs)); TRY(injected(__func__, needs))
/* For a wait or a release, which does its job and then returns `outcome`. */
#define ENTER_REGARDLESS(needs) LOCK(); TRY(admit(__func__, needs)); CUresult outcome = injected(__func__, needs)
#define REQUIRE(condition, error, rule) if (!(condition)) return report_misuse(rule), error

CUresult admit(const char *call, needs_t needs);
CUresult injected(const char *call, needs_t needs);
void report_misuse(const char *rule);
/* Whether the devices have crashed. If so, the host knows it from now on. */
bool notice_crash(void);

/* contexts.c */

CUcontext current_context(void);
bool is_context(CUcontext context);

/* streams.c */

typedef struct stream stream_t;
/* Does a piece of work, or only lets go of it, and frees its argument. */
typedef void work_t(void *argument, bool is_dropped);

CUresult find_stream(CUstream handle, stream_t **out);
CUcontext context_of(const stream_t *stream);
void enqueue(stream_t *stream, work_t *work, void *argument);
CUresult finish(stream_t *stream);
/* What a call does that "may perform implicit synchronization": it can block, but nobody may rely on it. */
CUresult wait_for_open_gates(void);

/* memory.c */

extern int queued_host_copies;

#pragma GCC visibility pop
