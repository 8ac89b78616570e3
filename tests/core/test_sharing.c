#include <sys/socket.h>

#include "base/os.h"
#include "support.h"

static gg_stream *stream;
static int channel;

static void start(void) {
  OK(gg_configure("t4", "512MiB"));
  OK(gg_stream_default(0, &stream));
}

static void send_share(gg_share share) {
  assert_int_equal(write(channel, &share, sizeof share), sizeof share);
}

static gg_share next_share(void) {
  gg_share share;
  assert_int_equal(recv(channel, &share, sizeof share, MSG_WAITALL), sizeof share);
  return share;
}

/* Lets the other process take a turn, and waits for its end. */
static void exchange_turns(void) {
  send_share((gg_share){0});
  next_share();
}

static pid_t start_with_peer(void (*peer)(void)) {
  int ends[2];
  assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  pid_t child = fork_test();
  channel = ends[!child];
  close(ends[!!child]);
  start();
  if (child) return child;
  peer();
  exit(0);
}

static int64_t allocated_bytes(void) {
  gg_cache_stats stats;
  gg_cache_collect_shared();
  OK(gg_cache_get_stats(0, &stats));
  return stats.allocated_bytes[GG_ALL_POOLS].current;
}

enum { SIZE = 3 << 20, FIRST = (1 << 20) + 512 };

static void borrow_block(void) {
  gg_share share = next_share(), again;
  char *view;
  OK(gg_receive(0, &share, (void **)&view));
  assert_int_equal(gg_memory_place(view), 0);
  assert_true(view[0] == 'a' && view[SIZE - 1] == 'z');
  EXPECT(GG_ERR_STATE, gg_cache_share(view, SIZE, &again));
  EXPECT(GG_ERR_INVALID_ARGUMENT, gg_free(view));
  view[1] = 'b';
  exchange_turns();
  assert_int_equal(view[2], 'c');
  gg_give_back(view);
  assert_int_equal(gg_memory_place(view), GG_PAGEABLE);
}

/* The block starts inside a page, and lies across several chunks. */
ISOLATED_TEST(two_processes_see_one_block_until_it_is_given_back) {
  pid_t peer = start_with_peer(borrow_block);
  char *neighbour, *block;
  gg_share share;
  OK(gg_cache_alloc(stream, FIRST, (void **)&neighbour));
  OK(gg_cache_alloc(stream, SIZE, (void **)&block));
  neighbour[FIRST - 1] = 'n', block[0] = 'a', block[SIZE - 1] = 'z';
  OK(gg_cache_share(block, SIZE, &share));
  send_share(share);
  next_share();
  assert_true(neighbour[FIRST - 1] == 'n' && block[1] == 'b');
  block[2] = 'c';
  OK(gg_cache_free(block));
  OK(gg_cache_empty());
  assert_int_equal(allocated_bytes(), FIRST + SIZE);
  send_share(share);
  assert_true(passes(peer));
  assert_int_equal(allocated_bytes(), FIRST);
  OK(gg_cache_free(neighbour));
  OK(gg_cache_empty());
}

ISOLATED_TEST(each_loan_has_to_end_before_the_share_goes_stale) {
  void *block, *views[2];
  gg_share share;
  start();
  OK(gg_cache_alloc(stream, 512, &block));
  EXPECT(GG_ERR_INVALID_ARGUMENT, gg_cache_share((char *)block + 1, 1, &share));
  EXPECT(GG_ERR_INVALID_ARGUMENT, gg_cache_share(block, 513, &share));
  for (int i = 0; i < 2; i++) {
    OK(gg_cache_share(block, 512, &share));
    OK(gg_receive(0, &share, &views[i]));
  }
  gg_share newer = share;
  newer.version++;
  EXPECT(GG_ERR_INVALID_HANDLE, gg_receive(0, &newer, &views[0]));
  OK(gg_cache_free(block));
  gg_give_back(views[0]);
  gg_give_back(views[0]);
  gg_give_back(block);
  assert_int_equal(allocated_bytes(), 512);
  gg_give_back(views[1]);
  assert_int_equal(allocated_bytes(), 0);
  OK(gg_cache_empty());
  EXPECT(GG_ERR_INVALID_HANDLE, gg_receive(0, &share, &views[0]));

  /* The next file gets the same descriptor. */
  gg_share next;
  OK(gg_cache_alloc(stream, 512, &block));
  OK(gg_cache_share(block, 512, &next));
  assert_int_equal(next.file, share.file);
  EXPECT(GG_ERR_INVALID_HANDLE, gg_receive(0, &share, &views[0]));
  OK(gg_receive(0, &next, &views[0]));
  gg_give_back(views[0]);
  OK(gg_cache_free(block));
  OK(gg_cache_empty());
}

ISOLATED_TEST(a_share_that_reaches_past_its_file_is_refused) {
  void *block, *view;
  gg_share share;
  start();
  OK(gg_cache_alloc(stream, 512, &block));
  OK(gg_cache_share(block, 512, &share));
  uint64_t *const fields[] = {&share.count_at, &share.offset, &share.size};
  for (size_t i = 0; i < GG_COUNTOF(fields); i++) {
    *fields[i] += GG_GIB;
    EXPECT(GG_ERR_INVALID_ARGUMENT, gg_receive(0, &share, &view));
    *fields[i] -= GG_GIB;
  }
  OK(gg_receive(0, &share, &view));
  gg_give_back(view);
  OK(gg_cache_free(block));
  OK(gg_cache_empty());
}

static void share_and_end(void) {
  void *block;
  gg_share share;
  OK(gg_cache_alloc(stream, 512, &block));
  OK(gg_cache_share(block, 512, &share));
  send_share(share);
}

ISOLATED_TEST(nothing_is_left_of_a_sender_that_has_ended) {
  pid_t peer = start_with_peer(share_and_end);
  gg_share share = next_share();
  void *view;
  assert_true(passes(peer));
  EXPECT(GG_ERR_INVALID_HANDLE, gg_receive(0, &share, &view));
}

static const uint64_t delay = 50000000;

static void record_after_a_delay(void) {
  gg_share share = next_share();
  gg_event *event;
  OK(gg_event_create(&event));
  OK(gg_event_receive(event, &share));
  EXPECT(GG_ERR_STATE, gg_event_receive(event, &share));
  OK(gg_stream_delay(stream, delay));
  OK(gg_event_record(event, stream));
  exchange_turns();
  gg_event_destroy(event);
}

ISOLATED_TEST(an_event_is_waited_for_in_one_process_and_recorded_in_another) {
  pid_t peer = start_with_peer(record_after_a_delay);
  gg_event *event;
  gg_share share;
  OK(gg_event_create(&event));
  OK(gg_event_share(event, &share));
  uint64_t started = gg_os_now();
  send_share(share);
  next_share();
  OK(gg_event_synchronize(event));
  assert_true(gg_os_now() - started >= delay);
  send_share(share);
  assert_true(passes(peer));
  gg_event_destroy(event);
  OK(gg_event_create(&event));
  EXPECT(GG_ERR_INVALID_HANDLE, gg_event_receive(event, &share));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(two_processes_see_one_block_until_it_is_given_back),
      cmocka_unit_test(each_loan_has_to_end_before_the_share_goes_stale),
      cmocka_unit_test(a_share_that_reaches_past_its_file_is_refused),
      cmocka_unit_test(nothing_is_left_of_a_sender_that_has_ended),
      cmocka_unit_test(an_event_is_waited_for_in_one_process_and_recorded_in_another),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
