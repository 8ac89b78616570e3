/* What ghostgpu's own PyTorch bridge and Python extension need beyond ghostgpu.h.
 * It is not a stable interface: the three are always built from the same source. */
#ifndef GHOSTGPU_INTERNAL_H
#define GHOSTGPU_INTERNAL_H

#include "ghostgpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether this thread holds the core's lock, under which nobody may wait for another lock. */
GG_API bool gg_lock_is_held(void);

/* ---- Errors ---- */

/* The cudaError_t for a status, and whether PyTorch raises it as an AcceleratorError. */
GG_API int gg_status_cuda_code(gg_status status);
GG_API bool gg_is_accelerator_error(gg_status status);
GG_API const char *gg_cuda_error_string(int code);

/* gg_last_error(), in PyTorch's wording if the status is one of CUDA's. */
GG_API const char *gg_explain(gg_status status);
GG_API const char *gg_explain_code(int cuda_code);

/* Makes the devices usable again, which no card allows. Returns whether an error had stuck. */
GG_API bool gg_clear_sticky(void);

/* Fails with the error that has stuck, if there is one. */
GG_CHECKED gg_check_sticky(void);

/* ---- The machine, before CUDA_VISIBLE_DEVICES ---- */

/* Checks the arguments of gg_configure, and writes their one spelling ("2xa100,t4"). `most` is
 * GG_MAX_DEVICES, or for a job on many machines GG_MAX_JOB. */
enum { GG_MAX_JOB = 1 << 17, GG_SPELLING_SIZE = GG_MAX_DEVICES * 24 };
GG_CHECKED gg_machine_normalize(const char *gpus, const char *memory, int most, char *out_gpus,
                                size_t capacity, uint64_t *out_memory);
GG_API int gg_machine_size(void);
/* A copy, with the configured memory. False past the last. It does not count the devices. */
GG_API bool gg_machine_card(int slot, gg_card *out_card);
/* What the driver keeps of a card for itself, beyond its `memory_bytes`. */
GG_API uint64_t gg_card_reserved(const gg_card *card);
GG_CHECKED gg_card_named(const char *name, const gg_card **out_card);

enum { GG_UUID_SIZE = 37 };
GG_API void gg_machine_uuid(int slot, char out_uuid[GG_UUID_SIZE]);
GG_CHECKED gg_device_slot(int device, int *out_slot);

/* Changes what this process can allocate on each device; 0 restores what was configured. */
GG_API void gg_devices_resize(uint64_t allocatable);

/* Whether this process was forked from one that had counted the devices. */
GG_API bool gg_is_forked(void);
GG_API bool gg_device_has_context(int device);

/* Visits the live processes of this run (GHOSTGPU_RUN) that use the card in `slot`. */
typedef void gg_process_visitor(void *context, long pid, uint64_t bytes);
GG_API void gg_machine_processes(int slot, gg_process_visitor *visit, void *context);

typedef struct gg_process_memory {
  struct {
    char card[16]; /* its id; empty past the last */
    uint64_t total, used;
  } slots[GG_MAX_DEVICES];
} gg_process_memory;

/* Visits the user's other live processes, of every run. `name` is the run, a dot and more. */
typedef void gg_process_memory_visitor(void *context, const char *name, long pid,
                                       const gg_process_memory *memory);
GG_API void gg_user_processes(gg_process_memory_visitor *visit, void *context);

/* From now on this process, and those forked from it, write what they hold to that file. */
GG_CHECKED gg_journal_open(const char *path);
GG_API void gg_journal_note_all(void); /* says that this process still holds it */

/* A process on a card. Bytes include its context. */
typedef struct gg_tenant {
  long pid;
  int slot;
  int64_t peak;
  int64_t share; /* of the most that several hold together there; 0 if it is not among them */
} gg_tenant;

typedef void gg_tenant_visitor(void *context, const gg_tenant *tenant);
GG_CHECKED gg_journal_read(const char *path, gg_tenant_visitor *visit, void *context);

/* ---- Memory ---- */

/* Slices of rows of bytes; and where those lie, with the bytes from one of each to the next. */
typedef struct gg_box {
  size_t width, height, depth;
} gg_box;

typedef struct gg_pitched {
  const void *address;
  size_t row, slice;
} gg_pitched;

/* gg_copy, for a box. A capture may have one to pageable memory. */
GG_CHECKED gg_copy_box(gg_stream *stream, gg_pitched to, gg_pitched from, gg_box box);

/* Launches the filling of device or pinned memory with the low `item_size` bytes of `value`.
 * The width is a multiple of that. */
