/* The record of the allocator's actions, and snapshots of its state. */
#include <string.h>

#include "base/os.h"
#include "torch/allocator/cache.h"

static gg_history_options history;
static _Thread_local const char *label;

void gg_history_set_label(const char *text) { label = text; }

const char *gg_history_label(void) { return label ? label : ""; }

bool gg_history_is_enabled(void) {
  GG_LOCKED;
  return history.enabled;
}

void gg_history_configure(const gg_history_options *options) {
  GG_LOCKED;
  bool clear = !options->enabled || options->clear || options->max_entries != history.max_entries;
  history = *options;
  gg_cache *cache;
  for (int device = 0; clear && device < gg_device_count(); device++)
    if (gg_cache_of(device, &cache) == GG_OK) cache->trace.count = cache->trace_oldest = 0;
}

const gg_site *gg_history_stack(gg_action action) {
  if (!history.enabled) return NULL;
  bool wanted = action == GG_ACTION_alloc ? history.stack_of_blocks
                : action == GG_ACTION_segment_alloc || action == GG_ACTION_segment_map
                    ? history.stack_of_allocs
                    : history.stack_of_frees;
  return wanted ? gg_site_of(GG_SITE_STACK) : NULL;
}

void gg_history_add(gg_cache *cache, gg_trace_entry entry) {
  if (!history.enabled || cache->original || history.skipped_actions >> entry.action & 1) return;
  entry.device = cache->device;
  entry.time_us = gg_os_wall_microseconds();
  entry.label = gg_history_label();
  if (!history.stack_of_allocs) entry.stack = NULL;
  if (cache->trace.count < GG_MAX(history.max_entries, 1) && !cache->trace_oldest &&
      GG_PUSH(cache->trace, entry))
    return;
  if (!cache->trace.count) return;
  cache->trace.items[cache->trace_oldest] = entry;
  cache->trace_oldest = (cache->trace_oldest + 1) % cache->trace.count;
}

void gg_history_add_block(gg_action action, const gg_block *block, const gg_site *stack) {
  if (!history.enabled) return;
  gg_pool *pool = block->segment->bin->pool;
  gg_history_add(pool->cache, (gg_trace_entry){.action = action,
                                               .address = (uintptr_t)block->address,
                                               .stream = gg_stream_handle(block->stream),
                                               .size = block->requested,
                                               .pool = pool->id,
                                               .stack = stack});
}

typedef struct builder {
  GG_VECTOR(gg_segment_info) segments;
  GG_VECTOR(gg_block_info) blocks;
  GG_VECTOR(gg_trace_entry) trace;
} builder;

/* Each mapped stretch of an expandable segment shows as a segment of its own. */
static bool add_segment(builder *out, const gg_segment *segment) {
  for (const gg_block *block = segment->first; block; block = block->next) {
    if (block->unmapped) continue;
    gg_segment_info head = {.device = segment->bin->pool->cache->device,
                            .address = (uintptr_t)block->address,
                            .stream = gg_stream_handle(segment->stream),
                            .is_small = segment->bin->is_small,
                            .is_expandable = segment->page != 0,
                            .pool = segment->bin->pool->id,
                            .stack = segment->stack};
    if ((!block->prev || block->prev->unmapped) && !GG_PUSH(out->segments, head)) return false;
    gg_block_info info = {out->segments.count - 1,
                          (uintptr_t)block->address,
                          block->size,
                          block->requested,
                          block->state,
                          block->stack};
    if (!GG_PUSH(out->blocks, info)) return false;
    out->segments.items[info.segment].size += block->size;
  }
  return true;
}

static bool add_cache(builder *out, gg_cache *cache, bool with_trace) {
  gg_cache_verify(cache);
  size_t active = (size_t)cache->stats.active_bytes[GG_ALL_POOLS].current;
  for (const gg_segment *segment = gg_tree_first(&cache->segments); segment;
       segment = gg_tree_above(&cache->segments, segment->node.key))
    if (!add_segment(out, segment)) return false;
  for (size_t i = 0; with_trace && i < cache->trace.count; i++)
    if (!GG_PUSH(out->trace, cache->trace.items[(cache->trace_oldest + i) % cache->trace.count]))
      return false;
  gg_history_add(cache, (gg_trace_entry){.action = GG_ACTION_snapshot, .size = active});
  return true;
}

gg_status gg_snapshot_take(bool with_trace, gg_snapshot *out_snapshot) {
  GG_LOCKED;
  if (strcmp(gg_cache_backend(), "native") != 0)
    return gg_fail(GG_ERR_STATE, "Calling snapshot with backend:%s is not meaningful.",
                   gg_cache_backend());
  builder built = {0};
  bool whole = true;
  gg_cache *cache;
  for (int device = 0; whole && device < gg_device_count(); device++)
    whole = gg_cache_of(device, &cache) == GG_OK && add_cache(&built, cache, with_trace);
  *out_snapshot = (gg_snapshot){built.segments.items, built.blocks.items, built.trace.items,
                                built.segments.count, built.blocks.count, built.trace.count,
                                gg_settings};
  if (whole) return GG_OK;
  gg_snapshot_free(out_snapshot);
  return gg_fail_host("a snapshot");
}

void gg_snapshot_free(gg_snapshot *snapshot) {
  gg_host_free(snapshot->segments);
  gg_host_free(snapshot->blocks);
  gg_host_free(snapshot->trace);
  *snapshot = (gg_snapshot){0};
}
