/* What ghostgpu knows about PyTorch's CUDA operators. Like ghostgpu_internal.h, it is not stable.
 */
#ifndef GHOSTGPU_OPERATORS_H
#define GHOSTGPU_OPERATORS_H

#include "ghostgpu_kernels.h"
#include "ghostgpu_measuring.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gg_value_kind {
  GG_NOTHING,
  GG_TENSOR,
  GG_NUMBER,
  GG_INTEGERS,
  GG_TENSORS,
  GG_TEXT
} gg_value_kind;

/* An argument of an operator. */
typedef struct gg_value {
  gg_value_kind kind;
  gg_tensor tensor;
  size_t item_size;
  gg_dtype real_dtype; /* of a complex tensor's parts, and else its own */
  bool on_host, is_complex;
  bool is_coo; /* a sparse tensor is otherwise GG_NOTHING */
  double number;
  size_t count; /* of `integers` or `tensors` */
  const int64_t *integers;
  const char *text;
  const struct gg_value *tensors;
} gg_value;

/* A storage that an operator returns. */
typedef struct gg_result {
  size_t size;
  void *address; /* set by gg_operator_allocate */
} gg_result;

typedef struct gg_call {
  gg_stream *stream;
  const gg_value *arguments; /* in the schema's order; needed only if gg_operator_inspects */
  size_t argument_count;
  gg_result *results;
  size_t result_count;
} gg_call;

typedef struct gg_kernel_memory gg_kernel_memory;

enum {
  GG_OP_WAITS = 1,         /* the host waits for its result, as for a data-dependent shape */
  GG_OP_NEUTRAL = 2,       /* its CPU kernel touches no items itself, and serves any device */
  GG_OP_WIDENS = 4,        /* it computes half-precision tensors in float32 */
  GG_OP_WIDENS_MIXED = 8,  /* it takes half precision beside float32 */
  GG_OP_WHOLE = 16,        /* it is composite, but would reach for GPU code itself */
  GG_OP_UNSTRUCTURED = 32, /* its out= overload would warn about the result that it is given */
  GG_OP_DRAWS = 64,        /* it uses the default generator, and has no argument for one */
  GG_OP_MULTIPLIES = 128,  /* it is not widened where the host multiplies bfloat16 itself */
  GG_OP_JUDGES = 256, /* it judges or trusts its values, and so is skipped if they are unreal */
  GG_OP_KEEPS_ITEMS = 512, /* in some releases its sum stays in a storage as large as its input */
  GG_OP_SAVES_TO_TRAIN = 1024,   /* its results after the first are empty unless it is training */
  GG_OP_REARRANGES = 2048,       /* it only moves items */
  GG_OP_SCANS = 8192,            /* it keeps a running total in half precision */
  GG_OP_DIVIDES = 1 << 14,       /* it takes an integer zero as its divisor */
  GG_OP_SCATTERS = 1 << 15,      /* it writes through an index, in any order */
  GG_OP_HAS_TIES = 1 << 16,      /* it gives equal items in any order, with their positions */
  GG_OP_MATCHES = 1 << 17,       /* it settles mixed dtypes before it finds that it lacks one */
  GG_OP_WIDENS_BOOLS = 1 << 18,  /* it takes them, and its CPU kernel does not */
  GG_OP_ADDS_IN_ORDER = 1 << 19, /* if it accumulates; the CPU's threads would add in any order */
  GG_OP_RESIZES = 4096 /* its result begins as large as its input, and keeps that storage */
};