GG_CHECKED gg_fill_box(gg_stream *stream, gg_pitched to, gg_box box, uint64_t value,
                       size_t item_size);
GG_CHECKED gg_set_bytes(gg_stream *stream, void *to, int value, size_t size);

/* ---- Source locations ---- */

/* Sites last as long as the process, and equal sites are the same object. */
typedef struct gg_site {
  const char *file, *function;
  int line;
  const struct gg_site *caller;
} gg_site;

typedef enum gg_site_kind {
  GG_SITE_OWN,    /* this thread's line in the user's program; NULL if it is running none */
  GG_SITE_LATEST, /* the same, or else the last such line of any thread */
  GG_SITE_STACK   /* this thread's whole stack */
} gg_site_kind;

/* The hook is called under the core's lock, and from its fault handler. */
GG_API void gg_set_site_hook(const gg_site *(*hook)(gg_site_kind kind));

/* ---- Launches ---- */

typedef enum gg_work_kind {
  GG_COMPUTES,
  GG_COPIES,
  GG_REARRANGES, /* an operator that only moves items */
  GG_COMMUNICATES,
  GG_DELIVERS /* brings the results of this thread's last launch to where they belong */
} gg_work_kind;

/* What gg_work, which is released, has no room for. */
typedef struct gg_launch_options {
  gg_work_kind kind;
  const gg_site *site; /* NULL for the current one */
  /* For the card's clock. Without either of the first two, the load follows from the accesses. */
  const struct gg_load *load;
  bool is_charged_later; /* by the work itself or its caller, once more is known */
  bool is_elementwise;   /* unless its name says more */
} gg_launch_options;

/* gg_launch, for work that is known to be well formed. */
GG_CHECKED gg_launch_with(gg_stream *stream, const gg_work *work, gg_launch_options options);

/* ---- Streams as PyTorch keeps them ---- */

/* A handle is 0 for a device's default stream, and else the stream's address. CUDA also has one
 * that names the former explicitly, and one for a stream of the calling thread's own. */
enum { GG_LEGACY_STREAM = 1, GG_PER_THREAD_STREAM = 2 };
GG_API uintptr_t gg_stream_handle(const gg_stream *stream);
GG_CHECKED gg_stream_from_handle(int device, uintptr_t handle, gg_stream **out_stream);
GG_API int gg_stream_device(const gg_stream *stream);
GG_API int gg_stream_priority(const gg_stream *stream);

/* The next of the 32 streams that the device has for a priority; lower is more urgent. */
enum { GG_HIGHEST_PRIORITY = -3 };
GG_CHECKED gg_stream_from_pool(int device, int priority, gg_stream **out_stream);

/* Each thread has a current stream on each device. */
GG_CHECKED gg_stream_current(int device, gg_stream **out_stream);
GG_API void gg_stream_make_current(gg_stream *stream);

GG_CHECKED gg_stream_wait_stream(gg_stream *stream, gg_stream *other);

/* 0 if the stream is not being captured. */
GG_API uint64_t gg_stream_capture_id(const gg_stream *stream);
GG_API bool gg_capture_is_spoilt(const gg_stream *stream);
GG_API size_t gg_graph_size(const gg_graph *graph);

/* cudaThreadExchangeStreamCaptureMode: it narrows which captures bar the calling thread. */
GG_API gg_capture_mode gg_capture_exchange_mode(gg_capture_mode mode);

/* Begins a capture whose races are looked for when it is replayed. An unseen one bars nobody from
 * anything, and is on a stream that only the caller knows. */
GG_CHECKED gg_capture_begin_for_driver(gg_stream *stream, gg_capture_mode mode, bool is_unseen);

/* Adds a node that calls `call` at each replay, without the lock. The context is `keeping`'s. */
GG_CHECKED gg_capture_call(gg_stream *stream, gg_status (*call)(gg_stream *stream, void *context),
                           const gg_work *keeping);

/* Gives the node that the stream has just captured a number, which is otherwise 0. */
GG_API void gg_capture_label(gg_stream *stream, int label);

typedef struct gg_node_facts {
  int label;
  void *context;
  const size_t *before; /* the earlier nodes that it depends on */
  size_t before_count;
} gg_node_facts;

GG_API gg_node_facts gg_graph_describe(const gg_graph *graph, size_t index);

/* The graph of a stream that is being captured, with the `before` that its next node would get. */
GG_API gg_graph *gg_capture_so_far(const gg_stream *stream, gg_node_facts *out_next);

/* Moves a node's work into a graph of its own. `graph` can no longer be launched. */
GG_CHECKED gg_graph_detach(gg_graph *graph, size_t index, gg_graph **out_graph);

