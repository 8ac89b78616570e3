/* A CUDA driver and runtime on which no kernel does anything.
 *
 * Preloaded under a CUDA build of PyTorch, it lets all of PyTorch's own host code run without a
 * GPU. Entry points that are not defined here succeed and do nothing (launcher.py makes them).
 * The card is an A100 with NULL_GPU_BYTES of memory; there are two. NULL_GPU_CAPABILITY (such as
 * 90) changes its compute capability and nothing else. */

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
  DEVICES = 2,
  HOST = -1,
  RESERVED = -2,
  MAX_REGIONS = 1 << 16,
  MAX_COPY = 1 << 20,
  ALIGN = 2 << 20
};

static struct {
  char *base;
  size_t size;
  int device;
} regions[MAX_REGIONS];
static size_t region_count, used[DEVICES];
static char *next_address;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int current;
static _Thread_local cudaError_t last_error;
static _Atomic uintptr_t handles = 0x1000;
static _Atomic(cudaStream_t) capturing;
static _Atomic unsigned long long capture_id;

static cudaError_t fail(cudaError_t error) { return last_error = error; }
static int new_handle(void *out) {
  *(uintptr_t *)out = handles += 16;
  return 0;
}
static size_t capacity(void) {
  const char *bytes = getenv("NULL_GPU_BYTES");
  return bytes ? strtoull(bytes, NULL, 10) : 80ull << 30;
}

static int capability(void) {
  const char *digits = getenv("NULL_GPU_CAPABILITY");
  return digits ? (int)strtol(digits, NULL, 10) : 80;
}

/* Addresses only rise, so the allocator's ties between equal blocks break the same way each run. */
static cudaError_t map(void **out, size_t size, int device) {
  cudaError_t error = cudaSuccess;
  pthread_mutex_lock(&lock);
  if (!next_address) {
    next_address =
        mmap(NULL, 64ull << 40, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (next_address == MAP_FAILED) abort();
    next_address += -(uintptr_t)next_address % ALIGN;
  }
  if (region_count == MAX_REGIONS) abort();
  if (device >= 0 && size > capacity() - used[device]) {
    error = fail(cudaErrorMemoryAllocation);
  } else {
    size_t span = size + -size % ALIGN;
    if (mprotect(next_address, span, PROT_READ | PROT_WRITE)) abort();
    regions[region_count].base = *out = next_address;
    regions[region_count].size = size;
    regions[region_count++].device = device;
    next_address += span;
    if (device >= 0) used[device] += size;
  }
  pthread_mutex_unlock(&lock);
  return error;
}

cudaError_t cudaFree(void *pointer) {
  pthread_mutex_lock(&lock);
  for (size_t i = 0; i < region_count; i++) {
    if (regions[i].base != pointer) continue;
    madvise(pointer, regions[i].size, MADV_DONTNEED);
    if (regions[i].device >= 0) used[regions[i].device] -= regions[i].size;
    regions[i] = regions[--region_count];
    break;
  }
  pthread_mutex_unlock(&lock);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *out, const void *pointer) {
  memset(out, 0, sizeof *out);
  pthread_mutex_lock(&lock);
  for (size_t i = 0; i < region_count; i++) {
    if ((uintptr_t)pointer - (uintptr_t)regions[i].base >= regions[i].size) continue;
    out->type = regions[i].device == HOST ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    out->device = regions[i].device < 0 ? 0 : regions[i].device;
  }
  pthread_mutex_unlock(&lock);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **out, size_t size) { return map(out, size, current); }
cudaError_t cudaHostAlloc(void **out, size_t size, unsigned flags) { return map(out, size, HOST); }
cudaError_t cudaFreeHost(void *pointer) { return cudaFree(pointer); }
cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
  *total = capacity();
  *available = *total - used[current];
  return cudaSuccess;
}

/* Small copies are real, so scalars and index tensors survive a round trip. */
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (size <= MAX_COPY) memmove(to, from, size);
  return cudaSuccess;
}

cudaError_t cudaGetLastError(void) {
  cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}
cudaError_t cudaGetDeviceCount(int *count) {
  *count = DEVICES;
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int *device) {
  *device = current;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= DEVICES) return fail(cudaErrorInvalidDevice);
  current = device;
  return cudaSuccess;
}
cudaError_t cudaDriverGetVersion(int *version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) {
  *can = device != peer;
  return cudaSuccess;
}
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *out, int device) {
  *out = (struct cudaDeviceProp){.name = "NVIDIA A100-SXM4-80GB",
                                 .major = capability() / 10,
                                 .minor = capability() % 10,
                                 .totalGlobalMem = capacity(),
                                 .multiProcessorCount = 108,
                                 .maxThreadsPerMultiProcessor = 2048,
                                 .maxBlocksPerMultiProcessor = 32,
                                 .warpSize = 32,
                                 .maxThreadsPerBlock = 1024,
                                 .maxThreadsDim = {1024, 1024, 64},
                                 .maxGridSize = {2147483647, 65535, 65535},
                                 .regsPerBlock = 65536,
                                 .regsPerMultiprocessor = 65536,
                                 .sharedMemPerBlock = 49152,
                                 .sharedMemPerBlockOptin = 166912,
                                 .sharedMemPerMultiprocessor = 167936,
                                 .l2CacheSize = 40 << 20,
                                 .unifiedAddressing = 1,
                                 .pciBusID = device};
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: *value = capability() / 10; break;
    case cudaDevAttrComputeCapabilityMinor: *value = capability() % 10; break;
    case cudaDevAttrMultiProcessorCount: *value = 108; break;
    case cudaDevAttrMaxGridDimX: *value = 2147483647; break;
    case cudaDevAttrMaxThreadsPerMultiProcessor: *value = 2048; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = 49152; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = 166912; break;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: *value = 167936; break;
    case cudaDevAttrMaxThreadsPerBlock: *value = 1024; break;
    case cudaDevAttrWarpSize: *value = 32; break;
    default: *value = 0;
  }
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *out, const void *kernel) {
  *out = (struct cudaFuncAttributes){
      .maxThreadsPerBlock = 1024, .numRegs = 32, .ptxVersion = 80, .binaryVersion = 80};
  return cudaSuccess;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
                                                                   int threads, size_t shared,
                                                                   unsigned flags) {
  *blocks = 2;
  return cudaSuccess;
}

