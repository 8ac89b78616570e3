/* Code that is not ours never waits behind the lock: a plug-in's, or a program's that crashes. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/os.h"
#include "support.h"

/* ---- A plug-in with room for one segment ---- */

static int taken, given, calls_under_lock;

static void *take(size_t size, int device, __attribute__((unused)) void *stream) {
  calls_under_lock += gg_lock_is_held();
  void *address = NULL;
  if (taken > given || gg_malloc(device, size, &address) != GG_OK) return NULL;
  taken++;
  return address;
}

static void give(void *address, __attribute__((unused)) size_t size,
                 __attribute__((unused)) int device, __attribute__((unused)) void *stream) {
  calls_under_lock += gg_lock_is_held();
  given += gg_free(address) == GG_OK;
}

static gg_stream *start(void) {
  gg_stream *stream;
  OK(gg_configure("t4", NULL));
  OK(gg_stream_current(0, &stream));
  return stream;
}

ISOLATED_TEST(a_replaced_allocator_runs_without_the_lock) {
  gg_stream *stream = start();
  OK(gg_cache_replace((gg_plugin){take, give}));
  void *first, *second;
  OK(gg_cache_alloc(stream, 100, &first));
  EXPECT(GG_ERR_DEVICE_MEMORY, gg_cache_alloc(stream, 100, &second));
  OK(gg_cache_free(first));
  assert_int_equal(given, 1);
  assert_int_equal(calls_under_lock, 0);
}

static gg_pool_id use_new_pool(gg_stream *stream) {
  gg_pool_id id = gg_pool_new_id(true);
  void *address;
  OK(gg_pool_retain(0, id, &(gg_pool_options){{take, give}}));
  OK(gg_pool_begin_allocating(0, id, GG_FILTER_THREAD));
  OK(gg_cache_alloc(stream, 100, &address));
  OK(gg_cache_free(address));
  OK(gg_pool_end_allocating(0, id));
  OK(gg_pool_release(0, id, false));
  return id;
}

ISOLATED_TEST(a_pool_s_allocator_runs_without_the_lock) {
  gg_stream *stream = start();
  OK(gg_pool_release(0, use_new_pool(stream), true));
  assert_int_equal(given, 1);
  OK(gg_pool_release(0, use_new_pool(stream), false));
  OK(gg_cache_empty());
  assert_int_equal(given, 2);
  assert_int_equal(calls_under_lock, 0);
}

ISOLATED_TEST(a_plug_in_s_segment_is_given_back_before_the_device_is_asked_again) {
  gg_stream *stream = start();
  OK(gg_pool_release(0, use_new_pool(stream), false));
  uint64_t left, total;
  void *filler, *last;
  OK(gg_memory_info(0, &left, &total));
  OK(gg_malloc(0, left - left % (2 * GG_MIB), &filler));
  OK(gg_cache_alloc(stream, 100, &last));
  assert_int_equal(given, 1);
}

/* ---- A crash while a copy's pages are guarded ---- */

static atomic_bool is_locked;

static void *keep_the_lock(__attribute__((unused)) void *nothing_given) {
  GG_LOCKED;
  is_locked = true;
  gg_os_sleep_until(UINT64_MAX);
  return NULL;
}

static void leave_with_42(__attribute__((unused)) int number) { _exit(42); }

TEST(a_fault_that_is_not_ours_goes_on_without_the_lock) {
  pid_t child = fork_test();
  if (!child) {
    signal(SIGSEGV, leave_with_42);
    signal(SIGBUS, leave_with_42);
    gg_stream *stream = start();
    void *pinned, *device;
    OK(gg_races_set_mode(GG_RACES_WARN));
    OK(gg_malloc_pinned(GG_MIB, &pinned));
    OK(gg_malloc(0, GG_MIB, &device));
    OK(gg_copy(stream, pinned, device, GG_MIB));
    struct sigaction now;
    sigaction(SIGSEGV, NULL, &now);
    assert_true(now.sa_handler != leave_with_42);

    volatile char *forbidden = gg_os_map(1, false);
    gg_os_protect((uintptr_t)forbidden, (uintptr_t)forbidden + gg_os_page_size(), 0);
    pthread_t thread;
    pthread_create(&thread, NULL, keep_the_lock, NULL);
    while (!is_locked) sched_yield();
    alarm(20);
    *forbidden = 1;
    _exit(0);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 42);
}

/* ---- The check itself ---- */

TEST(work_that_is_launched_under_the_lock_is_caught) {
  pid_t child = fork_test();
  if (!child) {
    gg_stream *stream = start();
    signal(SIGABRT, leave_with_42);
    close(STDERR_FILENO);
    GG_LOCKED;
    _exit(touch(stream, NULL, 0, GG_READ) == GG_OK ? 0 : 1);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 42);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_replaced_allocator_runs_without_the_lock),
      cmocka_unit_test(a_pool_s_allocator_runs_without_the_lock),
      cmocka_unit_test(a_plug_in_s_segment_is_given_back_before_the_device_is_asked_again),
      cmocka_unit_test(a_fault_that_is_not_ours_goes_on_without_the_lock),
      cmocka_unit_test(work_that_is_launched_under_the_lock_is_caught),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
