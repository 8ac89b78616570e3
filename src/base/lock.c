#include <pthread.h>

#include "base/base.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local struct {
  int depth;
  gg_after_unlock *first, *last;
} mine;

bool gg_lock_is_held(void) { return mine.depth > 0; }

static void let_go(void) {
  pthread_mutex_unlock(&mutex);
  gg_after_unlock *call = mine.first;
  mine.first = NULL;
  for (gg_after_unlock *next; call; call = next) {
    next = call->next;
    call->run(call);
  }
}

int gg_lock(void) {
  if (mine.depth++ == 0) pthread_mutex_lock(&mutex);
  return 0;
}

void gg_unlock(const int *token) {
  (void)token;
  GG_ASSERT_LOCKED();
  if (--mine.depth == 0) let_go();
}

int gg_lock_suspend(void) {
  int held = mine.depth;
  mine.depth = 0;
  if (held) let_go();
  return held;
}

void gg_lock_resume(int held) {
  GG_ASSERT(!gg_lock_is_held());
  if (held) pthread_mutex_lock(&mutex);
  mine.depth = held;
}

void gg_lock_post(gg_after_unlock *call) {
  GG_ASSERT_LOCKED();
  call->next = NULL;
  *(mine.first ? &mine.last->next : &mine.first) = call;
  mine.last = call;
}

void gg_lock_flush(void) {
  if (mine.first) gg_lock_resume(gg_lock_suspend());
}

static void before_fork(void) { gg_lock(); }
static void after_fork(void) { gg_unlock(NULL); }

/* A child must not inherit the lock from a thread that it does not have. */
__attribute__((constructor)) static void lock_across_fork(void) {
  pthread_atfork(before_fork, after_fork, after_fork);
}
