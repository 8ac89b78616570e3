/* cuBLAS's statuses, and what we lack. Every other name of NVIDIA's libraries is here, so that
 * whatever links with those loads with ours. */
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "cuda/blas/blas.h"

blas_status blas_refuse(const char *format, ...) {
  char what[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  fprintf(stderr,
          "ghostgpu: cannot emulate %s. Do that work with the calls in docs/cublas.md or a kernel "
          "of your own, or run this on a card\n",
          what);
  gg_kernels_note_stop();
  return GG_CUBLAS_STATUS_NOT_SUPPORTED;
}

blas_status blas_status_of(gg_status status) {
  switch (gg_cuda_code_of(status)) {
    case 0: return GG_CUBLAS_STATUS_SUCCESS;
    case GG_CUDA_OUT_OF_MEMORY: return GG_CUBLAS_STATUS_ALLOC_FAILED;
    case GG_CUDA_INVALID_VALUE: return GG_CUBLAS_STATUS_INVALID_VALUE;
    default: return GG_CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

static const char *describe(blas_status status, bool by_name) {
#define STATUS(name, text) \
  case GG_CUBLAS_STATUS_##name: return by_name ? "CUBLAS_STATUS_" #name : (text);
  switch (status) {
    STATUS(SUCCESS, "success")
    STATUS(NOT_INITIALIZED, "the library was not initialized")
    STATUS(ALLOC_FAILED, "the resource allocation failed")
    STATUS(INVALID_VALUE, "an unsupported value or parameter was passed to the function")
    STATUS(ARCH_MISMATCH, "the function requires an architectural feature absent from the device")
    STATUS(MAPPING_ERROR, "an access to GPU memory space failed")
    STATUS(EXECUTION_FAILED, "the function failed to launch on the GPU")
    STATUS(INTERNAL_ERROR, "an internal operation failed")
    STATUS(NOT_SUPPORTED, "the requested functionality is not supported")
    STATUS(LICENSE_ERROR, "the license check failed")
  }
  return "unrecognized status";
}

GG_API const char *cublasGetStatusName(blas_status status) { return describe(status, true); }
GG_API const char *cublasGetStatusString(blas_status status) { return describe(status, false); }
GG_API const char *cublasLtGetStatusName(blas_status status) { return describe(status, true); }
GG_API const char *cublasLtGetStatusString(blas_status status) { return describe(status, false); }

#define REFUSED(name)                                                          \
  BLAS_API cublas##name(void) {                                                \
    static atomic_flag is_said = ATOMIC_FLAG_INIT;                             \
    return atomic_flag_test_and_set(&is_said) ? GG_CUBLAS_STATUS_NOT_SUPPORTED \
                                              : blas_refuse("%s", __func__);   \
  }
#include "cuda/blas/refused.def"
