/* Statuses as CUDA numbers and names them. */
#include "base/base.h"
#include "ghostgpu_ptx.h"

static const struct {
  gg_status status;
  int code;
  const char *name, *text;
} errors[] = {
    {GG_OK, 0, "cudaSuccess", "no error"},
    {GG_ERR_INVALID_ARGUMENT, 1, NULL, "invalid argument"},
    {GG_ERR_DEVICE_MEMORY, 2, NULL, "out of memory"},
    {GG_ERR_FORKED, 3, "cudaErrorInitializationError", "initialization error"},
    {GG_ERR_GRID, 9, "cudaErrorInvalidConfiguration", "invalid configuration argument"},
    {GG_ERR_NO_DEVICE, 100, NULL, "no CUDA-capable device is detected"},
    {GG_ERR_INVALID_DEVICE, 101, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {GG_ERR_INVALID_HANDLE, 400, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
    {GG_ERR_NOT_READY, 600, "cudaErrorNotReady", "device not ready"},
    {GG_ERR_ILLEGAL_ADDRESS, 700, "cudaErrorIllegalAddress",
     "an illegal memory access was encountered"},
    {GG_ERR_DEVICE_ASSERT, 710, "cudaErrorAssert", "device-side assert triggered"},
    {GG_ERR_CAPTURE_UNSUPPORTED, 900, "cudaErrorStreamCaptureUnsupported",
     "operation not permitted when stream is capturing"},
    {GG_ERR_CAPTURE_INVALIDATED, 901, "cudaErrorStreamCaptureInvalidated",
     "operation failed due to a previous error during capture"},
    {GG_ERR_CAPTURE_MERGE, 902, "cudaErrorStreamCaptureMerge",
     "operation would result in a merge of separate capture sequences"},
    {GG_ERR_CAPTURE_UNJOINED, 904, "cudaErrorStreamCaptureUnjoined",
     "capturing stream has unjoined work"},
    {GG_ERR_CAPTURE_ISOLATION, 905, "cudaErrorStreamCaptureIsolation",
     "dependency created on uncaptured work in another stream"},
    {GG_ERR_CAPTURE_IMPLICIT, 906, "cudaErrorStreamCaptureImplicit",
     "operation would make the legacy stream depend on a capturing blocking stream"},
    {GG_ERR_CAPTURED_EVENT, 907, "cudaErrorCapturedEvent",
     "operation not permitted on an event last recorded in a capturing stream"},
};

static size_t row_of(gg_status status) {
  size_t row = 0;
  while (row < GG_COUNTOF(errors) && errors[row].status != status) row++;
  return row;
}

int gg_status_cuda_code(gg_status status) {
  enum { UNKNOWN = 999 };
  size_t row = row_of(status);
  return row < GG_COUNTOF(errors) ? errors[row].code : UNKNOWN;
}

const char *gg_cuda_error_name(gg_status status) {
  size_t row = row_of(status);
  return row < GG_COUNTOF(errors) ? errors[row].name : NULL;
}

/* The codes that no status stands for, or that PyTorch does not report by name. */
static const struct {
  int code;
  const char *name, *text;
} others[] = {
    {1, "cudaErrorInvalidValue"},
    {2, "cudaErrorMemoryAllocation"},
    {12, "cudaErrorInvalidPitchValue", "invalid pitch argument"},
    {13, "cudaErrorInvalidSymbol", "invalid device symbol"},
    {21, "cudaErrorInvalidMemcpyDirection", "invalid copy direction for memcpy"},
    {98, "cudaErrorInvalidDeviceFunction", "invalid device function"},
    {100, "cudaErrorNoDevice"},
    {200, "cudaErrorInvalidKernelImage", "device kernel image is invalid"},
    {201, "cudaErrorDeviceUninitialized", "invalid device context"},
    {209, "cudaErrorNoKernelImageForDevice",
     "no kernel image is available for execution on the device"},
    {215, "cudaErrorUnsupportedLimit", "limit is not supported on this architecture"},
    {217, "cudaErrorPeerAccessUnsupported",
     "peer access is not supported between these two devices"},
    {218, "cudaErrorInvalidPtx", "a PTX JIT compilation failed"},
    {301, "cudaErrorFileNotFound", "file not found"},
    {401, "cudaErrorIllegalState", "the operation cannot be performed in the present state"},
    {500, "cudaErrorSymbolNotFound", "named symbol not found"},
    {704, "cudaErrorPeerAccessAlreadyEnabled", "peer access is already enabled"},
    {705, "cudaErrorPeerAccessNotEnabled", "peer access has not been enabled"},
    {709, "cudaErrorContextIsDestroyed", "context is destroyed"},
    {712, "cudaErrorHostMemoryAlreadyRegistered",
     "part or all of the requested memory range is already mapped"},
    {713, "cudaErrorHostMemoryNotRegistered",
     "pointer does not correspond to a registered memory region"},
    {716, "cudaErrorMisalignedAddress", "misaligned address"},
    {719, "cudaErrorLaunchFailure", "unspecified launch failure"},
    {720, "cudaErrorCooperativeLaunchTooLarge", "too many blocks in cooperative launch"},
    {800, "cudaErrorNotPermitted", "operation not permitted"},
    {801, "cudaErrorNotSupported", "operation not supported"},
    {903, "cudaErrorStreamCaptureUnmatched",
     "capture was not ended in the same stream as it began"},
    {908, "cudaErrorStreamCaptureWrongThread",
     "attempt to terminate a thread-local capture sequence from another thread"},
    {910, "cudaErrorGraphExecUpdateFailure",
     "the graph update was not performed because it included changes which violated constraints "
     "specific to instantiated graph update"},
    {912, "cudaErrorInvalidClusterSize",
     "a kernel launch error has occurred due to cluster misconfiguration"},
};

const char *gg_cuda_error_string(int code) {
  for (size_t row = 0; row < GG_COUNTOF(errors); row++)
    if (errors[row].code == code) return errors[row].text;
  for (size_t row = 0; row < GG_COUNTOF(others); row++)
    if (others[row].code == code) return others[row].text;
  return "unknown error";
}

const char *gg_cuda_code_name(gg_cuda_code code) {
  for (size_t row = 0; row < GG_COUNTOF(errors); row++)
    if (errors[row].code == code && errors[row].name) return errors[row].name;
  for (size_t row = 0; row < GG_COUNTOF(others); row++)
    if (others[row].code == code) return others[row].name;
  return "cudaErrorUnknown";
}

gg_thread_error *gg_thread_error_of_runtime(void) {
  static _Thread_local gg_thread_error error;
  return &error;
}
