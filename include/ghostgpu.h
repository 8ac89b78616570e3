/* ghostgpu: CUDA-like devices, served from host memory.
 *
 * Every function is thread-safe. Work runs at once, on the calling thread. Streams are logical
 * clocks, from which races are found.
 *
 * A function that returns a gg_status also sets gg_last_error() when it fails. Beside the failures
 * that its entry names, it may give:
 *   GG_ERR_INVALID_ARGUMENT  a pointer for a result is NULL, or a flag or mode is not known
 *   GG_ERR_HOST_MEMORY       the host is out of memory; the call may be repeated
 *   GG_ERR_FORKED            it needs a device, in the child of a process that had counted them
 * One that synchronises also gives a sticky error, a race that is waiting to be reported, or
 * GG_ERR_CAPTURE_UNSUPPORTED if a capture bars it. */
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
  GG_ERR_STATE,               /* the call is not allowed at this point */
  GG_ERR_UNSUPPORTED,         /* ghostgpu cannot do this, or not past a limit */
  GG_ERR_HOST_MEMORY,         /* the machine is out of memory */
  GG_ERR_DEVICE_MEMORY,       /* the card is out of memory */
  GG_ERR_RACE,                /* only in GG_RACES_ERROR mode */
  GG_ERR_WORK,                /* for a launched function to return when it fails */
  GG_ERR_NO_DEVICE,           /* none is visible */
  GG_ERR_INVALID_DEVICE,      /* none has that index */
  GG_ERR_INVALID_HANDLE,      /* see Handles */
  GG_ERR_NOT_READY,           /* an event is not complete */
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
  GG_ERR_PEER,                /* work that needs another process has failed */
  GG_ERR_GRID                 /* a kernel needs more blocks than a grid can have */
} gg_status;

/* The message of this thread's last failure, empty before the first. Valid until its next one. */
GG_API const char *gg_last_error(void);

/* ---- Handles ----
 * Streams, events, graphs and generators. One that is NULL, destroyed, or not of its kind fails
 * with GG_ERR_INVALID_HANDLE. A function without a status then sets gg_last_error(), prints that on
 * standard error, and does nothing. */

enum {
  /* Live ones of each kind. Creating one more fails with GG_ERR_UNSUPPORTED. */
  GG_MAX_HANDLES = 1 << 20,
  /* A destroyed one is refused until this many more of its kind have been destroyed. After that a
   * new object may have the same address. */
  GG_STALE_HANDLES = 1024
};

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

/* Both at once. */
GG_CHECKED gg_device_exchange(int device, int *out_previous);

/* The device's card, with memory_bytes as configured. Valid for the life of the process. */
GG_CHECKED gg_device_card(int device, const gg_card **out_card);

/* Blocks until all of the device's streams are idle. */
GG_CHECKED gg_device_synchronize(int device);

/* ---- Memory ---- */

/* Device memory is host address space: it costs the host only the pages that are touched. It is
 * aligned to 512 bytes, and a forked child must not touch it. A size of 0 gives NULL.
 * Fails with GG_ERR_DEVICE_MEMORY when the card is full. */
GG_CHECKED gg_malloc(int device, size_t size, void **out_address);

/* Pinned host memory, which copies use without blocking. It is aligned to a page, and a forked
 * child inherits it. A size of 0 gives NULL. */
GG_CHECKED gg_malloc_pinned(size_t size, void **out_address);

/* Frees either kind, after synchronising as CUDA does. NULL is allowed. Any other address that is
 * not the start of a live allocation from those two fails with GG_ERR_INVALID_ARGUMENT. */
GG_CHECKED gg_free(void *address);

/* Free bytes are what is left after the contexts and allocations of every process of this run. */
GG_CHECKED gg_memory_info(int device, uint64_t *out_free, uint64_t *out_total);

enum { GG_PAGEABLE = -2, GG_PINNED = -1 };

/* The device that holds `address`, or GG_PINNED, or GG_PAGEABLE. */
GG_API int gg_memory_place(const void *address);

