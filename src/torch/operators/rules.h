/* The memory rules, by subject. The table in facts.c says which operator has which.
 *
 * Each was read off PyTorch's own allocations on a driver that does nothing, and
 * tests/reference/operator_memory.py keeps the two in step. */
#ifndef GG_RULES_H
#define GG_RULES_H

#include "torch/operators/operators.h"

typedef void gg_rule(gg_kernel_memory *kernel);

/* products.c */
gg_rule gg_rule_mm, gg_rule_addmm, gg_rule_baddbmm, gg_rule_vector_product, gg_rule_convolution,
    gg_rule_convolution_backward, gg_rule_cudnn;

/* reductions.c */
gg_rule gg_rule_sum, gg_rule_product_of_all, gg_rule_norm, gg_rule_extreme, gg_rule_extreme_of_all,
    gg_rule_extreme_index, gg_rule_truth, gg_rule_variance, gg_rule_scan, gg_rule_loss,
    gg_rule_binary_cross_entropy, gg_rule_position, gg_rule_both_extremes, gg_rule_count_nonzero,
    gg_rule_equal, gg_rule_renorm, gg_rule_bincount, gg_rule_repeats, gg_rule_segments,
    gg_rule_segments_backward, gg_rule_histogram;

/* The buffers of reducing `input` over the dimensions whose bits are set. */
void gg_allocate_for_reduction(gg_kernel_memory *kernel, const gg_value *input, uint64_t dims,
                               size_t accumulator);

/* sorts.c */
gg_rule gg_rule_sort, gg_rule_median_of_all, gg_rule_topk, gg_rule_mode, gg_rule_unique,
    gg_rule_kth;

/* Allocates and frees the scratch of sorting pairs by that many bits of their keys. */
void gg_radix_sort(gg_kernel_memory *kernel, size_t count, size_t key_size, size_t value_size,
                   int bits);

/* indexing.c */
gg_rule gg_rule_embedding_backward, gg_rule_bag_backward, gg_rule_index_put, gg_rule_masked_scatter,
    gg_rule_masked_select, gg_rule_indexed_mean, gg_rule_chunk_cat;

/* losses.c */
gg_rule gg_rule_cdist_backward, gg_rule_pdist_backward, gg_rule_ctc_backward;

/* layers.c */
gg_rule gg_rule_softmax_backward, gg_rule_batch_norm_backward, gg_rule_group_norm,
    gg_rule_group_norm_backward, gg_rule_roll, gg_rule_batch_norm, gg_rule_unfold,
    gg_rule_image_rows, gg_rule_windows_backward, gg_rule_ldexp;

/* checks.c */
gg_status gg_check_convolution(const gg_call *call), gg_check_fp8(const gg_call *call),
    gg_check_fp8_v2(const gg_call *call), gg_check_bags(const gg_call *call);

/* shapes.c */
gg_status gg_check_int_mm(const gg_call *call), gg_check_scaled_mm(const gg_call *call),
    gg_check_efficient(const gg_call *call), gg_check_fft(const gg_call *call),
    gg_check_addcmul(const gg_call *call), gg_check_sorter(const gg_call *call);

/* grids.c */
gg_status gg_check_image_grid(const gg_call *call), gg_check_volume_grid(const gg_call *call),
    gg_check_reflection_grid(const gg_call *call), gg_check_efficient_grid(const gg_call *call),
    gg_check_linear_filter(const gg_call *call), gg_check_cubic_filter(const gg_call *call);

/* dtypes.c */
gg_status gg_check_mm(const gg_call *call), gg_check_addmm(const gg_call *call),
    gg_check_dropout_mask(const gg_call *call), gg_check_selection(const gg_call *call),
    gg_check_layer_norm(const gg_call *call), gg_check_group_norm(const gg_call *call),
    gg_check_native_batch_norm(const gg_call *call), gg_check_classes(const gg_call *call),
    gg_check_histogram(const gg_call *call), gg_check_softmax_backward(const gg_call *call),
    gg_check_bags_backward(const gg_call *call), gg_check_scatter(const gg_call *call);
const char *gg_type_name(const gg_value *tensor); /* PyTorch's, such as "Half" */
gg_status gg_lacks(const char *kernel, const gg_value *tensor);

/* waits.c */
typedef bool gg_waits(const gg_call *call);
gg_waits gg_waits_if_any, gg_waits_put, gg_waits_fill, gg_waits_segments, gg_waits_repeat,
    gg_waits_histogram, gg_waits_search, gg_waits_membership, gg_waits_exponential;

/* faults.c */
typedef gg_status gg_fault(const gg_call *call);
gg_fault gg_fault_along, gg_fault_along_wrapping, gg_fault_indices, gg_fault_flat, gg_fault_rows,
    gg_fault_class, gg_fault_assertion;

/* attention_memory.c */
gg_rule gg_rule_flash, gg_rule_flash_backward, gg_rule_efficient, gg_rule_efficient_backward,
    gg_rule_flash_attn, gg_rule_flash_attn_backward;
uint32_t gg_efficient_host_results(const gg_call *call);
uint32_t gg_ragged_host_results(const gg_call *call);

/* random.c */
gg_rule gg_rule_dirichlet, gg_rule_multinomial, gg_rule_randperm;

#endif
