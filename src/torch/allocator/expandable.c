/* expandable_segments: mapping and unmapping the pages of a long reservation. */
#include "torch/allocator/cache.h"

static bool has_room(const gg_block *block, size_t size) {
  size_t room = 0;
  for (; block && block->state == GG_BLOCK_FREE && room < size; block = block->next)
    room += block->size;
  return room >= size;
}

/* The first of the free blocks, mapped or not, that together can hold the request. */
static gg_status find_room(const gg_request *request, gg_block **out_block) {
  gg_block *gap = gg_tree_at_least(&request->bin->unmapped, gg_bin_key(request->stream, 0));
  for (; gap && gap->stream == request->stream; gap = gg_bin_next(gap)) {
    *out_block = gap->prev && gap->prev->state == GG_BLOCK_FREE ? gap->prev : gap;
    if (has_room(*out_block, request->size)) return GG_OK;
  }
  const gg_pool *pool = request->bin->pool;
  size_t page = request->bin->is_small ? GG_SMALL_SEGMENT : gg_settings.large_segment_size;
  size_t total = pool->cache->card->memory_bytes;
  if (gg_source_is_unlimited(pool->cache)) total = GG_MAX(total, GG_MAX(request->size, page));
  size_t size = gg_round_up(total + total / 8, page);
  if (request->size > size || page > total) return GG_ERR_DEVICE_MEMORY;
  void *base;
  GG_TRY(gg_source_reserve(pool->cache, size, &base));
  *out_block = gg_segment_create(request, base, size, page);
  if (!*out_block) {
    gg_source_undo(request, base, size);
    return gg_fail_host("a segment record");
  }
  gg_bin_insert(*out_block);
  return GG_OK;
}

/* Maps the start of an unmapped block, which then takes in its free neighbours. */
static gg_status map(gg_block *gap, size_t size) {
  size = gg_round_up(GG_MIN(size, gap->size), gap->segment->page);
  gg_block *rest = size < gap->size ? gg_host_calloc(1, sizeof *rest) : NULL;
  if (size < gap->size && !rest) return gg_fail_host("a block record");
  gg_status status = gg_source_commit(gap->segment->bin->pool->cache, gap->address, size);
  if (status != GG_OK) {
    gg_host_free(rest);
    return status;
  }
  gg_segment_count(gap->segment, gap->address, (int64_t)size);
  gg_bin_remove(gap);
  if (rest) gg_bin_insert(gg_block_split(gap, size, rest));
  gap->unmapped = false;
  gg_block_merge_and_bin(gap);
  return GG_OK;
}

static void drop_if_unmapped(gg_segment *segment) {
  if (segment->first->unmapped && !segment->first->next) gg_segment_destroy(segment);
}

gg_status gg_expandable_grow(const gg_request *request, gg_block **out_block) {
  gg_block *block;
  GG_TRY(find_room(request, &block));
  gg_segment *segment = block->segment;
  gg_status status = block->unmapped ? map(block, request->size) : GG_OK;
  while (status == GG_OK && block->size < request->size) {
    size_t missing = request->size - block->size;
    block = block->next;
    status = map(block, missing);
  }
  if (status != GG_OK) {
    drop_if_unmapped(segment);
    return status;
  }
  gg_bin_remove(block);
  *out_block = block;
  return GG_OK;
}

void gg_expandable_shrink(gg_block *block) {
  gg_segment *segment = block->segment;
  size_t offset = (size_t)(block->address - segment->base);
  size_t begin = gg_round_up(offset, segment->page);
  size_t end = (offset + block->size) / segment->page * segment->page;
  if (begin >= end) return;
  gg_block *middle = gg_host_calloc(1, sizeof *middle), *tail = gg_host_calloc(1, sizeof *tail);
  if (middle && tail) {
    gg_bin_remove(block);
    if (begin > offset) {
      gg_block_split(block, begin - offset, middle);
      gg_bin_insert(block);
      block = middle;
      middle = NULL;
    }
    if (block->size > end - begin) {
      gg_bin_insert(gg_block_split(block, end - begin, tail));
      tail = NULL;
    }
    gg_source_decommit(segment->bin->pool->cache, block->address, block->size);
    gg_segment_count(segment, block->address, -(int64_t)block->size);
    block->unmapped = true;
    gg_block_merge_and_bin(block);
    drop_if_unmapped(segment);
  }
  gg_host_free(middle);
  gg_host_free(tail);
}