/* A stream on which some of a graph's nodes run. Reports of races tell graphs apart by `graph`. */
GG_CHECKED gg_stream_create_branch(int device, const void *graph, gg_stream **out_stream);

/* Makes recordings of, and waits for, this event into nodes of a graph, not edges. */
GG_API void gg_event_make_external(gg_event *event);

/* torch.cuda.set_sync_debug_mode: 0 is quiet, 1 warns, 2 fails. */
GG_API int gg_sync_debug_mode(void);
GG_API void gg_set_sync_debug_mode(int mode);

/* Launches a copy between two places (devices, GG_PINNED or GG_PAGEABLE) on the current streams,
 * ordered as PyTorch orders it. `out_must_wait` is the stream that the caller then has to
 * synchronise, or NULL. */
GG_CHECKED gg_transfer(int to, int from, bool non_blocking, const gg_work *work,
                       gg_stream **out_must_wait);

/* ---- Generators as PyTorch keeps them ---- */

/* `stream` is the current one. While it is captured the seed cannot change, and each replay saves
 * and restores the offset. A saved offset then means something only to gg_generator_restore. */
GG_CHECKED gg_generator_save(gg_generator *generator, gg_stream *stream,
                             gg_generator_state *out_state);
GG_CHECKED gg_generator_restore(gg_generator *generator, gg_stream *stream,
                                gg_generator_state state);
GG_CHECKED gg_generator_reseed(gg_generator *generator, gg_stream *stream, uint64_t seed);

/* How many generators captured work has drawn from since the last call of this. */
GG_API int gg_generators_kept(void);

/* gg_generator_advance for a stream that is being captured. Each replay leaves the state in device
 * memory, which the graph owns. */
GG_CHECKED gg_generator_lend(gg_generator *generator, gg_stream *stream, uint64_t words,
                             gg_generator_state **out_slot);

/* ---- Work that outlasts its launch ---- */

/* Says that `work`, the stream's last launch, goes on until gg_deferred_end. Later work on its
 * memory, and a host that synchronises with it, first wait in the hook, without the core's lock. */
GG_CHECKED gg_defer(gg_stream *stream, const gg_work *work, uint64_t ticket);
GG_API void gg_deferred_end(uint64_t ticket);
GG_API void gg_set_deferred_hook(gg_status (*wait)(uint64_t ticket));

/* ---- Sharing with other processes ---- */

/* What to send them. It is good for as long as the sender lives and has not freed the thing. */
typedef struct gg_share {
  int64_t version, pid, file;
  uint64_t identity, offset, size, count_at;
} gg_share;

/* Shares a block of the caching allocator. Once freed it stays allocated until each receiver has
 * given it back, and gg_cache_collect_shared has seen that. */
GG_CHECKED gg_cache_share(const void *address, size_t size, gg_share *out_share);
GG_API void gg_cache_collect_shared(void);

/* Fails with GG_ERR_INVALID_HANDLE if the sender no longer has it. */
GG_CHECKED gg_receive(int device, const gg_share *share, void **out_address);
GG_API void gg_give_back(void *address);

GG_CHECKED gg_event_share(gg_event *event, gg_share *out_share);
GG_CHECKED gg_event_receive(gg_event *event, const gg_share *share); /* for a new event */

/* ---- Host memory ---- */

/* cudaHostRegister and cudaHostUnregister. */
GG_CHECKED gg_pin(void *address, size_t size);
GG_CHECKED gg_unpin(void *address);

typedef struct gg_stat {
  int64_t current, peak, allocated, freed;
} gg_stat;

typedef struct gg_duration_stat {
  int64_t total, max, min, count; /* microseconds */
} gg_duration_stat;

typedef struct gg_pinned_stats {
  gg_stat active_requests, active_bytes, allocations, allocated_bytes;
  gg_duration_stat host_alloc_time, host_free_time;
} gg_pinned_stats;

typedef enum gg_reset { GG_RESET_PEAK, GG_RESET_ACCUMULATED } gg_reset;

/* The cache of pinned blocks, whose sizes are powers of two. */
GG_CHECKED gg_pinned_alloc(size_t size, void **out_address);
GG_API void gg_pinned_free(void *address);
GG_CHECKED gg_pinned_empty(void);
GG_API gg_pinned_stats gg_pinned_get_stats(void);
GG_API void gg_pinned_reset_stats(gg_reset what);

/* Cached host memory for CPU kernels, which no device counter sees. gg_scratch_free returns false
 * for an address that is not from here. */
GG_CHECKED gg_scratch_alloc(size_t size, void **out_address);
GG_API bool gg_scratch_free(void *address);

