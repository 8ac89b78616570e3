/* Where CUDA's operators differ from what their schemas and CPU kernels say. */
#include <string.h>

#include "torch/operators/rules.h"

#define AT(position) (1u << (position))
#define WIDE GG_OP_WIDENS
#define PRODUCT (GG_OP_WIDENS | GG_OP_MULTIPLIES)
#define MIXED (GG_OP_WIDENS | GG_OP_WIDENS_MIXED)

/* A name stands for all of its overloads, and for its in-place form, unless a row before it is more
 * exact. A structured operator's facts apply when its out= overload runs. */
/* clang-format off */
static const gg_operator operators[] = {
  /* Metadata. */
  {"set_.source_Storage", GG_OP_NEUTRAL},
  {"set_.source_Tensor", GG_OP_NEUTRAL},
  {"is_set_to", GG_OP_NEUTRAL},
  {"_nested_compute_contiguous_strides_offsets", GG_OP_NEUTRAL},

  /* The host needs a value or a shape. */
  {"_local_scalar_dense", GG_OP_WAITS},
  {"equal", GG_OP_WAITS},
  {"nonzero", GG_OP_WAITS},
  {"masked_select", GG_OP_WAITS},
  {"bincount", GG_OP_WAITS},
  {"cholesky", GG_OP_WAITS},
  {"_unique", GG_OP_WAITS},
  {"_unique2", GG_OP_WAITS},
  {"unique_dim", GG_OP_WAITS},
  {"unique_consecutive", GG_OP_WAITS},
  {"unique_dim_consecutive", GG_OP_WAITS},
  {"_to_sparse", GG_OP_WAITS},
  {"_coalesce", GG_OP_WAITS},
  {"_nested_tensor_from_mask", GG_OP_WAITS},
  {"_nested_tensor_from_mask_left_aligned", GG_OP_WAITS},
  {"repeat_interleave", .waits = gg_waits_repeat, .asserts = "allocated size does not match"},
  {"histc", .waits = gg_waits_histogram, .check = gg_check_histogram},
  {"searchsorted", .waits = gg_waits_search},
  {"isin.Tensor_Tensor_out", .waits = gg_waits_membership},
  {"linalg_matrix_exp", .waits = gg_waits_exponential},
  {"segment_reduce", .waits = gg_waits_segments},

  /* Indexing. */
  {"index", .indexed = AT(0), .host_allowed = AT(1), .fault = gg_fault_indices},
  {"_index_put_impl_", .indexed = AT(0), .host_allowed = AT(1), .fetched = AT(1), .waits = gg_waits_put, .memory = gg_rule_index_put, .fault = gg_fault_indices},
  {"index_select", .indexed = AT(0), .fault = gg_fault_along},
  {"gather", .indexed = AT(0), .fault = gg_fault_along},
  {"take", .indexed = AT(0), .fault = gg_fault_flat},
  {"put_", .indexed = AT(0), .fault = gg_fault_flat, .nondeterministic = "put_", .atomics_at = 3},
  {"index_add_", .indexed = AT(0), .fault = gg_fault_along},
  {"index_copy_", GG_OP_REARRANGES, .indexed = AT(0), .fault = gg_fault_along},
  {"index_fill_", .indexed = AT(0), .waits = gg_waits_fill, .fault = gg_fault_along_wrapping},
  {"index_reduce_", .indexed = AT(0), .fault = gg_fault_along, .nondeterministic = "index_reduce_cuda"},
  {"masked_fill_", .indexed = AT(0), .fetched = AT(2), .waits = gg_waits_fill},
  {"fill_", WIDE, .fetched = AT(1)},
  {"where", .fetched = AT(1) | AT(2)},
  {"masked_scatter_", .indexed = AT(0), .asserts = "source < number of ones"},
  {"scatter_", .indexed = AT(0), .fault = gg_fault_along},
  {"scatter_add_", .indexed = AT(0), .fault = gg_fault_along},
  {"scatter_reduce_", .indexed = AT(0), .fault = gg_fault_along},
  {"embedding_renorm_", .indexed = AT(0)},
  {"index_add", .fault = gg_fault_along},
  {"index_copy", GG_OP_REARRANGES, .fault = gg_fault_along},
  {"index_reduce", .fault = gg_fault_along, .nondeterministic = "index_reduce_cuda"},
  {"scatter", .fault = gg_fault_along},
  {"scatter_add", .fault = gg_fault_along},
  {"scatter_reduce", .fault = gg_fault_along},
  {"_embedding_bag", .indexed = AT(0), .check = gg_check_bags, .fault = gg_fault_rows},
  {"_embedding_bag_forward_only", .indexed = AT(0), .check = gg_check_bags, .fault = gg_fault_rows},

  /* Products. */
  {"mm.dtype", .memory = gg_rule_mm},
  {"mm.dtype_out", .memory = gg_rule_mm},
  {"bmm.dtype", .memory = gg_rule_mm},
  {"bmm.dtype_out", .memory = gg_rule_mm},
  {"addmm.dtype", .memory = gg_rule_baddbmm},
  {"addmm.dtype_out", .memory = gg_rule_baddbmm},
  {"baddbmm.dtype", .memory = gg_rule_baddbmm},
  {"baddbmm.dtype_out", .memory = gg_rule_baddbmm},
  {"mm", PRODUCT, .check = gg_check_mm, .float_only = "addmm_cuda", .memory = gg_rule_mm},
  {"addmm", PRODUCT, .float_only = "addmm_cuda", .memory = gg_rule_addmm},
  {"_addmm_activation", WIDE, .float_only = "addmm_cuda", .memory = gg_rule_addmm},
  {"bmm", PRODUCT, .float_only = "baddbmm_cuda", .memory = gg_rule_mm},
  {"baddbmm", PRODUCT, .float_only = "baddbmm_cuda", .memory = gg_rule_baddbmm},
  {"addbmm", WIDE, .float_only = "addmm_cuda", .memory = gg_rule_vector_product},
  {"addmv", WIDE, .float_only = "addmv_impl_cuda", .memory = gg_rule_vector_product},
  {"dot", WIDE, .float_only = "dot", .memory = gg_rule_vector_product},
  {"vdot", WIDE, .float_only = "dot", .memory = gg_rule_vector_product},
  {"convolution", WIDE | GG_OP_WHOLE, .batched = AT(0), .memory = gg_rule_convolution, .check = gg_check_convolution},
  {"_convolution", WIDE | GG_OP_WHOLE, .batched = AT(0), .memory = gg_rule_convolution},
  {"convolution_backward", WIDE | GG_OP_WHOLE, .batched = AT(0) | AT(1), .memory = gg_rule_convolution_backward},

  /* Reductions, scans and sorts. */
  {"sum", .memory = gg_rule_sum},
  {"nansum", .memory = gg_rule_sum},
  {"mean", .memory = gg_rule_sum},
  {"prod.", .memory = gg_rule_product_of_all},
  {"prod", .memory = gg_rule_sum},
  {"norm", .memory = gg_rule_norm},
  {"linalg_vector_norm", .memory = gg_rule_norm},
  {"amax", .memory = gg_rule_extreme},
  {"amin", .memory = gg_rule_extreme},
  {"max.dim", .memory = gg_rule_extreme_index},
  {"min.dim", .memory = gg_rule_extreme_index},
  {"max.dim_max", .memory = gg_rule_extreme_index},
  {"min.dim_min", .memory = gg_rule_extreme_index},
  {"max", .memory = gg_rule_extreme_of_all},
  {"min", .memory = gg_rule_extreme_of_all},
  {"argmax", .memory = gg_rule_extreme_index},
  {"argmin", .memory = gg_rule_extreme_index},
  {"any", .memory = gg_rule_truth},
  {"all", .memory = gg_rule_truth},
  {"var", .memory = gg_rule_variance},
  {"std", .memory = gg_rule_variance},
  {"var_mean", .memory = gg_rule_variance},
  {"std_mean", .memory = gg_rule_variance},
  {"cumsum", .memory = gg_rule_scan},
  {"cumprod", .memory = gg_rule_scan},
  {"sort", .memory = gg_rule_sort},
  {"topk", .packs = "0"},
  {"embedding_dense_backward", .memory = gg_rule_embedding_backward},
  {"ldexp", GG_OP_WHOLE},
  {"roll", .memory = gg_rule_roll},

  /* Losses. */
  {"mse_loss", GG_OP_UNSTRUCTURED | GG_OP_KEEPS_ITEMS, .packs = "|", .memory = gg_rule_loss},
  {"smooth_l1_loss", GG_OP_UNSTRUCTURED | GG_OP_KEEPS_ITEMS, .packs = "|", .memory = gg_rule_loss},
  {"huber_loss", GG_OP_KEEPS_ITEMS, .memory = gg_rule_loss},
  {"binary_cross_entropy", GG_OP_KEEPS_ITEMS, .memory = gg_rule_binary_cross_entropy, .asserts = "should be between 0 and 1"},
  {"nll_loss_forward", .packs = "01", .check = gg_check_classes, .fault = gg_fault_class},
  {"nll_loss2d_forward", .packs = "01", .fault = gg_fault_class, .nondeterministic = "nll_loss2d_forward_out_cuda_template", .atomics_at = 3},

  /* Images. */
  {"max_pool2d_with_indices", .packs = "*0", .float_only = "max_pool2d_with_indices_out_cuda_frame"},
  {"max_pool2d_with_indices_backward", .packs = "*10"},
  {"avg_pool2d", .packs = "*0", .float_only = "avg_pool2d_out_cuda_frame"},
  {"avg_pool2d_backward", .packs = "*10"},
  {"_adaptive_avg_pool2d_backward", .packs = "*|0", .nondeterministic = "adaptive_avg_pool2d_backward_cuda"},
  {"upsample_nearest2d", .packs = "*0"},
  {"upsample_nearest2d_backward", .packs = "*0"},
  {"upsample_bilinear2d_backward", .packs = "*0"},

  /* Random numbers. The neutral ones reach the core's kernels through PyTorch's stubs. */
  {"bernoulli", GG_OP_NEUTRAL},
  {"cauchy_", GG_OP_NEUTRAL},
  {"exponential_", GG_OP_NEUTRAL},
  {"geometric_", GG_OP_NEUTRAL},
  {"log_normal_", GG_OP_NEUTRAL},
  {"normal", GG_OP_NEUTRAL},
  {"random_", GG_OP_NEUTRAL},
  {"uniform_", GG_OP_NEUTRAL},
  {"multinomial", GG_OP_NEUTRAL, .memory = gg_rule_multinomial},
  {"randperm", .memory = gg_rule_randperm},
  {"poisson", WIDE, .asserts = "invalid Poisson rate", .random_words = 20},
  {"_standard_gamma", WIDE, .random_words = 12},
  {"_sample_dirichlet", WIDE, .random_words = 12, .memory = gg_rule_dirichlet},
  {"binomial", WIDE, .random_words = 44},

  /* Layers. */
  {"_softmax", GG_OP_WIDENS_MIXED, .float_only = "host_softmax", .packs = "0"},
  {"_log_softmax", GG_OP_WIDENS_MIXED, .float_only = "host_softmax", .packs = "0"},
  {"_softmax_backward_data", GG_OP_WIDENS_MIXED, .memory = gg_rule_softmax_backward},
  {"_log_softmax_backward_data", GG_OP_WIDENS_MIXED, .packs = "01"},
  {"native_layer_norm", WIDE, .check = gg_check_layer_norm, .narrowing = "0--", .packs = "0|"},
  {"native_layer_norm_backward", MIXED, .narrowing = "156", .packs = "1|0"},
  {"_fused_rms_norm", MIXED, .narrowing = "0-", .packs = "0|"},
  {"_fused_rms_norm_backward", MIXED, .narrowing = "14", .packs = "1|0"},
  {"native_group_norm", .check = gg_check_group_norm, .memory = gg_rule_group_norm},
  {"native_group_norm_backward", .memory = gg_rule_group_norm_backward},
  {"native_batch_norm", MIXED | GG_OP_SAVES_TO_TRAIN, .check = gg_check_native_batch_norm, .also_written = AT(3) | AT(4), .narrowing = "0--"},
  {"_native_batch_norm_legit", MIXED | GG_OP_SAVES_TO_TRAIN, .check = gg_check_native_batch_norm, .narrowing = "0--"},
  {"_batch_norm_with_update", MIXED, .check = gg_check_batch_norm, .narrowing = "0--"},
  {"native_batch_norm_backward", MIXED, .narrowing = "122", .memory = gg_rule_batch_norm_backward},
  {"batch_norm_backward", MIXED, .narrowing = "122"},
  {"batch_norm_gather_stats", .also_written = AT(3) | AT(4)},
  {"batch_norm_gather_stats_with_counts", .also_written = AT(3) | AT(4)},
  {"batch_norm_update_stats", .also_written = AT(1) | AT(2)},
  {"_thnn_fused_lstm_cell", WIDE},
  {"_thnn_fused_lstm_cell_backward_impl", WIDE, .narrowing = "444"},
  {"_thnn_fused_gru_cell", WIDE},
  {"_thnn_fused_gru_cell_backward", WIDE},
  {"_ctc_loss", .waits = gg_waits_if_any, .host_allowed = AT(1) | AT(2) | AT(3)},
  {"_ctc_loss_backward", .waits = gg_waits_if_any, .host_allowed = AT(2) | AT(3) | AT(4), .nondeterministic = "ctc_loss_backward_gpu", .deterministic_from = 216},

  /* Dtypes that only one of CUDA and the CPU has. */
  {"avg_pool3d", WIDE, .float_only = "avg_pool3d_out_cuda"},
  {"max_pool3d_with_indices", .float_only = "max_pool3d_with_indices_out_frame"},
  {"_upsample_bilinear2d_aa", WIDE},
  {"_upsample_bilinear2d_aa_backward", WIDE, .nondeterministic = "upsample_bilinear2d_aa_backward_out_cuda"},
  {"_upsample_bicubic2d_aa", WIDE},
  {"_upsample_bicubic2d_aa_backward", WIDE, .nondeterministic = "upsample_bicubic2d_aa_backward_out_cuda"},
  {"multi_margin_loss", WIDE, .asserts = "target out of range"},
  {"multi_margin_loss_backward", WIDE},
  {"multilabel_margin_loss_forward", WIDE},
  {"multilabel_margin_loss_backward", WIDE},
  {"igamma", .float_only = "igamma_cuda", .lacks_half = true},
  {"igammac", .float_only = "igammac_cuda", .lacks_half = true},
  {"native_dropout_backward", .float_only = "masked_scale"},
  {"sparse_sampled_addmm", WIDE},
  {"conj_physical.out", WIDE},
  {"_fft_r2c", WIDE, .check = gg_check_fft},
  {"_fft_c2r", WIDE, .check = gg_check_fft},
  {"_fft_c2c", WIDE, .check = gg_check_fft},
  {"_scaled_mm", .check = gg_check_fp8},
  {"_scaled_mm_v2", .check = gg_check_fp8_v2},

  /* Assertions about values. */
  {"_assert_async", GG_OP_JUDGES, .fault = gg_fault_assertion},
  {"max_unpool2d", .asserts = "invalid max index"},
  {"max_unpool3d", .asserts = "invalid max index"},
  {"linalg_ldl_solve", GG_OP_JUDGES}, /* LAPACK trusts its pivots */
  {"_amp_foreach_non_finite_check_and_unscale_", GG_OP_JUDGES},

  /* Gradients that are added up with atomics. */
  {"_adaptive_avg_pool3d_backward", .nondeterministic = "adaptive_avg_pool3d_backward_cuda"},
  {"max_pool3d_with_indices_backward", .nondeterministic = "max_pool3d_with_indices_backward_cuda"},
  {"adaptive_max_pool2d_backward", .nondeterministic = "adaptive_max_pool2d_backward_cuda"},
  {"avg_pool3d_backward", WIDE, .nondeterministic = "avg_pool3d_backward_cuda"},
  {"fractional_max_pool2d_backward", .nondeterministic = "fractional_max_pool2d_backward_cuda"},
  {"fractional_max_pool3d_backward", .nondeterministic = "fractional_max_pool3d_backward_cuda"},
  {"grid_sampler_2d_backward", .nondeterministic = "grid_sampler_2d_backward_cuda"},
  {"grid_sampler_3d_backward", .nondeterministic = "grid_sampler_3d_backward_cuda"},
  {"reflection_pad1d_backward", .nondeterministic = "reflection_pad1d_backward_out_cuda"},
  {"reflection_pad3d_backward", .nondeterministic = "reflection_pad3d_backward_out_cuda"},
  {"replication_pad1d_backward", .nondeterministic = "replication_pad1d_backward_cuda"},
  {"replication_pad2d_backward", .nondeterministic = "replication_pad2d_backward_cuda"},
  {"replication_pad3d_backward", .nondeterministic = "replication_pad3d_backward_cuda"},
  {"upsample_linear1d_backward", .nondeterministic = "upsample_linear1d_backward_out_cuda"},
  {"upsample_bicubic2d_backward", .nondeterministic = "upsample_bicubic2d_backward_out_cuda"},
  {"upsample_trilinear3d_backward", .nondeterministic = "upsample_trilinear3d_backward_out_cuda"},

  /* Attention. */
  {"_scaled_dot_product_flash_attention", GG_OP_DRAWS, .memory = gg_rule_flash},
  {"_scaled_dot_product_flash_attention_backward", .memory = gg_rule_flash_backward},
  {"_scaled_dot_product_efficient_attention", GG_OP_DRAWS, .host_results = gg_efficient_host_results, .memory = gg_rule_efficient},
  {"_scaled_dot_product_efficient_attention_backward", .host_allowed = AT(7) | AT(8), .memory = gg_rule_efficient_backward},
  {"_scaled_dot_product_cudnn_attention", GG_OP_DRAWS},
};
/* clang-format on */

