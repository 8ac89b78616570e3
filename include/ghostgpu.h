/* ghostgpu: CUDA-like devices, served from host memory.
 *
 * Every function is thread-safe. One that returns a gg_status also sets gg_last_error() when it
 * fails, and rejects a NULL result pointer with GG_ERR_INVALID_ARGUMENT. Work runs at once, on the
 * calling thread. Streams are logical clocks, from which races are found. */
#ifndef GHOSTGPU_H
#define GHOSTGPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GG_API __attribute__((visibility("default")))
#define GG_NODISCARD __attribute__((warn_unused_result))
#define GG_CHECKED GG_API GG_NODISCARD gg_status

/* ---- Errors ---- */

typedef enum gg_status {
  GG_OK,
  GG_ERR_INVALID_ARGUMENT,
  GG_ERR_STATE,         /* the call is not allowed at this point */
  GG_ERR_UNSUPPORTED,   /* ghostgpu cannot do this; the message gives the way round */
  GG_ERR_HOST_MEMORY,   /* the machine is out of memory */
  GG_ERR_DEVICE_MEMORY, /* the card is out of memory */
  GG_ERR_RACE,          /* only in GG_RACES_ERROR mode */
  GG_ERR_WORK,          /* for a launched function to return when it fails */
  GG_ERR_NO_DEVICE,
  GG_ERR_INVALID_DEVICE,
  GG_ERR_INVALID_HANDLE,
  GG_ERR_NOT_READY,
  GG_ERR_FORKED,              /* the parent process had already used a device */
  GG_ERR_ILLEGAL_ADDRESS,     /* sticky: all later work fails too */
  GG_ERR_DEVICE_ASSERT,       /* sticky; for a launched function to return */
  GG_ERR_CAPTURE_UNSUPPORTED, /* the call is forbidden during a capture */
  GG_ERR_CAPTURE_INVALIDATED, /* an earlier error has spoilt the capture */
  GG_ERR_CAPTURE_MERGE,       /* a wait would join two captures */
  GG_ERR_CAPTURE_UNJOINED,    /* a forked stream was not waited for */
  GG_ERR_CAPTURE_ISOLATION,   /* a wait for work outside the capture */
  GG_ERR_CAPTURE_IMPLICIT,    /* the default stream would depend on a capture */
  GG_ERR_CAPTURED_EVENT,      /* the event was last recorded in a capture */
  GG_ERR_PEER                 /* work that needs another process has failed */
} gg_status;

/* The message of this thread's last failure. Valid until its next one. */
GG_API const char *gg_last_error(void);

/* ---- Cards ---- */

/* Bits of gg_card.estimated: fields that no recording from a real card confirms. */
enum {
  GG_ESTIMATED_MEMORY = 1, /* known to the MiB only */
  GG_ESTIMATED_CONTEXT = 2,
  GG_ESTIMATED_L2 = 4,
  GG_ESTIMATED_CLOCKS = 8 /* both clocks and the bus width */
};

/* The library owns every gg_card and may add fields at the end. */
typedef struct gg_card {
  const char *id;   /* "a100" */
  const char *name; /* as the driver reports it */
  int major, minor; /* compute capability */
  int multiprocessors, threads_per_multiprocessor;
  uint64_t memory_bytes;
  uint64_t context_bytes; /* taken by each process that uses the card */
  uint64_t l2_bytes;
  int shared_bytes_per_multiprocessor, shared_bytes_per_block; /* the latter on opting in */
  int clock_khz, memory_clock_khz, memory_bus_bits;
  unsigned estimated;
} gg_card;

/* The known cards, from index 0; NULL past the last. */
GG_API const gg_card *gg_card_at(int index);

/* ---- Devices ---- */

enum { GG_MAX_DEVICES = 64 };

/* Chooses the machine's cards ("2xa100", "a100,t4") and the memory that can be allocated on each
 * ("24GiB"). NULL means one a100, and the card's own memory. Without this call the two come from
 * GHOSTGPU_GPUS and GHOSTGPU_MEMORY. Fails, changing nothing, with:
 *   GG_ERR_INVALID_ARGUMENT  a text is not understood
 *   GG_ERR_STATE             the devices have been counted, and were different */
GG_CHECKED gg_configure(const char *gpus, const char *memory);

/* The number of devices that CUDA_VISIBLE_DEVICES leaves, read once. Never fails: with nothing
 * usable it is 0, and one warning on standard error says why. */
GG_API int gg_device_count(void);

/* The calling thread's current device, at first 0. An index that is not a device fails with
 * GG_ERR_INVALID_DEVICE or GG_ERR_NO_DEVICE, here and wherever a device is named. */
