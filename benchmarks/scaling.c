/* How the core's time for one operation changes with ten times as many live things.
 *
 *   cmake --build build/core --target scaling && build/core/scaling
 *
 * Each figure is the best of several processes, which take turns at the two sizes. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ghostgpu_internal.h"

enum { MOST = 100000, PROCESSES = 7, TRIALS = 5, TRIAL_NANOSECONDS = 3000000 };

static size_t live;
static gg_stream *main_stream, *streams[MOST];
static gg_event *event;
static gg_graph *graph;
static char *memory;

static void check(gg_status status) {
  if (status == GG_OK) return;
  fprintf(stderr, "%s\n", gg_last_error());
  exit(1);
}

static gg_status nothing(void *context) {
  (void)context;
  return GG_OK;
}

/* Reads what every launch reads, and writes a row of its own. */
static void launch(gg_stream *stream, size_t row) {
  static const int64_t sizes[] = {4, 4}, strides[] = {4, 1};
  gg_access accesses[] = {{memory, 4, GG_READ, 2, sizes, strides},
                          {memory + 64 * (row + 1), 4, GG_WRITE, 2, sizes, strides}};
  check(gg_launch(stream, &(gg_work){"nothing", nothing, NULL, accesses, 2}));
}

/* Every other block is freed, so there are as many free ones too. */
static void make_blocks(void) {
  static void *blocks[2 * MOST];
  for (size_t i = 0; i < 2 * live; i++)
    check(gg_cache_alloc(main_stream, 512 * (1 + i % 7), &blocks[i]));
  for (size_t i = 0; i < 2 * live; i += 2) check(gg_cache_free(blocks[i]));
}

static void make_regions(void) {
  void *address;
  for (size_t i = 0; i < live; i++) check(gg_malloc(0, 512, &address));
}

static void make_streams(unsigned flags) {
  for (size_t i = 0; i < live; i++) {
    check(gg_stream_create(0, flags, &streams[i]));
    launch(streams[i], i);
    check(gg_stream_synchronize(streams[i]));
  }
}

static void make_idle_streams(void) { make_streams(0); }
static void make_blocking_streams(void) { make_streams(GG_STREAM_BLOCKING); }

static void make_busy_streams(void) {
  make_streams(0);
  for (size_t i = 0; i < live; i++) launch(streams[i], i);
}

static void make_graph(void) {
  gg_stream *side;
  check(gg_stream_create(0, 0, &side));
  check(gg_capture_begin(side, GG_CAPTURE_GLOBAL));
  for (size_t i = 0; i < live; i++) launch(side, i);
  check(gg_capture_end(side, &graph));
  check(gg_stream_destroy(side));
}

static void allocate_block(size_t i) {
  void *address;
  check(gg_cache_alloc(main_stream, 512 * (1 + i % 7), &address));
  check(gg_cache_free(address));
}

static void allocate_region(size_t i) {
  void *address;
  check(gg_malloc(0, 512 * (1 + i % 7), &address));
  check(gg_free(address));
}

static void launch_on_default(size_t i) { launch(main_stream, live + i % 16); }
static void launch_in_turn(size_t i) { launch(streams[i % live], i % live); }

static void launch_and_wait(size_t i) {
  launch_in_turn(i);
  check(gg_stream_synchronize(streams[i % live]));
}

static void launch_and_join(size_t i) {
  launch_in_turn(i);
  check(gg_event_record(event, streams[i % live]));
  check(gg_stream_wait_event(main_stream, event));
  check(gg_device_synchronize(0));
}

static void renew_stream(size_t i) {
  check(gg_stream_destroy(streams[i % live]));
  check(gg_stream_create(0, 0, &streams[i % live]));
  launch_and_wait(i);
}

/* These two act once for each node. */
static void replay(size_t i) {
  if (i % live == 0) check(gg_graph_launch(graph, main_stream));
}

static void capture(size_t i) {
  if (i % live) return;
  gg_graph_destroy(graph);
  make_graph();
}

static const struct {
  const char *operation, *things;
  size_t live;
  void (*prepare)(void), (*act)(size_t i);
} cases[] = {
    {"gg_cache_alloc and free", "blocks", 10000, make_blocks, allocate_block},
    {"gg_malloc and free", "allocations", 1000, make_regions, allocate_region},
    {"gg_malloc and free", "streams", 1000, make_idle_streams, allocate_region},
    {"launch", "blocks", 10000, make_blocks, launch_on_default},
    {"launch", "streams", 1000, make_idle_streams, launch_on_default},
    {"launch", "blocking streams", 1000, make_blocking_streams, launch_on_default},
    {"launch", "busy streams", 32, make_busy_streams, launch_in_turn},
    {"launch, synchronize stream", "streams", 1000, make_idle_streams, launch_and_wait},
    {"launch, record, wait, synchronize device", "streams", 1000, make_idle_streams,
     launch_and_join},
    {"destroy, create and use a stream", "streams", 1000, make_idle_streams, renew_stream},
    {"capture a node", "nodes", 5000, make_graph, capture},
    {"replay a node", "nodes", 5000, make_graph, replay},
};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double best_time(size_t row) {
  check(gg_configure("a100", NULL));
  check(gg_races_set_mode(GG_RACES_ERROR));
  check(gg_stream_default(0, &main_stream));
  check(gg_event_create(&event));
  check(gg_malloc(0, 64 * (live + 32), (void **)&memory));
  cases[row].prepare();
  double best = INFINITY;
  for (int trial = 0; trial < TRIALS; trial++) {
    size_t done = 0;
    double started = now(), taken;
    do {
      for (size_t i = 0; i < live; i++) cases[row].act(done++);
    } while ((taken = now() - started) < TRIAL_NANOSECONDS);
    best = fmin(best, taken / (double)done);
  }
  return best;
}

static double measure(size_t row, size_t count) {
  int ends[2];
  double nanoseconds;
  if (fflush(stdout) || pipe(ends)) exit(1);
  if (!fork()) {
    live = count;
    nanoseconds = best_time(row);
    _exit(write(ends[1], &nanoseconds, sizeof nanoseconds) != sizeof nanoseconds);
  }
  close(ends[1]);
  if (read(ends[0], &nanoseconds, sizeof nanoseconds) != sizeof nanoseconds) exit(1);
  close(ends[0]);
  wait(NULL);
  return nanoseconds;
}

int main(void) {
  puts(
      "| operation | among | ns | among ten times as many | ratio |\n| --- | --- | --- | --- | --- "
      "|");
  for (size_t row = 0; row < sizeof cases / sizeof *cases; row++) {
    double few = INFINITY, many = INFINITY;
    for (int turn = 0; turn < PROCESSES; turn++) {
      few = fmin(few, measure(row, cases[row].live));
      many = fmin(many, measure(row, 10 * cases[row].live));
    }
    printf("| %s | %zu %s | %.0f | %.0f | %.1f |\n", cases[row].operation, cases[row].live,
           cases[row].things, few, many, many / few);
  }
  return 0;
}
