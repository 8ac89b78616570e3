/* What the tests of kernels share. They use host arrays, which stand in for device memory. */
#ifndef KERNEL_SUPPORT_H
#define KERNEL_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
/* cmocka needs those first. */
#include <cmocka.h>
#include <math.h>
#include <pthread.h>

#include "kernels/isa.h"

#define SUCCEEDS(call)                                    \
  do {                                                    \
    if ((call) != GG_OK) fail_msg("%s", gg_last_error()); \
  } while (0)
#define FAILS(status, call) assert_int_equal(call, status)

#define AXES(...) ((const int64_t[]){__VA_ARGS__})
#define VECTOR(data, dtype, count) (&(gg_tensor){data, dtype, 1, AXES(count), AXES(1)})
#define MATRIX(data, dtype, rows, columns) \
  (&(gg_tensor){data, dtype, 2, AXES(rows, columns), AXES(columns, 1)})
#define TRANSPOSED(data, dtype, rows, columns) \
  (&(gg_tensor){data, dtype, 2, AXES(rows, columns), AXES(1, rows)})
#define REAL(value) ((gg_scalar){.real = (value)})
#define INTEGER(value) ((gg_scalar){.is_integer = true, .integer = (value)})

static inline gg_target on_device(int device) {
  gg_target target = {0};
  SUCCEEDS(gg_stream_default(device, &target.stream));
  return target;
}
#define HERE on_device(0)

typedef struct share {
  gg_task *task;
  void *context;
  int64_t begin, end;
} share;

static inline void *run_share(void *opaque) {
  const share *own = opaque;
  if (own->begin < own->end) own->task(own->context, own->begin, own->end);
  return NULL;
}

static inline void on_three_threads(int64_t count, int64_t grain, gg_task *task, void *context) {
  (void)grain;
  pthread_t threads[3];
  share shares[3];
  for (int i = 0; i < 3; i++) {
    shares[i] = (share){task, context, count * i / 3, count * (i + 1) / 3};
    assert_int_equal(pthread_create(&threads[i], NULL, run_share, &shares[i]), 0);
  }
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

/* Steps through this host's instruction sets, each with one thread and with three. The first is
 * the baseline with one; after the last the defaults are back. */
static inline bool next_host(int *step) {
  static const char *const sets[] = {"baseline", "avx2", "avx512"};
  bool exists = *step < 6 && gg_isa_select(sets[*step / 2]);
  if (!exists) gg_isa_select(NULL);
  gg_set_parallel_for(exists && *step % 2 ? on_three_threads : NULL);
  ++*step;
  return exists;
}
#define ON_EACH_HOST(step) for (int step = 0; next_host(&step);)

/* Fails unless `size` bytes are as they were on the first host. */
static inline void expect_same_on_each_host(int step, void *first, const void *now, size_t size) {
  if (step == 1) memcpy(first, now, size);
  assert_memory_equal(first, now, size);
}

#endif
