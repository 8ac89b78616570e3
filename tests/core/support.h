/* cmocka, and what all of the core's tests use. */
#ifndef GG_TEST_SUPPORT_H
#define GG_TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "ghostgpu_framework.h"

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

static inline void assert_error_has(const char *part) {
  if (!strstr(gg_last_error(), part)) fail_msg("'%s' lacks '%s'", gg_last_error(), part);
}

/* A seeded number below `bound`. */
static inline size_t draw(uint64_t *seed, size_t bound) {
  *seed = *seed * 6364136223846793005u + 1442695040888963407u;
  return (size_t)(*seed >> 33) % bound;
}

#endif