/* What stands between <<< and >>> is judged, and then dropped. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): nvcc chooses the name */
unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared, void *stream) {
  size_t block = (size_t)threads.x * threads.y * threads.z;
  if (!blocks.x || blocks.x > INT32_MAX || blocks.y - 1 >= 65535 || blocks.z - 1 >= 65535 ||
      block - 1 >= 1024)
    fail(cudaErrorInvalidConfiguration);
  return 0;
}

cudaError_t cudaStreamCreate(cudaStream_t *out) { return new_handle(out); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *out, unsigned flags, int priority) {
  return new_handle(out);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *out, unsigned flags) { return new_handle(out); }
cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
  *ms = 0;
  return cudaSuccess;
}

/* One stream captures at a time; enough for the allocator's private pools. */
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
  capturing = stream;
  capture_id++;
  return cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *out) {
  capturing = NULL;
  return new_handle(out);
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
  *status =
      stream && stream == capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return stream && stream == capturing ? fail(cudaErrorStreamCaptureUnsupported) : cudaSuccess;
}
int capture_info(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                 unsigned long long *id) {
  if (id) *id = capture_id;
  return cudaStreamIsCapturing(stream, status);
}
__asm__(
    ".globl cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_v2\n"
    "cudaStreamGetCaptureInfo: cudaStreamGetCaptureInfo_v2: jmp capture_info@PLT");
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) {
  *count = 1;
  return cudaSuccess;
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *out, cudaGraph_t graph,
                                          unsigned long long flags) {
  return new_handle(out);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **out, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *found) {
  *out = dlsym(RTLD_DEFAULT, name);
  if (found) *found = *out ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
  *flags = 0;
  *active = 1;
  return 0;
}
int cuCtxGetCurrent(void **out) {
  *out = &handles;
  return 0;
}
int cuGetExportTable(const void **table, const void *id) {
  return 801; /* not supported; NVRTC asks */
}
int cuModuleGetFunction(void **out, void *module, const char *name) { return new_handle(out); }

/* Expandable segments. A handle is its size, above its device's index. */
int cuMemAddressReserve(void **out, size_t size) { return map(out, size, RESERVED); }
int cuMemAddressFree(void *base) { return cudaFree(base); }
int cuMemCreate(uint64_t *out, size_t size) {
  if (size > capacity() - used[current]) return cudaErrorMemoryAllocation;
  used[current] += size;
  *out = size * DEVICES + (uint64_t)current;
  return 0;
}
int cuMemRelease(uint64_t handle) {
  used[handle % DEVICES] -= handle / DEVICES;
  return 0;
}
int cuMemGetAllocationGranularity(size_t *out) {
  *out = ALIGN;
  return 0;
}

int cublasCreate_v2(void **out) { return new_handle(out); }
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *op, void *a, void *b, void *c, void *d,
                                   void *preference, int wanted, void *results, int *found) {
  *found = 1;
  return 0;
}

/* cuDNN's one algorithm needs no workspace. The fields are those of cudnnConvolutionFwdAlgoPerf_t.
 */
struct algorithm {
  int id, status;
  float time;
  size_t workspace;
  int deterministic, math, reserved[3];
};
#define PICK_ALGORITHM(name)                                                         \
  int name(void *handle, void *a, void *b, void *c, void *d, int wanted, int *found, \
           struct algorithm *out) {                                                  \
    *found = 1;                                                                      \
    *out = (struct algorithm){.id = 1, .deterministic = 1};                          \
    return 0;                                                                        \
  }
PICK_ALGORITHM(cudnnGetConvolutionForwardAlgorithm_v7)
PICK_ALGORITHM(cudnnGetConvolutionBackwardDataAlgorithm_v7)
PICK_ALGORITHM(cudnnGetConvolutionBackwardFilterAlgorithm_v7)
#define NO_WORKSPACE(name, ...)         \
  int name(__VA_ARGS__, size_t *size) { \
    *size = 0;                          \
    return 0;                           \
  }
#define SIX void *a, void *b, void *c, void *d, void *e, void *f
NO_WORKSPACE(cudnnGetConvolutionForwardWorkspaceSize, SIX)
NO_WORKSPACE(cudnnGetConvolutionBackwardDataWorkspaceSize, SIX)
NO_WORKSPACE(cudnnGetConvolutionBackwardFilterWorkspaceSize, SIX)
NO_WORKSPACE(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, void *a, void *b, void *c,
             void *d, void *e)
NO_WORKSPACE(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, SIX, void *g, void *h)
NO_WORKSPACE(cudnnGetBatchNormalizationBackwardExWorkspaceSize, SIX, void *g, void *h, void *i,
             void *j)
int cudnnCreate(void **out) { return new_handle(out); }
NO_WORKSPACE(cufftXtMakePlanMany, SIX, void *g, void *h, void *i, void *j, void *k, void *l)