/* The masks have a bit for each argument, or result, by position. */
typedef struct gg_operator {
  const char *name;
  unsigned flags;
  uint32_t indexed;      /* only items chosen by an index are touched */
  uint32_t also_written; /* written, although the schema does not say so */
  uint32_t host_allowed; /* may be a CPU tensor */
  uint32_t fetched;      /* index lists and 0-dim tensors that it brings to its first argument */
  const char *narrowing; /* for each widened result, the digit of the argument whose dtype it
                          * takes, or '-' for float32; by default the first argument's */
  const char *nondeterministic; /* its name in the error of use_deterministic_algorithms */
  size_t atomics_at;            /* if set, that holds only when this is a tensor, or not zero */
  const char *atomics_if;       /* if set, only when that argument is this text */
  int atomics_from;             /* if set, only when it is at least this number */
  int deterministic_from;       /* if set, only before this version */
  const char *float_only;       /* the kernel's name in the error for an integer dtype */
  uint32_t lacks; /* if set, a bit for each dtype that gets that error, in place of the integers */
  uint32_t batched;      /* the leading ones, which are widened a few samples at a time */
  uint32_t factors;      /* those that tensor cores may round to TF32 */
  unsigned random_words; /* how far it moves the generator, if its CPU kernel does the drawing */
  /* The arguments that the kernel makes contiguous, as digits in order, with '|' where it allocates
   * its results. After a leading '*', channels-last counts as contiguous in 4 dimensions, and after
   * '^' in 5. With "4:" before all that, it is only for a first argument of that rank. */
  const char *packs;
  const char *asserts; /* a part of the CPU kernel's error, where CUDA's asserts instead */
  gg_status (*check)(const gg_call *call);
  bool (*waits)(const gg_call *call);
  uint32_t (*host_results)(const gg_call *call); /* those that stay on the CPU */
  void (*memory)(gg_kernel_memory *kernel);
  gg_status (*fault)(const gg_call *call);
} gg_operator;

/* The facts for "name" or "name.overload", without the namespace. Never NULL. */
GG_API const gg_operator *gg_operator_find(const char *name, const char *overload);

/* Whether the operator's kernel for sparse and nested tensors only assembles or describes their
 * dense parts, and so serves any device. */
GG_API bool gg_operator_builds_layout(const char *name);

static inline bool gg_operator_inspects(const gg_operator *op) {
  return op->packs || op->waits || op->host_results || op->memory || op->float_only || op->check ||
         op->atomics_at;
}

/* Fails, in PyTorch's words, if CUDA or the card lacks what the call needs. */
GG_CHECKED gg_operator_check(const gg_operator *op, const gg_call *call);

/* The name to give use_deterministic_algorithms; NULL if the call is deterministic. */
GG_API const char *gg_operator_nondeterminism(const gg_operator *op, const gg_call *call);

/* Allocates the results, among the temporaries and workspaces that the CUDA kernel would allocate
 * and free. On failure no result is left allocated. */
GG_CHECKED gg_operator_allocate(const gg_operator *op, const gg_call *call);

/* What to return when the CPU kernel has failed with gg_last_error(): GG_ERR_DEVICE_ASSERT if the
 * CUDA kernel would have asserted, and else GG_ERR_WORK. */
GG_CHECKED gg_operator_failed(const gg_operator *op, const gg_call *call);

/* Fails as cuDNN would for batch_norm(input, weight), if CUDA would choose it. */
GG_CHECKED gg_check_batch_norm(const gg_call *call);

/* Whether CUDA would run batch_norm with cuDNN, which saves a contiguous copy of the input. */
GG_API bool gg_cudnn_takes_batch_norm(const gg_value *input, const gg_value *weight);

/* Fails if an element-wise kernel could not index these. Others among them are passed over. */
enum { GG_MOST_AXES = 25 };
GG_CHECKED gg_check_rank(const gg_value *tensors, size_t count);

/* ---- The card's arithmetic ---- */

GG_API bool gg_tf32_is_overridden(void); /* by NVIDIA_TF32_OVERRIDE=0 */
GG_API bool gg_card_has_tf32(int device);
GG_API bool gg_suits_tf32(const gg_operator *op, const gg_call *call);

/* To the nearest, and away from zero in a tie. The two arrays may be the same. */
GG_API void gg_round_to_tf32(float *out, const float *in, int64_t count);

/* gg_matmul, with its factors rounded so. */
GG_CHECKED gg_matmul_tf32(gg_target target, const gg_tensor *out, const gg_tensor *a,
                          const gg_tensor *b, const gg_tensor *addend, double alpha, double beta);