GG_CHECKED gg_device_get(int *out_device);
GG_CHECKED gg_device_set(int device);
GG_CHECKED gg_device_exchange(int device, int *out_previous);

/* The device's card, with memory_bytes as configured. Valid for the life of the process. */
GG_CHECKED gg_device_card(int device, const gg_card **out_card);

/* Blocks until all of the device's streams are idle. */
GG_CHECKED gg_device_synchronize(int device);

/* ---- Memory ---- */

/* Device memory is host address space: it costs the host only the pages that are touched. It is
 * aligned to 512 bytes, and a forked child does not inherit it. A size of 0 gives NULL.
 * Fails with GG_ERR_DEVICE_MEMORY when the card is full. */
GG_CHECKED gg_malloc(int device, size_t size, void **out_address);

/* Pinned host memory, which copies use without blocking. */
GG_CHECKED gg_malloc_pinned(size_t size, void **out_address);

/* Frees either kind, after synchronising as CUDA does. NULL is allowed. Any other address that is
 * not the start of a live allocation fails with GG_ERR_INVALID_ARGUMENT. */
GG_CHECKED gg_free(void *address);

/* Free bytes are what is left after the contexts and allocations of every process of this run. */
GG_CHECKED gg_memory_info(int device, uint64_t *out_free, uint64_t *out_total);

enum { GG_PAGEABLE = -2, GG_PINNED = -1 };

/* The device that holds `address`, or GG_PINNED, or GG_PAGEABLE. */
GG_API int gg_memory_place(const void *address);

/* ---- Streams ----
 * A handle that is NULL or destroyed fails with GG_ERR_INVALID_HANDLE. */

typedef struct gg_stream gg_stream;
typedef struct gg_event gg_event;

/* A blocking stream takes turns with its device's default stream, as CUDA's legacy streams do. */
enum { GG_STREAM_BLOCKING = 1 };

/* The device's default stream, which lives as long as the process. */
GG_CHECKED gg_stream_default(int device, gg_stream **out_stream);
GG_CHECKED gg_stream_create(int device, unsigned flags, gg_stream **out_stream);

/* Fails with GG_ERR_STATE for a default stream and for one that is being captured. */
GG_CHECKED gg_stream_destroy(gg_stream *stream);

/* Blocks until the stream is idle. The host may then touch what the stream has used. */
GG_CHECKED gg_stream_synchronize(gg_stream *stream);

/* Does not block. An answer of true counts as a synchronisation. */
GG_CHECKED gg_stream_query(gg_stream *stream, bool *out_idle);

/* Keeps the stream busy for that long, without blocking the caller. */
GG_CHECKED gg_stream_delay(gg_stream *stream, uint64_t nanoseconds);

/* Orders work submitted to `stream` from now on after the work last recorded in `event`. Does
 * nothing if it was never recorded. If it was recorded in a capture, `stream` joins that capture.
 * `event` may be recorded again or destroyed on return. */
GG_CHECKED gg_stream_wait_event(gg_stream *stream, gg_event *event);

/* ---- Events ---- */

GG_CHECKED gg_event_create(gg_event **out_event);
GG_API void gg_event_destroy(gg_event *event); /* NULL is allowed */
GG_CHECKED gg_event_record(gg_event *event, gg_stream *stream);

/* As for streams. An event that was never recorded is complete. */
GG_CHECKED gg_event_synchronize(gg_event *event);
GG_CHECKED gg_event_query(gg_event *event, bool *out_complete);

/* Host time between two recordings, delays included. Fails with GG_ERR_INVALID_HANDLE if either
 * was never recorded, and GG_ERR_NOT_READY if either is not complete. */
GG_CHECKED gg_event_elapsed(gg_event *start, gg_event *end, double *out_milliseconds);

/* ---- Work ---- */

enum {
  GG_READ = 1,
  GG_WRITE = 2,
  GG_INDEXED = 4, /* only some of the items, chosen by data */
  GG_ON_HOST = 8  /* pinned memory, which the host must leave alone until it has synchronised */
};

/* Memory that a piece of work uses: a strided array or, with rank 0, `item_size` plain bytes. */
typedef struct gg_access {
  const void *address;
  size_t item_size;
  unsigned mode;
  int rank;
  const int64_t *sizes, *strides; /* strides count items, and are not negative */
} gg_access;

typedef struct gg_work {
  const char *name; /* for reports; must last as long as the process */
  gg_status (*run)(void *context);
  void *context;
  const gg_access *accesses;
  size_t access_count;
  /* A capture must keep the context. It calls `keep`, if set, for one that lasts (NULL for
   * failure); else it copies `context_size` bytes; else it keeps the pointer. The graph gives the
   * kept context to `release`, if set, when it is destroyed. */
  size_t context_size;
  void *(*keep)(void *context);
  void (*release)(void *kept);
} gg_work;