/* ---- Streams ---- */

typedef struct gg_stream gg_stream;
typedef struct gg_event gg_event;

/* A blocking stream takes turns with its device's default stream, as CUDA's legacy streams do. */
enum { GG_STREAM_BLOCKING = 1 };

/* The device's default stream, which lives as long as the process. */
GG_CHECKED gg_stream_default(int device, gg_stream **out_stream);

/* The caller owns the stream. `flags` is 0 or GG_STREAM_BLOCKING. A process's first stream or
 * allocation on a device takes its context, or fails with GG_ERR_DEVICE_MEMORY. */
GG_CHECKED gg_stream_create(int device, unsigned flags, gg_stream **out_stream);

/* Does not block: the stream's work is still waited for with its device or its events. Fails,
 * leaving the stream alive, with GG_ERR_STATE for a default stream and for one that is being
 * captured. */
GG_CHECKED gg_stream_destroy(gg_stream *stream);

/* Blocks until the stream is idle. The host may then touch what the stream has used. */
GG_CHECKED gg_stream_synchronize(gg_stream *stream);

/* Does not block. An answer of true counts as a synchronisation. */
GG_CHECKED gg_stream_query(gg_stream *stream, bool *out_idle);

/* Keeps the stream busy for that long, without blocking the caller. */
GG_CHECKED gg_stream_delay(gg_stream *stream, uint64_t nanoseconds);

/* Orders work submitted to `stream` from now on after the work last recorded in `event`. Does
 * nothing if it was never recorded. If it was recorded in a capture, `stream` joins that capture.
 * Does not block. `event` may be recorded again or destroyed on return. These spoil the capture:
 *   GG_ERR_CAPTURE_ISOLATION  `stream` is being captured, and `event` is from outside any capture
 *   GG_ERR_CAPTURE_MERGE      the two are in different captures
 *   GG_ERR_CAPTURE_IMPLICIT   `stream` is a default stream, and `event` is in a capture */
GG_CHECKED gg_stream_wait_event(gg_stream *stream, gg_event *event);

/* ---- Events ---- */

/* The caller owns the event, which may be recorded on any device. */
GG_CHECKED gg_event_create(gg_event **out_event);

/* Does not block, and leaves earlier waits in force. NULL is allowed. */
GG_API void gg_event_destroy(gg_event *event);

/* Makes `event` stand for the work submitted to `stream` so far, in place of what it stood for.
 * Does not block. */
GG_CHECKED gg_event_record(gg_event *event, gg_stream *stream);

/* As for streams. An event that was never recorded is complete. Here and below, one that was last
 * recorded in a capture fails with GG_ERR_CAPTURED_EVENT. */
GG_CHECKED gg_event_synchronize(gg_event *event);
GG_CHECKED gg_event_query(gg_event *event, bool *out_complete);

/* Host time between two recordings, delays included, or the card's if GHOSTGPU_CLOCK is "card".
 * Fails with GG_ERR_INVALID_HANDLE if either was never recorded, and GG_ERR_NOT_READY if either is
 * not complete. */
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

/* It is only borrowed for the launch. The library trusts `accesses` to list what `run` uses. */
typedef struct gg_work {
  const char *name;                /* for reports; must last as long as the process */
  gg_status (*run)(void *context); /* called without any lock, so it may call the library */
  void *context;
  const gg_access *accesses;
  size_t access_count;
  /* A capture must keep the context. It calls `keep`, if set, for one that lasts (NULL for
   * failure); else it copies `context_size` bytes; else it keeps the pointer. The graph gives the
   * kept context to `release`, if set, when it is destroyed. `keep` alone runs under the library's
   * lock, so it must not wait for another thread. */
  size_t context_size;
  void *(*keep)(void *context);
  void (*release)(void *kept);
} gg_work;

/* For a launched function: makes `message` the last error, and returns GG_ERR_WORK. */
GG_API gg_status gg_work_failed(const char *message);

