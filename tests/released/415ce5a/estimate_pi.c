/* Estimates pi on two emulated cards, from the share of random points that fall in a circle.
 * Each card captures one round as a graph and replays it; the first then adds up both counts. */
#include <stdio.h>
#include <stdlib.h>

#include <ghostgpu_kernels.h>

enum { DEVICES = 2, POINTS = 1 << 16, ROUNDS = 8 };

static void check(gg_status status) {
  if (status == GG_OK) return;
  fprintf(stderr, "%s\n", gg_last_error());
  exit(1);
}

static void expect(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "expected %s\n", what);
  exit(1);
}

typedef struct worker {
  gg_target on;
  gg_generator *generator;
  gg_tensor points, distances, hits, total;
} worker;

/* A matrix of up to two columns. `sizes` must outlast it. */
static gg_tensor new_matrix(int device, gg_dtype dtype, size_t item_size, const int64_t *sizes) {
  static const int64_t strides[][2] = {{1, 1}, {2, 1}};
  gg_tensor matrix = {.dtype = dtype, .rank = 2, .sizes = sizes, .strides = strides[sizes[1] - 1]};
  check(gg_malloc(device, (size_t)(sizes[0] * sizes[1]) * item_size, &matrix.data));
  return matrix;
}

static worker new_worker(int device) {
  static const int64_t pairs[] = {POINTS, 2}, column[] = {POINTS, 1}, single[] = {1, 1};
  worker w = {.points = new_matrix(device, GG_F32, sizeof(float), pairs),
              .distances = new_matrix(device, GG_F32, sizeof(float), column),
              .hits = new_matrix(device, GG_I64, sizeof(int64_t), single),
              .total = new_matrix(device, GG_I64, sizeof(int64_t), single)};
  check(gg_stream_create(device, 0, &w.on.stream));
  check(gg_generator_create((uint64_t)device, &w.generator));
  check(gg_fill(w.on, &w.total, (gg_scalar){.real = 0}));
  return w;
}

static void free_worker(const worker *w) {
  check(gg_stream_destroy(w->on.stream));
  gg_generator_release(w->generator);
  check(gg_free(w->points.data));
  check(gg_free(w->distances.data));
  check(gg_free(w->hits.data));
  check(gg_free(w->total.data));
}

static void add_hits(const worker *w) {
  gg_operand terms[] = {{.tensor = &w->total}, {.tensor = &w->hits}};
  check(gg_map(w->on, GG_ADD, GG_I64, &w->total, terms, 2));
}

static void play_rounds(const worker *w) {
  gg_operand within_one[] = {{.tensor = &w->distances}, {.scalar = {.real = 1}}};
  gg_graph *round;
  check(gg_capture_begin(w->on.stream, GG_CAPTURE_GLOBAL));
  check(gg_random(w->on, w->generator, GG_UNIFORM, &w->points, -1, 1));
  check(gg_reduce(w->on, GG_REDUCE_NORM, &w->distances, &w->points, 2));
  check(gg_map(w->on, GG_LT, GG_F32, &w->distances, within_one, 2));
  check(gg_reduce(w->on, GG_REDUCE_SUM, &w->hits, &w->distances, 0));
  add_hits(w);
  check(gg_capture_end(w->on.stream, &round));
  for (int i = 0; i < ROUNDS; i++) check(gg_graph_launch(round, w->on.stream));
  gg_graph_destroy(round);
}

/* The hits among the same points, drawn without a graph and counted by the host. */
static int64_t count_on_host(const worker *w, uint64_t seed) {
  static float points[POINTS][2];
  int64_t hits = 0;
  check(gg_generator_set(w->generator, (gg_generator_state){.seed = seed}));
  for (int round = 0; round < ROUNDS; round++) {
    check(gg_random(w->on, w->generator, GG_UNIFORM, &w->points, -1, 1));
    check(gg_copy(w->on.stream, points, w->points.data, sizeof points));
    for (int i = 0; i < POINTS; i++)
      hits += (double)points[i][0] * points[i][0] + (double)points[i][1] * points[i][1] < 1;
  }
  return hits;
}

int main(void) {
  check(gg_configure("a100,t4", NULL));
  check(gg_races_set_mode(GG_RACES_ERROR));
  const worker first = new_worker(0), second = new_worker(1);
  play_rounds(&first);
  play_rounds(&second);

  /* Nothing orders this copy after the second card's rounds, so it is refused. */
  int64_t hits;
  gg_status early = gg_copy(first.on.stream, first.hits.data, second.total.data, sizeof hits);
  expect(early == GG_ERR_RACE, "a race");
  printf("%s\n", gg_last_error());

  gg_event *finished;
  check(gg_event_create(&finished));
  check(gg_event_record(finished, second.on.stream));
  check(gg_stream_wait_event(first.on.stream, finished));
  gg_event_destroy(finished);
  check(gg_copy(first.on.stream, first.hits.data, second.total.data, sizeof hits));
  add_hits(&first);
  check(gg_copy(first.on.stream, &hits, first.total.data, sizeof hits));

  double pi = 4.0 * (double)hits / (DEVICES * ROUNDS * POINTS);
  printf("pi is about %.4f\n", pi);
  expect(pi > 3.13 && pi < 3.15, "pi");
  /* float32 may put a point on the other side of the rim. */
  expect(llabs(hits - count_on_host(&first, 0) - count_on_host(&second, 1)) <= 2, "the same hits");
  free_worker(&first);
  free_worker(&second);
  return 0;
}