/* For a launched function: makes `message` the last error, and returns GG_ERR_WORK. */
GG_API gg_status gg_work_failed(const char *message);

/* The one path for all work: fails on a sticky error; records the work if `stream` is being
 * captured; otherwise checks it for races, runs it and returns its status. Fails with
 * GG_ERR_HOST_MEMORY, before running it, if the host cannot hold what it writes. */
GG_CHECKED gg_launch(gg_stream *stream, const gg_work *work);

/* Copies between any two kinds of memory. A copy to pageable memory synchronises the stream.
 * Fails with GG_ERR_INVALID_ARGUMENT if a range runs past the end of its allocation. */
GG_CHECKED gg_copy(gg_stream *stream, void *to, const void *from, size_t size);

/* ---- Graphs ---- */

typedef struct gg_graph gg_graph;

/* Who is barred from synchronising and querying while a capture lasts. */
typedef enum gg_capture_mode {
  GG_CAPTURE_GLOBAL,       /* every thread */
  GG_CAPTURE_THREAD_LOCAL, /* the thread that began it */
  GG_CAPTURE_RELAXED       /* nobody, except on the captured streams themselves */
} gg_capture_mode;

/* From now on work on `stream` is recorded and not run. A forbidden call fails and spoils the
 * capture. Fails with GG_ERR_CAPTURE_UNSUPPORTED for a default stream. */
GG_CHECKED gg_capture_begin(gg_stream *stream, gg_capture_mode mode);

/* Ends the capture that began on `stream`, also when it fails with GG_ERR_CAPTURE_INVALIDATED or
 * GG_ERR_CAPTURE_UNJOINED. The caller owns the graph. */
GG_CHECKED gg_capture_end(gg_stream *stream, gg_graph **out_graph);
GG_API bool gg_stream_is_capturing(const gg_stream *stream);

/* Launches the recorded work on `stream`, with the same addresses. Fails with
 * GG_ERR_ILLEGAL_ADDRESS if some of that memory has been freed. */
GG_CHECKED gg_graph_launch(gg_graph *graph, gg_stream *stream);
GG_API void gg_graph_destroy(gg_graph *graph); /* NULL is allowed */

/* ---- Races ---- */

typedef enum gg_race_mode {
  GG_RACES_OFF,
  GG_RACES_WARN, /* print each distinct race once, on standard error */
  GG_RACES_ERROR /* fail the launch that races, or for a host access the next synchronisation */
} gg_race_mode;

/* Overrides GHOSTGPU_RACES ("off", "warn" or "error"), whose default is "warn". Unless races are
 * off, pinned pages in flight are protected, and the library handles SIGSEGV and SIGBUS for them.
 */
GG_CHECKED gg_races_set_mode(gg_race_mode mode);

/* Fails with GG_ERR_RACE if a race is waiting to be reported. Call it before the process ends. */
GG_CHECKED gg_races_check(void);

/* ---- Generators ---- */

/* A Philox key, and an offset in 32-bit words for each GPU thread. Work takes its numbers when it
 * runs, so each replay of a graph draws fresh ones. */
typedef struct gg_generator gg_generator;

typedef struct gg_generator_state {
  uint64_t seed, offset;
} gg_generator_state;

/* The caller holds the one reference. The last release frees it; NULL is allowed there. */
GG_CHECKED gg_generator_create(uint64_t seed, gg_generator **out_generator);
GG_API void gg_generator_retain(gg_generator *generator);
GG_API void gg_generator_release(gg_generator *generator);

/* Fails with GG_ERR_INVALID_ARGUMENT unless the offset is a multiple of 4. */
GG_CHECKED gg_generator_set(gg_generator *generator, gg_generator_state state);

/* Returns the state, and then adds `words`, rounded up to a multiple of 4, to the offset. */
GG_API gg_generator_state gg_generator_advance(gg_generator *generator, uint64_t words);

/* ---- Tensors ---- */

typedef enum gg_dtype {
  GG_BOOL,
  GG_U8,
  GG_I8,
  GG_I16,
  GG_I32,
  GG_I64,
  GG_F16,
  GG_BF16,
  GG_F32,
  GG_F64,
  GG_OTHER_DTYPE /* any type that the library does not compute with */
} gg_dtype;

/* A borrowed description of a strided array. */
typedef struct gg_tensor {
  void *data;
  gg_dtype dtype;
  int rank;
  const int64_t *sizes, *strides; /* strides count items, and are not negative */
} gg_tensor;

#ifdef __cplusplus
}
#endif
#endif
