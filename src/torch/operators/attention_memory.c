/* The buffers of flash and memory-efficient attention. */
#include <math.h>

#include "torch/allocator/cache.h"
#include "torch/operators/rules.h"

enum { SEEDS_ON_DEVICE_FROM = 214 };

typedef struct shape {
  size_t batch, heads, key_heads, queries, keys, features, value_features, item_size;
} shape;

static shape shape_at(const gg_call *call, size_t position) {
  const gg_value *query = gg_argument(call, position), *value = gg_argument(call, position + 2);
  return (shape){(size_t)gg_extent(query, 0), (size_t)gg_extent(query, 1),
                 (size_t)gg_extent(value, 1), (size_t)gg_extent(query, 2),
                 (size_t)gg_extent(value, 2), (size_t)gg_extent(query, 3),
                 (size_t)gg_extent(value, 3), query->item_size};
}

static size_t blocks(size_t n, size_t size) { return (n + size - 1) / size; }

static size_t padded_features(const shape *s) {
  return gg_round_up(s->features, s->features <= 128 ? 32 : 64);
}

/* The kernels want positions outside heads. */
static void copy_position_major(gg_kernel_memory *kernel, const gg_value *tensor) {
  if (tensor->tensor.rank != 4) return;
  const int64_t *n = tensor->tensor.sizes, *step = tensor->tensor.strides;
  gg_value swapped = *tensor;
  swapped.tensor.sizes = (const int64_t[]){n[0], n[2], n[1], n[3]};
  swapped.tensor.strides = (const int64_t[]){step[0], step[2], step[1], step[3]};
  gg_packed_copy(kernel, &swapped, false);
}

/* How full the card's waves are when the keys are cut in `splits`; 0 if that cuts nothing anew. */
static float occupancy(size_t tiles, size_t slots, size_t key_blocks, size_t splits) {
  if (splits > 1 && blocks(key_blocks, splits) == blocks(key_blocks, splits - 1)) return 0;
  float waves = (float)(tiles * splits) / (float)slots;
  return waves / ceilf(waves);
}

/* With too few queries to fill the card, flash attention also divides the keys among blocks. It
 * takes the fewest splits that come within 85% of the best occupancy. */
static size_t flash_splits(const shape *s, const gg_card *card) {
  bool decodes_groups = s->queries == 1 && s->heads > s->key_heads;
  size_t tiles = s->batch * (decodes_groups ? s->key_heads * blocks(s->heads / s->key_heads, 64)
                                            : s->heads * blocks(s->queries, 64));
  size_t slots = 2 * (size_t)card->multiprocessors;
  size_t key_blocks = blocks(s->keys, s->features <= 64 ? 256 : s->features <= 128 ? 128 : 64);
  if ((float)tiles >= 0.8f * (float)slots) return 1;
  size_t most = GG_MIN(GG_MIN(slots, key_blocks), 128), splits = 1;
  float best = 0;
  for (size_t n = 1; n <= most; n++) best = fmaxf(best, occupancy(tiles, slots, key_blocks, n));
  while (splits < most && occupancy(tiles, slots, key_blocks, splits) < 0.85 * best) splits++;
  return splits;
}

static void allocate_splits(gg_kernel_memory *kernel, const shape *s, size_t splits) {
  size_t rows = s->batch * s->heads * s->queries;
  if (splits < 2) return;
  gg_temporary(kernel, splits * rows * sizeof(float));
  gg_temporary(kernel, splits * rows * padded_features(s) * sizeof(float));
}

void gg_rule_flash(gg_kernel_memory *kernel) {
  shape s = shape_at(kernel->call, 0);
  bool dropout = gg_argument(kernel->call, 3)->number > 0;
  gg_allocate_result(kernel, 0);
  gg_allocate_result(kernel, 1);
  if (!dropout) allocate_splits(kernel, &s, flash_splits(&s, kernel->card));
  gg_allocate_results(kernel);
  if (dropout) gg_temporary(kernel, 2 * sizeof(uint64_t));
}

void gg_rule_flash_backward(gg_kernel_memory *kernel) {
  shape s = shape_at(kernel->call, 1);
  size_t rows = s.batch * s.heads * gg_round_up(s.queries, 128);
  copy_position_major(kernel, gg_argument(kernel->call, 0));
  copy_position_major(kernel, gg_argument(kernel->call, 4));
  gg_allocate_results(kernel);
  gg_temporary(kernel, rows * sizeof(float));
  gg_temporary(kernel, rows * padded_features(&s) * sizeof(float));
  for (int i = 0; i < 2 && s.heads != s.key_heads; i++)
    gg_temporary(kernel, s.batch * s.keys * s.heads * s.features * s.item_size);
}

