/* cmocka, and what all of the core's tests use. */
#ifndef GG_TEST_SUPPORT_H
#define GG_TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"
#include "ghostgpu_internal.h"

/* abort() is never reached. It tells the static analyser that a failed test goes no further. */
#define EXPECT(expected, call)                                              \
  do {                                                                      \
    gg_status got_ = (call);                                                \
    if (got_ != (expected)) {                                               \
      fail_msg("%s gave status %d: %s", #call, (int)got_, gg_last_error()); \
      abort();                                                              \
    }                                                                       \
  } while (0)
#define OK(call) EXPECT(GG_OK, call)
#define TEST(name) static void name(__attribute__((unused)) void **state)

/* In the child, a failed check ends the process. */
static inline pid_t fork_test(void) {
  fflush(NULL);
  pid_t child = fork();
  assert_true(child >= 0);
  if (!child) setenv("CMOCKA_TEST_ABORT", "1", 1);
  return child;
}

static inline bool passes(pid_t child) {
  int status;
  return waitpid(child, &status, 0) == child && status == 0;
}

/* A test in a process of its own, for what can be chosen or started only once. The program itself
 * must not have counted the devices. */
#define ISOLATED_TEST(name)      \
  static void name##_body(void); \
  TEST(name) {                   \
    pid_t child = fork_test();   \
    if (!child) {                \
      name##_body();             \
      exit(0);                   \
    }                            \
    assert_true(passes(child));  \
  }                              \
  static void name##_body(void)

static inline gg_status nothing(__attribute__((unused)) void *context) { return GG_OK; }

/* Launches work that says it uses those bytes, and does nothing. */
static inline gg_status touch(gg_stream *stream, const void *address, size_t size, unsigned mode) {
  gg_access access = {.address = address, .item_size = size, .mode = mode};
  return gg_launch(stream, &(gg_work){"touch", nothing, NULL, &access, 1});
}

static inline void assert_error_has(const char *part) {
  if (!strstr(gg_last_error(), part)) fail_msg("'%s' lacks '%s'", gg_last_error(), part);
}

/* A seeded number below `bound`. */
static inline size_t draw(uint64_t *seed, size_t bound) {
  *seed = *seed * 6364136223846793005u + 1442695040888963407u;
  return (size_t)(*seed >> 33) % bound;
}

#endif