/* ---- The caching allocator ---- */

typedef struct gg_pool_id {
  uint64_t graph, user; /* both 0 for the default pool */
} gg_pool_id;

/* The functions of a CUDAPluggableAllocator. Several threads may be in them at once. `stream` is a
 * handle. */
typedef struct gg_plugin {
  void *(*allocate)(size_t size, int device, void *stream);
  void (*deallocate)(void *address, size_t size, int device, void *stream);
} gg_plugin;

/* Applies a PYTORCH_ALLOC_CONF text, or with NULL the environment's. On failure nothing changes. */
GG_CHECKED gg_cache_configure(const char *settings);
GG_API const char *gg_cache_backend(void);
GG_API void gg_cache_set_enabled(bool enabled);
GG_API bool gg_cache_is_enabled(void);

/* Sends every request to `plugin`. Fails with GG_ERR_STATE after gg_cache_start. */
GG_CHECKED gg_cache_replace(gg_plugin plugin);

/* Marks the allocator as in use. `version` is the running PyTorch's, 2.10 being 210. */
GG_CHECKED gg_cache_start(int version);
GG_API bool gg_cache_is_started(void);

/* A block that belongs to `stream`. Fails with GG_ERR_DEVICE_MEMORY and PyTorch's message. */
GG_CHECKED gg_cache_alloc(gg_stream *stream, size_t size, void **out_address);
GG_CHECKED gg_cache_free(void *address);

/* Allocates a block again where it once was, which must be free. */
GG_CHECKED gg_cache_alloc_at(int device, void *address, size_t size, size_t requested);

/* Whether a request could not fail, going by the bytes left alone. Changes nothing. */
GG_API bool gg_cache_surely_fits(int device, size_t size);

/* Once freed, the block is not reused until `stream` is done. Ignores foreign addresses. */
GG_CHECKED gg_cache_record_stream(const void *address, gg_stream *stream);
/* The stream of a block in the default pool; NULL for any other address. */
GG_API gg_stream *gg_cache_stream_of(const void *address);
GG_CHECKED gg_cache_empty(void);
GG_CHECKED gg_cache_set_fraction(int device, double fraction);
GG_CHECKED gg_cache_get_fraction(int device, double *out_fraction);

/* Called, without the core's lock, before a request fails. */
typedef void gg_oom_observer(int device, uint64_t size, uint64_t limit, uint64_t free_bytes);
GG_API void gg_cache_set_oom_observer(gg_oom_observer *observer);

/* Named as in torch.cuda.memory_stats(). */
#define GG_POOLED_STATS(X) \
  X(allocation)            \
  X(segment)               \
  X(active)                \
  X(inactive_split)        \
  X(allocated_bytes) X(reserved_bytes) X(active_bytes) X(inactive_split_bytes) X(requested_bytes)
#define GG_PLAIN_STATS(X) X(oversize_allocations) X(oversize_segments)
#define GG_COUNTERS(X) \
  X(num_alloc_retries) X(num_ooms) X(num_sync_all_streams) X(num_device_alloc) X(num_device_free)

enum { GG_ALL_POOLS, GG_SMALL_POOL, GG_LARGE_POOL, GG_POOL_KINDS };

#define GG_POOLED_FIELD(name) gg_stat name[GG_POOL_KINDS];
#define GG_PLAIN_FIELD(name) gg_stat name;
#define GG_COUNTER_FIELD(name) int64_t name;
typedef struct gg_cache_stats {
  GG_POOLED_STATS(GG_POOLED_FIELD)
  GG_PLAIN_STATS(GG_PLAIN_FIELD)
  GG_COUNTERS(GG_COUNTER_FIELD)
  int64_t max_split_size;
} gg_cache_stats;

GG_CHECKED gg_cache_get_stats(int device, gg_cache_stats *out_stats);
GG_CHECKED gg_cache_reset_stats(int device, gg_reset what);

/* ---- Private pools ---- */

typedef struct gg_pool_options {
  gg_plugin plugin; /* where segments come from, if set */
  bool use_on_oom, no_split;
} gg_pool_options;

GG_API gg_pool_id gg_pool_new_id(bool for_user);

/* Takes a reference to the pool, creating it with `options` (which may be NULL) if need be. */
GG_CHECKED gg_pool_retain(int device, gg_pool_id id, const gg_pool_options *options);

/* Drops a reference. Without any, the pool's free segments go with the next emptying, or at once
 * if `empty` is set. */
GG_CHECKED gg_pool_release(int device, gg_pool_id id, bool empty);
GG_API int gg_pool_use_count(int device, gg_pool_id id);