static bool names(const char *row, const char *name, const char *overload) {
  size_t length = strcspn(row, ".");
  if (strncmp(row, name, length) != 0 || (name[length] && strcmp(name + length, "_") != 0))
    return false;
  return !row[length] || !strcmp(row + length + 1, overload);
}

const gg_operator *gg_operator_find(const char *name, const char *overload) {
  static const gg_operator ordinary = {"", .random_words = 4};
  for (size_t i = 0; i < GG_COUNTOF(operators); i++)
    if (*name == *operators[i].name && names(operators[i].name, name, overload))
      return &operators[i];
  return &ordinary;
}

bool gg_operator_builds_layout(const char *name) {
  static const char *const beginnings[] = {"empty",
                                           "resize_",
                                           "sparse_resize_",
                                           "copy_",
                                           "_to_copy",
                                           "clone",
                                           "zero_",
                                           "_coalesced_",
                                           "_sparse_coo_tensor_with_dims",
                                           "sparse_dim",
                                           "dense_dim",
                                           "_dim",
                                           "_nnz",
                                           "is_coalesced",
                                           "is_same_size",
                                           "_nested_tensor_size",
                                           "_nested_tensor_strides",
                                           "_nested_tensor_storage_offsets"};
  for (size_t i = 0; i < GG_COUNTOF(beginnings); i++)
    if (!strncmp(name, beginnings[i], strlen(beginnings[i]))) return true;
  return false;
}