/* The flash_attn package has the same kernels. Its stand-in allocates their results. */
static shape package_shape(const gg_call *call) {
  const gg_value *query = gg_argument(call, 0), *key = gg_argument(call, 1);
  const int64_t *extents = gg_argument(call, 3)->integers;
  return (shape){.batch = (size_t)extents[0],
                 .heads = (size_t)gg_extent(query, -2),
                 .key_heads = (size_t)gg_extent(key, -2),
                 .queries = (size_t)extents[1],
                 .keys = (size_t)extents[2],
                 .features = (size_t)gg_extent(query, -1)};
}

void gg_rule_flash_attn(gg_kernel_memory *kernel) {
  shape s = package_shape(kernel->call);
  size_t chosen = (size_t)gg_argument(kernel->call, 5)->number;
  if (gg_argument(kernel->call, 4)->number == 0 && s.queries && s.keys)
    allocate_splits(kernel, &s, chosen ? chosen : flash_splits(&s, kernel->card));
}

void gg_rule_flash_attn_backward(gg_kernel_memory *kernel) {
  shape s = package_shape(kernel->call);
  bool is_deterministic = gg_argument(kernel->call, 5)->number != 0;
  size_t rows = gg_items(gg_argument(kernel->call, 6)),
         copies = is_deterministic
                      ? blocks((size_t)kernel->card->multiprocessors, s.batch * s.heads)
                      : 1;
  gg_temporary(kernel, copies * rows * padded_features(&s) * sizeof(float));
  for (int i = 0; i < 2 && s.heads != s.key_heads; i++)
    gg_temporary(kernel, gg_bytes(gg_argument(kernel->call, 1)) * (s.heads / s.key_heads));
}

/* The seed and the offset. A capture keeps them on the device, where a replay can renew them. */
static uint32_t seeds_on_host(const gg_call *call, size_t dropout_at) {
  const bool unused = gg_argument(call, dropout_at)->number == 0;
  if (gg_stream_is_capturing(call->stream) ||
      (unused && gg_torch_version() >= SEEDS_ON_DEVICE_FROM))
    return 0;
  return 1 << 2 | 1 << 3;
}

uint32_t gg_efficient_host_results(const gg_call *call) { return seeds_on_host(call, 5); }

uint32_t gg_ragged_host_results(const gg_call *call) { return seeds_on_host(call, 8); }

void gg_rule_efficient(gg_kernel_memory *kernel) {
  shape s = shape_at(kernel->call, 0);
  gg_allocate_result(kernel, 2);
  gg_allocate_result(kernel, 3);
  gg_allocate_results(kernel);
  if (s.item_size < sizeof(float) && s.value_features > 128)
    gg_temporary(kernel, s.batch * s.heads * s.queries * s.value_features * sizeof(float));
}

/* Float32 tiles of the query's gradient, each with a 16-byte lock, and in half precision those of
 * the key's and value's when they do not fit in registers. */
static size_t efficient_workspace(const shape *s, const gg_card *card) {
  size_t widest = GG_MAX(s->features, s->value_features);
  bool half = s->item_size < sizeof(float),
       roomy = card->shared_bytes_per_multiprocessor >= 128 << 10;
  size_t height = widest > 64 && card->major != 7 ? 128 : 64;
  bool in_registers = widest <= 64 || (widest <= 128 && roomy);
  size_t width = half && widest > 96 && in_registers ? 128 : 64;
  size_t size = blocks(s->queries, height) * blocks(s->features, width) *
                (16 + height * width * sizeof(float));
  /* The keys are shared out among blocks, each with tiles of its own, up to about 200 in all. */
  size_t splits = GG_MAX(GG_MIN(blocks(s->keys, width), 200 / (s->batch * s->heads)), 1);
  if (half && !in_registers)
    size += splits * width * sizeof(float) *
            (gg_round_up(s->features, height) + gg_round_up(s->value_features, height));
  return s->batch * s->heads * size;
}

void gg_rule_efficient_backward(gg_kernel_memory *kernel) {
  shape s = shape_at(kernel->call, 1);
  size_t row_sums = s.batch * s.heads * s.queries * sizeof(float);
  copy_position_major(kernel, gg_argument(kernel->call, 0));
  gg_allocate_results(kernel);
  /* In float32 the sums of grad * output are made by ordinary operators. */
  bool separate = s.item_size == sizeof(float);
  int product = separate ? gg_temporary(kernel, row_sums * s.value_features) : -1;
  int sums = separate ? gg_temporary(kernel, row_sums) : -1;
  gg_temporary(kernel, row_sums);
  gg_drop(kernel, sums);
  gg_drop(kernel, product);
  gg_temporary(kernel, efficient_workspace(&s, kernel->card));
}