typedef enum gg_filter_kind {
  GG_FILTER_ALL,
  GG_FILTER_THREAD, /* this thread's requests */
  GG_FILTER_STREAM, /* those on the current stream */
  GG_FILTER_CAPTURE /* those on any stream of the current stream's capture */
} gg_filter_kind;

/* Sends requests to the pool, and takes a reference that outlasts gg_pool_end_allocating. */
GG_CHECKED gg_pool_begin_allocating(int device, gg_pool_id id, gg_filter_kind kind);
GG_CHECKED gg_pool_end_allocating(int device, gg_pool_id id);

/* ---- Snapshots and history ---- */

#define GG_ACTIONS(X) \
  X(alloc)            \
  X(free_requested)   \
  X(free_completed)   \
  X(segment_alloc) X(segment_free) X(segment_map) X(segment_unmap) X(snapshot) X(oom)
#define GG_ACTION_ENUM(name) GG_ACTION_##name,
typedef enum gg_action { GG_ACTIONS(GG_ACTION_ENUM) GG_ACTION_COUNT } gg_action;

typedef struct gg_history_options {
  bool enabled, clear;
  bool stack_of_blocks, stack_of_allocs, stack_of_frees;
  size_t max_entries;       /* for each device; older ones are overwritten */
  unsigned skipped_actions; /* a bit for each gg_action */
} gg_history_options;

GG_API void gg_history_configure(const gg_history_options *options);
GG_API bool gg_history_is_enabled(void);

/* Text for this thread's later entries. It must last as long as they do. */
GG_API void gg_history_set_label(const char *label);
GG_API const char *gg_history_label(void);

typedef struct gg_segment_info {
  int device;
  uintptr_t address, stream;
  size_t size;
  bool is_small, is_expandable;
  gg_pool_id pool;
  const gg_site *stack;
} gg_segment_info;

typedef enum gg_block_state { GG_BLOCK_FREE, GG_BLOCK_ALLOCATED, GG_BLOCK_PENDING } gg_block_state;

typedef struct gg_block_info {
  size_t segment; /* an index into gg_snapshot.segments */
  uintptr_t address;
  size_t size, requested;
  gg_block_state state;
  const gg_site *stack;
} gg_block_info;

typedef struct gg_trace_entry {
  gg_action action;
  int device;
  uintptr_t address, stream; /* for an oom, `address` is the device's free bytes */
  size_t size;
  uint64_t time_us;
  gg_pool_id pool;
  const gg_site *stack;
  const char *label;
} gg_trace_entry;

typedef struct gg_cache_settings {
  size_t max_split_size, max_non_split_rounding, large_segment_size;
  double garbage_collection_threshold, memory_fraction;
  bool expandable_segments, async_backend;
  unsigned divisions[16]; /* for sizes from 1 MiB, 2 MiB, 4 MiB, ... */
  char text[512];
} gg_cache_settings;

typedef struct gg_snapshot {
  gg_segment_info *segments;
  gg_block_info *blocks;
  gg_trace_entry *trace;
  size_t segment_count, block_count, trace_count;
  gg_cache_settings settings;
} gg_snapshot;

GG_CHECKED gg_snapshot_take(bool with_trace, gg_snapshot *out_snapshot);
GG_API void gg_snapshot_free(gg_snapshot *snapshot);

/* ---- Plug-in libraries ---- */

/* Fails, and spoils the capture, if one forbids this thread calls such as cudaMalloc. */
GG_CHECKED gg_capture_permit_unsafe(const char *what);

GG_API gg_race_mode gg_races_mode(void);

/* Warns once for each line, unless races are off. Both texts must last as long as the process. */
GG_API void gg_warn_undefined(const char *name, const char *what);
GG_API bool gg_accesses_meet(const gg_access *first, const gg_access *second);

/* From now on, what a card leaves open varies, in a way that follows from the seed. */
GG_API void gg_shake_start(uint64_t seed);
GG_API bool gg_shakes(void);
GG_API uint64_t gg_shake_bits(void);
GG_API void gg_shake_memory(void *address, size_t size, uint8_t mask); /* of each byte's bits */

/* Both take handles from dlopen, and concern the names that `stand_in` itself defines. The first
 * makes them its own for whoever asks `library` from now on, and the second for `library`
 * and all that have been linked with it. */
GG_CHECKED gg_redirect_exports(void *library, void *stand_in);
GG_CHECKED gg_redirect_imports(void *library, void *stand_in);

/* The latter, for the library that holds an allocator's `function`. */
GG_CHECKED gg_redirect_cuda_calls(const void *function, void *runtime);

#ifdef __cplusplus
}
#endif
#endif
