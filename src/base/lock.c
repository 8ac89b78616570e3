#include <pthread.h>

#include "base/base.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int depth;

int gg_lock(void) {
  if (depth++ == 0) pthread_mutex_lock(&mutex);
  return 0;
}

void gg_unlock(const int *token) {
  (void)token;
  if (--depth == 0) pthread_mutex_unlock(&mutex);
}

int gg_lock_suspend(void) {
  int held = depth;
  depth = 0;
  if (held) pthread_mutex_unlock(&mutex);
  return held;
}

void gg_lock_resume(int held) {
  if (held) pthread_mutex_lock(&mutex);
  depth = held;
}

static void before_fork(void) { gg_lock(); }
static void after_fork(void) { gg_unlock(NULL); }

/* A child must not inherit the lock from a thread that it does not have. */
__attribute__((constructor)) static void hold_across_fork(void) {
  pthread_atfork(before_fork, after_fork, after_fork);
}