/* The one path for all work: fails on a sticky error; records the work if `stream` is being
 * captured; otherwise checks it for races, runs it and returns its status. Fails before
 * running it with:
 *   GG_ERR_INVALID_ARGUMENT     it lacks a name or a function; or an access has a negative or
 *                               missing rank, size or stride, or runs past the last address
 *   GG_ERR_HOST_MEMORY          the host cannot hold what it writes (only Linux tells)
 *   GG_ERR_RACE                 it races with earlier work
 *   GG_ERR_CAPTURE_INVALIDATED  the capture has been spoilt
 *   GG_ERR_CAPTURE_IMPLICIT     `stream` is a default stream, and a blocking one is in a capture */
GG_CHECKED gg_launch(gg_stream *stream, const gg_work *work);

/* Launches a copy between any two kinds of memory, which may overlap. A copy to pageable memory
 * synchronises the stream. Fails with GG_ERR_INVALID_ARGUMENT if an address is NULL and the size is
 * not 0, or if a range runs past the end of its allocation. */
GG_CHECKED gg_copy(gg_stream *stream, void *to, const void *from, size_t size);

/* ---- Graphs ---- */

typedef struct gg_graph gg_graph;

/* Each launch, and each delay, is a node. Capturing one more fails with GG_ERR_UNSUPPORTED. */
enum { GG_MAX_GRAPH_NODES = 1 << 20 };

/* Who is barred from synchronising and querying while a capture lasts. */
typedef enum gg_capture_mode {
  GG_CAPTURE_GLOBAL,       /* every thread */
  GG_CAPTURE_THREAD_LOCAL, /* the thread that began it */
  GG_CAPTURE_RELAXED       /* nobody, except on the captured streams themselves */
} gg_capture_mode;

/* From now on work on `stream` is recorded and not run. A forbidden call fails and spoils the
 * capture. Fails with GG_ERR_CAPTURE_UNSUPPORTED for a default stream, and with GG_ERR_STATE
 * for one that is being captured. */
GG_CHECKED gg_capture_begin(gg_stream *stream, gg_capture_mode mode);

/* Ends the capture that began on `stream`, also when it fails with GG_ERR_CAPTURE_INVALIDATED or
 * GG_ERR_CAPTURE_UNJOINED. The caller owns the graph, which is NULL on failure. Fails with
 * GG_ERR_STATE if none began there. */
GG_CHECKED gg_capture_end(gg_stream *stream, gg_graph **out_graph);

/* Whether the stream began or joined a capture that has not ended. False for a bad handle. */
GG_API bool gg_stream_is_capturing(const gg_stream *stream);

/* Launches the recorded work on `stream`, in order and with the same addresses, and stops at the
 * first node that fails. Fails before any with:
 *   GG_ERR_ILLEGAL_ADDRESS      some of that memory has been freed
 *   GG_ERR_CAPTURE_UNSUPPORTED  `stream` is being captured */
GG_CHECKED gg_graph_launch(gg_graph *graph, gg_stream *stream);

/* Does not block: launches on other threads finish, and the last frees it. NULL is allowed. */
GG_API void gg_graph_destroy(gg_graph *graph);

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

/* It starts at offset 0, and the caller holds the one reference. The last release destroys it,
 * though graphs go on drawing from it; NULL is allowed there. */
GG_CHECKED gg_generator_create(uint64_t seed, gg_generator **out_generator);
GG_API void gg_generator_retain(gg_generator *generator);
GG_API void gg_generator_release(gg_generator *generator);

/* For later work. Fails with GG_ERR_INVALID_ARGUMENT unless the offset is a multiple of 4. */
GG_CHECKED gg_generator_set(gg_generator *generator, gg_generator_state state);

/* Returns the state, and then adds `words`, rounded up to a multiple of 4, to the offset. A bad
 * handle gives zeros. */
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

/* A borrowed description of a strided array. `data` is aligned for the dtype, and may be NULL if
 * there are no items. With rank 0 there is one, and `sizes` and `strides` may be NULL. */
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
