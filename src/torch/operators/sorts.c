/* Sorting, and the gradients that sort their indices in order to be deterministic. */
#include "torch/operators/rules.h"

#define INDEX sizeof(int64_t)

/* CUB's radix sort takes a second copy of the pairs. Its counters depend on CUB's version and its
 * tuning for the card; this is their size to within a few KiB for each 10,000 pairs. */
static size_t counters(size_t count) { return count / 3 + 8 * GG_KIB; }

static void radix_sort(gg_kernel_memory *kernel, size_t count, size_t key_size) {
  gg_drop(kernel, gg_temporary(kernel, count * (GG_MAX(key_size, 4) + INDEX) + counters(count)));
}

void gg_rule_sort(gg_kernel_memory *kernel) {
  enum { IN_PLACE_UP_TO = 4096, ROW_BY_ROW_FROM = 1000000, SEGMENTED_FROM = 128 };
  const gg_value *input = gg_argument(kernel->call, 0);
  int rank = input->tensor.rank, dim = (int)gg_argument(kernel->call, 2)->number;
  if (!rank || dim < -rank || dim >= rank) return;
  size_t length = (size_t)gg_extent(input, dim), count = gg_items(input), rows = count / length;
  if (length <= IN_PLACE_UP_TO) {
    if (length > 1) gg_temporary(kernel, length * INDEX);
    return;
  }
  if (input->tensor.strides[dim < 0 ? dim + rank : dim] != 1) {
    gg_temporary(kernel, gg_bytes(input));
    gg_temporary(kernel, gg_bytes(input));
    gg_temporary(kernel, count * INDEX);
  }
  if (rows == 1 || length >= ROW_BY_ROW_FROM) {
    gg_temporary(kernel, length * INDEX);
    radix_sort(kernel, length, input->item_size);
  } else if (rows >= SEGMENTED_FROM) {
    gg_temporary(kernel, count * INDEX);
    gg_temporary(kernel, count * (input->item_size + INDEX) + 255);
  } else { /* all items by value, and then stably by row */
    gg_temporary(kernel, count * INDEX);
    gg_temporary(kernel, count * INDEX);
    int keys = gg_temporary(kernel, gg_bytes(input));
    radix_sort(kernel, count, input->item_size);
    gg_drop(kernel, keys);
    gg_temporary(kernel, counters(count) * 3 / 4);
  }
}

/* Allocates the sorted indices and where each came from. */
static void sort_indices(gg_kernel_memory *kernel, size_t count, size_t size) {
  gg_temporary(kernel, count * size);
  gg_temporary(kernel, count * size);
  int positions = gg_temporary(kernel, count * size);
  radix_sort(kernel, count, size);
  gg_drop(kernel, positions);
}

void gg_rule_embedding_backward(gg_kernel_memory *kernel) {
  enum { UNSORTED_UP_TO = 3072, ROWS_PER_PARTIAL = 10 };
  const size_t scan_state = kernel->version > 210 ? 1279 : 1023; /* by the CUB that it ships */
  const gg_call *call = kernel->call;
  const gg_value *grad = gg_argument(call, 0), *indices = gg_argument(call, 1);
  size_t count = gg_items(indices), size = indices->item_size;
  gg_packed_copy(kernel, indices, false);
  gg_packed_copy(kernel, grad, false);
  if (count <= UNSORTED_UP_TO && !gg_argument(call, 4)->number) return;

  sort_indices(kernel, count, size);
  gg_allocate_results(kernel);
  gg_temporary(kernel, count * size); /* where each run of one index starts */
  gg_temporary(kernel, INDEX);
  int distinct = gg_temporary(kernel, count * size);
  gg_drop(kernel, gg_temporary(kernel, scan_state));
  gg_drop(kernel, distinct);
  size_t runs = GG_MIN(count, (size_t)gg_argument(call, 2)->number),
         partials = count / ROWS_PER_PARTIAL + runs;
  gg_temporary(kernel, runs * size);
  gg_temporary(kernel, runs * size);
  gg_drop(kernel, gg_temporary(kernel, scan_state));
  gg_temporary(kernel, INDEX);
  gg_temporary(kernel, partials * size);
  gg_temporary(kernel, partials * (size_t)gg_extent(grad, -1) * gg_accumulator(grad));
}

void gg_rule_index_put(gg_kernel_memory *kernel) {
  const gg_value *indices = gg_argument(kernel->call, 1);
  if (!gg_argument(kernel->call, 3)->number) return;
  size_t count = 0;
  for (size_t i = 0; i < indices->count; i++) count = GG_MAX(count, gg_items(&indices->tensors[i]));
  gg_packed_copy(kernel, gg_argument(kernel->call, 2), false);
  int wrapped = gg_temporary(kernel, count * INDEX);
  gg_temporary(kernel, count * INDEX); /* the linear index */
  gg_drop(kernel, wrapped);
  sort_indices(kernel, count, INDEX);
}