/* Turns a contiguous half-precision tensor into its running sums or products, in CUDA's order. */
GG_API void gg_host_scan_halves(const gg_tensor *tensor, int axis, bool multiplies);

/* ---- The core's kernels in place of the CPU's ---- */

/* The caller gives the two arrays, with room for GG_MAX_RANK. */
typedef struct gg_layout {
  int64_t *sizes, *strides; /* the latter unset if `is_contiguous` */
  int64_t items;
  int rank;
  bool is_contiguous;
} gg_layout;

/* The shape and strides that PyTorch gives an element-wise result. `has_scalar` says that a CPU
 * scalar is an operand too. False if the tensors do not broadcast. */
GG_API bool gg_elementwise_layout(const gg_tensor *tensors, size_t count, bool has_scalar,
                                  gg_layout *out_layout);

/* The most items for which the kernel is faster than PyTorch's on the generic path. */
GG_API int64_t gg_map_limit(gg_op op, gg_dtype dtype);
GG_API int64_t gg_reduce_limit(gg_reduction reduction, gg_dtype dtype);

/* Whether another device is likely to be faster than the host, with the copies to it: for that
 * many multiplications of that many given items, or for a product or convolution. */
GG_API bool gg_is_worth_moving(double terms, double items);
GG_API bool gg_call_is_worth_moving(const gg_operator *op, const gg_call *call);

/* gg_convert, as work of that kind. */
GG_CHECKED gg_convert_as(gg_work_kind kind, gg_target target, const gg_tensor *out,
                         const gg_tensor *in);

/* Means and uncorrected variances, shaped as for gg_reduce. It runs at once, on any memory. */
GG_CHECKED gg_host_moments(const gg_tensor *means, const gg_tensor *variances, const gg_tensor *in);

/* Whether the host has instructions that multiply bfloat16 faster than float32. */
GG_API bool gg_host_multiplies_bf16(void);

/* Whether oneDNN does a float32 product better than MKL. Each result is a sum of `depth` terms. */
GG_API bool gg_onednn_beats_mkl(int64_t results, int64_t depth);

/* ---- cuBLAS workspaces ---- */

typedef enum gg_blas { GG_CUBLAS, GG_CUBLASLT } gg_blas;

GG_CHECKED gg_blas_workspace_size(gg_blas library, int device, size_t *out_size);
GG_API void gg_blas_set_workspace_size(gg_blas library, int64_t size); /* negative to reset */
GG_CHECKED gg_blas_clear_workspaces(gg_stream *stream);                /* NULL for all streams */

/* Takes what PyTorch would keep for a handle that it gives out. */
GG_CHECKED gg_blas_claim_workspace(gg_stream *stream);

/* ---- Backward ---- */

/* Called once, on the first device's backward thread, before another does that thread's work. */
GG_API void gg_blas_lend_handle(void);
void gg_blas_borrow_handle(bool borrows); /* for this thread */

/* Whether this thread may do that work now. If so, gg_backward_end must follow. */
GG_API bool gg_backward_begin(void);
GG_API void gg_backward_end(void);

/* ---- Attention ---- */

/* Numbered as torch.nn.attention.SDPBackend. */
typedef enum gg_attention_kernel {
  GG_ATTENTION_MATH,
  GG_ATTENTION_FLASH,
  GG_ATTENTION_EFFICIENT,
  GG_ATTENTION_CUDNN
} gg_attention_kernel;

typedef struct gg_attention {
  int device;
  gg_value query, key, value, mask;
  double dropout;
  bool is_causal, grouped_query, needs_grad, mask_needs_grad, deterministic;
} gg_attention;

/* NULL if the card would run the call with this kernel; else why not. */
GG_API const char *gg_attention_objection(gg_attention_kernel kernel, const gg_attention *call);

/* Tells the timeline which cards would differ from this one in having a fused kernel for it. */
GG_API void gg_attention_compare_cards(const gg_attention *call);

/* Whether cuDNN goes before the other kernels in the default order. */
GG_API bool gg_attention_prefers_cudnn(int device);

#ifdef __cplusplus
}
#endif
#endif
