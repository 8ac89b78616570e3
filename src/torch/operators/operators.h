/* The vocabulary of the memory rules: each replays what one CUDA kernel allocates and frees. */
#ifndef GG_OPERATORS_INTERNAL_H
#define GG_OPERATORS_INTERNAL_H

#include "base/base.h"
#include "ghostgpu_operators.h"
#include "random/version.h"

enum { GG_MAX_TEMPORARIES = 24 };
enum { GG_MOST_BLOCKS = 65535 }; /* along the second or third axis of a grid */

/* After a failure the functions below do nothing, so a rule needs no checks of its own. */
struct gg_kernel_memory {
  const gg_call *call;
  const gg_card *card;
  int version; /* of PyTorch */
  gg_status status;
  void *temporaries[GG_MAX_TEMPORARIES];
  int temporary_count;
};

/* Whether a table's row, "name" or "name.overload", stands for that operator. */
bool gg_operator_is_named(const char *row, const char *name, const char *overload);

/* The argument at `index`, or GG_NOTHING past the last. */
const gg_value *gg_argument(const gg_call *call, size_t index);

size_t gg_call_bytes(const gg_call *call); /* of its tensors and results */

/* Allocates a temporary, which lasts until it is dropped or the rule ends. */
int gg_temporary(gg_kernel_memory *kernel, size_t size);
void gg_drop(gg_kernel_memory *kernel, int temporary);

/* Allocates a result. Those that a rule leaves out are allocated when it ends. */
void gg_allocate_result(gg_kernel_memory *kernel, size_t result);
void gg_allocate_results(gg_kernel_memory *kernel);

/* Allocates the copy that tensor.contiguous(memory_format) would make, if it would make one. */
int gg_packed_copy(gg_kernel_memory *kernel, const gg_value *tensor, bool channels_last);

/* Says that the rule does not cover this call, which `fit` then doubts under that name. */
void gg_not_covered(const gg_kernel_memory *kernel, const char *name);

/* ---- Tensor arguments ---- */

int64_t gg_extent(const gg_value *tensor, int dim); /* negative counts from the end */
size_t gg_items(const gg_value *tensor);
size_t gg_bytes(const gg_value *tensor);
bool gg_is_packed(const gg_value *tensor, bool channels_last);
static inline bool gg_is_contiguous(const gg_value *tensor) { return gg_is_packed(tensor, false); }
bool gg_is_in_order(const gg_value *tensor); /* its strides fall, as a contiguous one's do */
bool gg_is_packed_with_last(const gg_value *tensor,
                            int dim);                  /* once that and the last are swapped */
bool gg_is_flat_from(const gg_value *tensor, int dim); /* those from it on can be viewed as one */
bool gg_is_text(const gg_value *value, const char *text);
bool gg_is_channels_last_like(const gg_value *tensor);
bool gg_suggests_channels_last(const gg_value *tensor); /* and has the rank for that format */
size_t gg_accumulator(const gg_value *tensor); /* the size of the type that it is summed in */
bool gg_is_half(const gg_value *tensor);

/* ---- blas.c, blas_settings.c ---- */

/* The bytes of a CUBLAS_WORKSPACE_CONFIG, in which ":4096:2:16:8" is two buffers of 4096 KiB and
 * eight of 16, and of a CUBLASLT_WORKSPACE_SIZE, which counts KiB. Both give -1 for NULL and for a
 * text without any size, and stop at GG_LARGEST_WORKSPACE, which no card has room for. */
#define GG_LARGEST_WORKSPACE ((int64_t)1 << 60)
int64_t gg_parse_workspaces(const char *text);
int64_t gg_parse_workspace_kib(const char *text);

void gg_use_blas(gg_kernel_memory *kernel, gg_blas library);

#endif
