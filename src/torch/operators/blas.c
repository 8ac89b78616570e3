/* cuBLAS workspaces. PyTorch gives each thread a handle, which passes to another thread when that
 * one ends, and keeps a workspace for each handle and stream. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"
#include "random/version.h"
#include "torch/operators/operators.h"

enum { SHARED_FROM = 212, LARGE_ON_BLACKWELL_FROM = 212, TRANSIENT_FROM = 215 };

typedef struct workspace {
  uintptr_t handle;
  gg_stream *stream;
  gg_blas library;
  size_t size;
  void *address;
} workspace;

typedef struct blas_handle {
  bool is_taken;
  uint64_t devices; /* a bit for each on which it has been made */
} blas_handle;

static GG_VECTOR(workspace) workspaces;
static GG_VECTOR(blas_handle) handles;
static pthread_key_t handle_key;
static uintptr_t backwards_handle; /* that of the first device's backward thread */
static _Thread_local bool uses_backwards;
static int64_t chosen_size[2] = {-1, -1};

static void return_handle(void *handle) {
  GG_LOCKED;
  handles.items[(uintptr_t)handle - 1].is_taken = false;
}

static void create_key(void) { pthread_key_create(&handle_key, return_handle); }

static uintptr_t threads_handle(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_key);
  return (uintptr_t)pthread_getspecific(handle_key);
}

/* From 1; 0 without memory. */
static uintptr_t own_handle(void) {
  uintptr_t handle = uses_backwards ? backwards_handle : threads_handle();
  if (handle) return handle;
  while (handle < handles.count && handles.items[handle].is_taken) handle++;
  if (handle == handles.count && !GG_PUSH(handles, (blas_handle){0})) return 0;
  handles.items[handle++].is_taken = true;
  if (uses_backwards)
    backwards_handle = handle;
  else
    pthread_setspecific(handle_key, (void *)handle);
  return handle;
}

void gg_blas_lend_handle(void) {
  GG_LOCKED;
  backwards_handle = threads_handle();
  uses_backwards = true;
}

void gg_blas_borrow_handle(bool borrows) { uses_backwards = borrows; }

typedef struct environment {
  int64_t cublas_size, cublaslt_size; /* negative if not given */
  int shared, cached;                 /* likewise */
} environment;

static int read_flag(const char *name) {
  const char *text = getenv(name);
  return !text ? -1 : !strcmp(text, "1") ? 1 : !strcmp(text, "0") ? 0 : -1;
}

/* Read once, as PyTorch does. */
static const environment *settings(void) {
  static environment read;
  static bool done;
  if (done) return &read;
  read = (environment){gg_parse_workspaces(getenv("CUBLAS_WORKSPACE_CONFIG")),
                       gg_parse_workspace_kib(getenv("CUBLASLT_WORKSPACE_SIZE")),
                       read_flag("TORCH_CUBLASLT_UNIFIED_WORKSPACE"),
                       read_flag("TORCH_CUBLAS_WORKSPACE_CACHE")};
  done = true;
  return &read;
}

static size_t size_for(gg_blas library, const gg_card *card, int version) {
  int64_t given = library == GG_CUBLAS ? settings()->cublas_size : settings()->cublaslt_size;
  if (chosen_size[library] >= 0) return (size_t)chosen_size[library];
  if (given >= 0) return (size_t)given;
  if (library == GG_CUBLASLT) return GG_MIB;
  bool large = card->major == 9 || (card->major > 9 && version >= LARGE_ON_BLACKWELL_FROM);
  return large ? 32 * GG_MIB : 8 * GG_MIB + 128 * GG_KIB;
}

gg_status gg_blas_workspace_size(gg_blas library, int device, size_t *out_size) {
  GG_LOCKED;
  const gg_card *card;
  GG_TRY(gg_device_card(device, &card));
  *out_size = size_for(library, card, TRANSIENT_FROM);
  return GG_OK;
}

void gg_blas_set_workspace_size(gg_blas library, int64_t size) {
  GG_LOCKED;
  chosen_size[library] = size;
}

static gg_status keep_workspace(gg_stream *stream, gg_blas library, size_t size) {
  workspace wanted = {own_handle(), stream, library}, *found = NULL;
  for (size_t i = 0; i < workspaces.count && !found; i++) {
    workspace *w = &workspaces.items[i];
    if (w->handle == wanted.handle && w->stream == stream && w->library == library) found = w;
  }
  if (found && found->size >= size) return GG_OK;
  wanted.size = size;
  size_t index = found ? (size_t)(found - workspaces.items) : SIZE_MAX;
  GG_TRY(gg_cache_alloc(stream, size, &wanted.address));
  if (index == SIZE_MAX && GG_PUSH(workspaces, wanted)) return GG_OK;
  if (index == SIZE_MAX)
    return gg_cache_free(wanted.address) == GG_OK ? gg_fail_host("a workspace") : GG_ERR_STATE;
  void *outgrown = workspaces.items[index].address;
  workspaces.items[index] = wanted;
  return gg_cache_free(outgrown);
}

/* Making a handle allocates, which a capture may forbid. */
static gg_status start_handle(gg_stream *stream) {
  uintptr_t handle = own_handle();
  uint64_t device = (uint64_t)1 << gg_stream_device(stream);
  if (!handle) return gg_fail_host("a cuBLAS handle");
  if (handles.items[handle - 1].devices & device) return GG_OK;
  if (gg_stream_is_capturing(stream) &&
      gg_capture_permit_unsafe("cuBLAS was started during a capture") != GG_OK)
    return gg_fail(GG_ERR_STATE,
                   "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`\n"
                   "ghostgpu: a thread's first product on a device must come before the capture");
  handles.items[handle - 1].devices |= device;
  return GG_OK;
}

static bool keeps_workspaces(int version) {
  return version < TRANSIENT_FROM || settings()->cached == 1;
}

gg_status gg_blas_claim_workspace(gg_stream *stream) {
  GG_LOCKED;
  const gg_card *card = gg_card_of(gg_stream_device(stream));
  GG_TRY(start_handle(stream));
  if (!keeps_workspaces(gg_torch_version())) return GG_OK;
  return keep_workspace(stream, GG_CUBLAS, size_for(GG_CUBLAS, card, gg_torch_version()));
}

void gg_use_blas(gg_kernel_memory *kernel, gg_blas library) {
  GG_LOCKED;
  int version = kernel->version;
  bool shared = settings()->shared < 0 ? version >= SHARED_FROM : settings()->shared;
  size_t size = size_for(library, kernel->card, version);
  if (kernel->status == GG_OK) kernel->status = start_handle(kernel->call->stream);
  if (!keeps_workspaces(version)) {
    gg_drop(kernel, gg_temporary(kernel, size));
    return;
  }
  gg_stream *stream = kernel->call->stream;
  if (kernel->status == GG_OK)
    kernel->status = keep_workspace(stream, GG_CUBLAS, size_for(GG_CUBLAS, kernel->card, version));
  if (kernel->status == GG_OK && library == GG_CUBLASLT && !shared)
    kernel->status = keep_workspace(stream, library, size);
}

gg_status gg_blas_clear_workspaces(gg_stream *stream) {
  GG_LOCKED;
  for (size_t i = workspaces.count; i--;) {
    if (stream && workspaces.items[i].stream != stream) continue;
    GG_TRY(gg_cache_free(workspaces.items[i].address));
    workspaces.items[i] = workspaces.items[--workspaces.count];
  }
  return GG_OK;
}
