/* The map of allocations, and that the assertions notice state that has gone wrong. */
#include <signal.h>

#include "support.h"
#include "torch/allocator/cache.h"

static gg_stream *stream;

static void *take(size_t size, int device, __attribute__((unused)) void *handle) {
  void *address;
  return gg_malloc(device, size, &address) == GG_OK ? address : NULL;
}

static size_t requested_at(const void *address) {
  GG_LOCKED;
  const gg_allocation *found = gg_allocation_at(address);
  return found ? found->requested : 0;
}

TEST(the_innermost_allocation_is_found_with_the_size_that_was_asked_for) {
  char *raw, *block;
  OK(gg_malloc(0, 100, (void **)&raw));
  assert_int_equal(requested_at(raw + 99), 100);
  assert_int_equal(requested_at(raw + 100), 0);
  OK(gg_free(raw));
  assert_int_equal(requested_at(raw), 0);

  gg_pool_id pool = gg_pool_new_id(true);
  OK(gg_pool_retain(0, pool, &(gg_pool_options){{take}}));
  OK(gg_pool_begin_allocating(0, pool, GG_FILTER_ALL));
  OK(gg_cache_alloc(stream, 7, (void **)&block));
  OK(gg_pool_end_allocating(0, pool));
  assert_int_equal(requested_at(block + 6), 7);
  OK(gg_cache_free(block));
  assert_int_equal(requested_at(block), GG_SMALL_SEGMENT);
}

static void change_a_size(gg_block *block) { block->size += GG_MIN_BLOCK; }

static void cut_a_link(gg_block *block) { block->next->prev = NULL; }

static void lose_a_free_block(gg_block *block) { gg_bin_remove(block->next); }

static void miscount(gg_block *block) {
  block->segment->bin->pool->cache->stats.reserved_bytes[GG_ALL_POOLS].current++;
}

static void look_without_the_lock(gg_block *block) {
  int depth = gg_lock_suspend();
  gg_region_find(block->address);
  gg_lock_resume(depth);
}

static void do_no_harm(__attribute__((unused)) gg_block *block) {}

static void leave_with_42(__attribute__((unused)) int number) { _exit(42); }

static int status_after(void (*spoil)(gg_block *block)) {
  pid_t child = fork_test();
  if (!child) {
    void *address;
    OK(gg_stream_current(0, &stream));
    OK(gg_cache_alloc(stream, 1000, &address));
    signal(SIGABRT, leave_with_42);
    close(STDERR_FILENO);
    GG_LOCKED;
    spoil(gg_block_at(address));
    _exit(gg_cache_empty() == GG_OK ? 0 : 1);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(each_kind_of_damage_is_noticed) {
  void (*const damages[])(gg_block *) = {change_a_size, cut_a_link, lose_a_free_block, miscount,
                                         look_without_the_lock};
  assert_int_equal(status_after(do_no_harm), 0);
  for (size_t i = 0; i < GG_COUNTOF(damages); i++) assert_int_equal(status_after(damages[i]), 42);
}

static int set_up(__attribute__((unused)) void **state) { return gg_stream_current(0, &stream); }

int main(void) {
  if (gg_configure("t4", NULL) != GG_OK) return 1;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_kind_of_damage_is_noticed), /* before the devices are counted */
      cmocka_unit_test_setup(the_innermost_allocation_is_found_with_the_size_that_was_asked_for,
                             set_up),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
