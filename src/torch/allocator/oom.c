/* The out-of-memory error, in the words that people search for and that programs match. */
#include <unistd.h>

#include "torch/allocator/cache.h"

static gg_oom_observer *observer;

void gg_cache_set_oom_observer(gg_oom_observer *wanted) {
  GG_LOCKED;
  observer = wanted;
}

static void add_process(void *text, long pid, uint64_t bytes) {
  if (pid == getpid())
    gg_append(text, GG_MESSAGE_SIZE, "Including non-PyTorch memory, this process");
  else
    gg_append(text, GG_MESSAGE_SIZE, "Process %ld", pid);
  gg_append(text, GG_MESSAGE_SIZE, " has %s memory in use. ", gg_format_size(bytes).text);
}

static uint64_t free_bytes(const gg_bin *bin) {
  uint64_t bytes = 0;
  for (const gg_block *block = gg_tree_first(&bin->free); block; block = gg_bin_next(block))
    bytes += block->size;
  return bytes;
}

static void add_usage(char *text, const gg_cache *cache) {
  uint64_t in_pools = 0;
  for (const gg_pool *pool = cache->main.next; pool; pool = pool->next)
    in_pools += free_bytes(&pool->small) + free_bytes(&pool->large);
  uint64_t allocated = (uint64_t)cache->stats.allocated_bytes[GG_ALL_POOLS].current + in_pools;
  uint64_t reserved = (uint64_t)cache->stats.reserved_bytes[GG_ALL_POOLS].current;
  if (cache->limit != UINT64_MAX)
    gg_append(text, GG_MESSAGE_SIZE, "%s allowed; ", gg_format_size(cache->limit).text);
  gg_append(text, GG_MESSAGE_SIZE, "Of the allocated memory %s is allocated by PyTorch, ",
            gg_format_size(allocated).text);
  if (in_pools)
    gg_append(text, GG_MESSAGE_SIZE, "with %s allocated in private pools (e.g., CUDA Graphs), ",
              gg_format_size(in_pools).text);
  gg_append(text, GG_MESSAGE_SIZE, "and %s is reserved by PyTorch but unallocated.",
            gg_format_size(reserved - allocated).text);
}

static void add_advice(char *text) {
  bool old = gg_torch_version() <= 210;
  if (!old && gg_settings.expandable_segments) return;
  gg_append(text, GG_MESSAGE_SIZE,
            " If reserved but unallocated memory is large try setting "
            "%s=expandable_segments:True to avoid fragmentation.  See documentation for Memory "
            "Management  (https://%spytorch.org/docs/stable/notes/cuda.html#%s)",
            old ? "PYTORCH_ALLOC_CONF" : "PYTORCH_CUDA_ALLOC_CONF", old ? "" : "docs.",
            old ? "environment-variables" : "optimizing-memory-usage-with-pytorch-cuda-alloc-conf");
}

void gg_cache_explain_failure(const gg_request *request) {
  gg_cache *cache = request->bin->pool->cache;
  int device = cache->device, slot;
  if (gg_device_slot(device, &slot) != GG_OK) return;
  uint64_t total = gg_card_of(device)->memory_bytes, left = gg_device_free_bytes(device);
  cache->stats.num_ooms++;
  gg_history_add(cache, (gg_trace_entry){.action = GG_ACTION_oom,
                                         .address = left,
                                         .stream = gg_stream_handle(request->stream),
                                         .size = request->size,
                                         .pool = request->bin->pool->id,
                                         .stack = request->stack});
  char text[GG_MESSAGE_SIZE] = "";
  gg_append(text, sizeof text,
            "CUDA out of memory. Tried to allocate %s. GPU %d has a total capacity of %s of which "
            "%s is free. ",
            gg_format_size(request->segment_size).text, device, gg_format_size(total).text,
            gg_format_size(left).text);
  gg_machine_processes(slot, add_process, text);
  add_usage(text, cache);
  add_advice(text);

  gg_oom_observer *notify = observer;
  uint64_t limit = GG_MIN(cache->limit, total);
  int depth = gg_lock_suspend();
  if (notify) notify(device, request->segment_size, limit, left);
  gg_lock_resume(depth);
  gg_set_error("%s", text);
}
