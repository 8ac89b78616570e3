// CUDA's fused attention kernels. All three compute the same thing here, in float32; they differ in
// the layout of what they return and in what they save for backward.
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>

#include <ATen/ops/empty_like.h>
#include <c10/util/strides.h>

#include "adapters.hpp"

namespace ghostgpu {
namespace {

using at::Tensor;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Tensors are [batch, head, position, feature].
struct Attention {
  Tensor query, key, value, bias;
  double dropout, scale;
  bool causal = false;
  int64_t diagonal = 0;  // of the causal mask
  int64_t window = 0;    // if not 0, how many keys a query sees, up to the diagonal
  gg_generator_state random{};

  Attention(const Arguments& arguments, Tensor queries, Tensor keys, Tensor values)
      : query(std::move(queries)),
        key(std::move(keys)),
        value(std::move(values)),
        dropout(arguments["dropout_p"].toDouble()),
        scale(arguments["scale"].toOptional<double>().value_or(1 / std::sqrt(query.size(3)))) {}

  Attention(const Arguments& arguments, bool causal_from_end)
      : Attention(arguments, arguments.tensor("query"), arguments.tensor("key"),
                  arguments.tensor("value")) {
    bias = wide(arguments.tensor("attn_bias"));
    causal = arguments["is_causal"].toBool();
    if (causal && causal_from_end) diagonal = key.size(2) - query.size(2);
    if (bias.defined())
      bias = bias.expand({query.size(0), query.size(1), query.size(2), key.size(2)});
    // Flash attention, whose mask counts from the end, takes 32 words for each head.
    if (dropout > 0 && arguments.generator)
      random = gg_generator_advance(
          arguments.generator,
          query.size(0) * query.size(1) * (causal_from_end ? 32 : query.size(2) * key.size(2)));
  }

  bool cpu_can_fuse() const {
    return query.is_cpu() && dropout == 0 && diagonal == 0 && !window &&
           query.size(3) == value.size(3) && query.numel() && key.numel();
  }
  std::optional<Tensor> optional_bias() const {
    return bias.defined() ? std::optional(bias) : std::nullopt;
  }
  int64_t group() const { return query.size(1) / key.size(1); }

  // The unfused path goes head by head, to keep only one score matrix in memory.
  Tensor scores(int64_t b, int64_t h) const {
    Tensor result = query[b][h].mm(key[b][h / group()].t()).mul_(scale);
    if (bias.defined()) result.add_(bias[b][h]);
    if (causal)
      result.masked_fill_(result.new_ones(result.sizes(), c10::kBool).triu_(diagonal + 1),
                          -kInfinity);
    if (window > 0)
      result.masked_fill_(result.new_ones(result.sizes(), c10::kBool).tril_(diagonal - window),
                          -kInfinity);
    return result;
  }

  Tensor dropout_factors(const Tensor& like, const at::Generator& generator) const {
    return like.new_empty(like.sizes(), like.options().device(c10::kCPU))
        .uniform_(0, 1, generator)
        .ge_(dropout)
        .mul_(dropout < 1 ? 1 / (1 - dropout) : 0)
        .to(like.device());
  }

  using Results = std::array<Tensor, 4>;
  using Cut = c10::function_ref<Tensor(const Tensor&)>;
  using Compute = c10::function_ref<Results(const Attention& piece, Cut cut, const at::Generator&)>;

  Attention mapped(Cut cut) const {
    Attention piece = *this;
    for (Tensor* tensor : {&piece.query, &piece.key, &piece.value, &piece.bias})
      if (tensor->defined()) *tensor = cut(*tensor);
    return piece;
  }

  // On the device of --compute if a head is large enough, which then takes the unfused path.
  Results anywhere(Compute compute, Cut cut, const at::Generator& generator) const {
    const auto size = [](const Tensor& tensor, int dim) {
      return static_cast<double>(tensor.size(dim));
    };
    const double features = size(query, 3) + size(value, 3);
    if (!computes_elsewhere() || !gg_is_worth_moving(size(query, 2) * size(key, 2) * features,
                                                     (size(query, 2) + size(key, 2)) * features))
      return compute(*this, cut, generator);
    // If it fails half-way, the host must draw the same numbers again.
    const at::Generator copy = generator.defined() ? generator.clone() : generator;
    const auto there = [&](c10::Device device) {
      const Results made = compute(
          mapped([&](const Tensor& tensor) { return tensor.to(device); }),
          [&](const Tensor& tensor) { return cut(tensor).to(device); }, copy);
      return Stack(made.begin(), made.end());
    };
    Stack made;
    if (!try_elsewhere("attention", query.scalar_type(), there, made))
      return compute(*this, cut, generator);
    if (copy.defined()) at::Generator(generator).set_state(copy.get_state());
    return {made[0].toTensor(), made[1].toTensor(), made[2].toTensor(), made[3].toTensor()};
  }

  // Widens half precision a few batches or heads at a time. The first `rounded` results are then
  // narrowed again; the others stay float32.
  Results in_pieces(size_t rounded, Compute compute) const {
    const at::Generator generator = dropout > 0 ? host_generator(random) : at::Generator();
    const int64_t batches = query.size(0), heads = key.size(1);
    if (query.itemsize() >= 4)
      return anywhere(compute, [](const Tensor& tensor) { return tensor; }, generator);
    const int64_t items = query.numel() + key.numel() + value.numel();
    const auto widen = [](const Tensor& tensor) { return wide(tensor); };
    if (items <= kWidenedItems) return mapped(widen).anywhere(compute, widen, generator);

    const int64_t most = std::max<int64_t>(kWidenedItems * batches * heads / items, 1);
    const int64_t head_step = std::min(most, heads), batch_step = most / head_step;
    Results whole;
    for (int64_t b = 0; b < batches; b += batch_step) {
      for (int64_t h = 0; h < heads; h += head_step) {
        const auto part = [&](const Tensor& tensor) {
          const int64_t each = tensor.size(1) / heads;
          return tensor.slice(0, b, b + batch_step).slice(1, h * each, (h + head_step) * each);
        };
        const auto cut = [&](const Tensor& tensor) { return wide(part(tensor)); };
        const Attention piece = mapped(cut);
        const Results results = piece.anywhere(compute, cut, generator);
        for (size_t i = 0; i < results.size() && results[i].defined(); i++) {
          c10::DimVector sizes(results[i].sizes());
          sizes[0] = batches;
          sizes[1] = sizes[1] / piece.key.size(1) * heads;
          if (!whole[i].defined()) whole[i] = (i < rounded ? query : results[i]).new_empty(sizes);
          part(whole[i]).copy_(results[i]);
        }
      }
    }
    return whole;
  }

  std::tuple<Tensor, Tensor> blank_results() const {
    return {query.new_empty({query.size(0), query.size(1), query.size(2), value.size(3)}),
            query.new_empty(query.sizes().slice(0, 3),
                            c10::promoteTypes(query.scalar_type(), c10::kFloat))};
  }

  // The output and the log-sum-exp of each row.
  std::tuple<Tensor, Tensor> forward() const {
    if (query.is_meta()) return blank_results();
    const Results results =
        in_pieces(1, [](const Attention& piece, Cut, const at::Generator& generator) {
          const auto [output, sums] = piece.attend(generator);
          return Results{output, sums};
        });
    return {results[0], results[1]};
  }

  // The gradients of the query, key, value and, if wanted, bias.
  Results backward(const Tensor& grad, const Tensor& output, const Tensor& saved,
                   bool of_bias) const {
    if (query.is_meta()) return {query, key, value, bias};
    const Tensor sums = saved.flatten(2).narrow(2, 0, query.size(2));
    return in_pieces(3, [&](const Attention& piece, Cut cut, const at::Generator& generator) {
      return piece.gradients(cut(grad), cut(output), cut(sums), of_bias, generator);
    });
  }
  Results backward(const Arguments& arguments, const Tensor& grad, bool of_bias) const {
    return backward(grad, arguments.tensor("out"), arguments.tensor("logsumexp"), of_bias);
  }

  std::tuple<Tensor, Tensor> attend(const at::Generator& generator) const {
    if (cpu_can_fuse())
      return at::_scaled_dot_product_flash_attention_for_cpu(query, key, value, 0, causal,
                                                             optional_bias(), scale);
    const auto [output, sums] = blank_results();
    for (int64_t b = 0; b < query.size(0); b++) {
      for (int64_t h = 0; h < query.size(1); h++) {
        const Tensor weights = scores(b, h), sum = weights.logsumexp(1);
        sum.masked_fill_(sum.eq(-kInfinity), 0);  // a fully masked row gives zeros
        weights.sub_(sum.unsqueeze(1)).exp_();
        if (dropout > 0) weights.mul_(dropout_factors(weights, generator));
        output[b][h].copy_(weights.mm(value[b][h / group()]));
        sums[b][h].copy_(sum);
      }
    }
    return {output, sums};
  }

  Results gradients(const Tensor& grad, const Tensor& output, const Tensor& sums, bool of_bias,
                    const at::Generator& generator) const {
    if (cpu_can_fuse() && !of_bias) {
      const auto [q, k, v] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
          grad, query, key, value, output, sums, 0, causal, optional_bias(), scale);
      return {q, k, v};
    }
    std::array<Tensor, 4> grads{query.new_zeros(query.sizes()), key.new_zeros(key.sizes()),
                                value.new_zeros(value.sizes())};
    if (of_bias) grads[3] = bias.new_empty(bias.sizes());
    for (int64_t b = 0; b < query.size(0); b++) {
      for (int64_t h = 0; h < query.size(1); h++) {
        const int64_t shared = h / group();
        const Tensor weights = scores(b, h).sub_(sums[b][h].unsqueeze(1)).exp_();
        const Tensor of_scores = grad[b][h].mm(value[b][shared].t());
        Tensor kept = weights;
        if (dropout > 0) {
          const Tensor factors = dropout_factors(weights, generator);
          of_scores.mul_(factors);
          kept = weights.mul(factors);
        }
        of_scores.sub_(grad[b][h].mul(output[b][h]).sum(1, true)).mul_(weights);
        grads[0][b][h].addmm_(of_scores, key[b][shared], 1, scale);
        grads[1][b][shared].addmm_(of_scores.t(), query[b][h], 1, scale);
        grads[2][b][shared].addmm_(kept.t(), grad[b][h]);
        if (of_bias) grads[3][b][h].copy_(of_scores);
      }
    }
    return grads;
  }
};

// A result, with its positions outside its heads in memory. The CPU's fused kernel gives them so.
Tensor position_major(const Tensor& tensor, c10::ScalarType dtype) {
  const Tensor swapped = tensor.transpose(1, 2);
  const bool is_so =
      tensor.is_cpu() && tensor.scalar_type() == dtype &&
      swapped.strides() == c10::IntArrayRef(c10::contiguous_strides(swapped.sizes())) &&
      tensor.storage().nbytes() == tensor.nbytes();
  if (is_so) return tensor;
  return swapped.new_empty(swapped.sizes(), dtype).copy_(swapped).transpose(1, 2);
}

// A copy with the dtype of `like`, and its dimensions in the same order in memory.
Tensor laid_out_like(const Tensor& tensor, const Tensor& like) {
  if (like.sizes() == tensor.sizes()) return at::empty_like(like).copy_(tensor);
  if (like.stride(1) < like.stride(2)) return position_major(tensor, like.scalar_type());
  return like.new_empty(tensor.sizes()).copy_(tensor);
}

Tensor words(const Tensor& like, c10::IntArrayRef sizes, std::initializer_list<uint64_t> values,
             c10::ScalarType dtype) {
  Tensor tensor = like.new_empty(sizes, dtype);
  if (!tensor.is_meta())
    std::copy(values.begin(), values.end(), static_cast<uint64_t*>(tensor.data_ptr()));
  return tensor;
}

uint64_t word(const Tensor& tensor, int index = 0) {
  return tensor.is_meta() ? 0 : static_cast<const uint64_t*>(tensor.const_data_ptr())[index];
}

Stack flash_forward(const Arguments& arguments) {
  const Attention attention(arguments, true);
  const Tensor query = arguments.tensor("query");
  const auto [output, sums] = attention.forward();
  return {laid_out_like(output, query),
          sums.contiguous(),
          Tensor(),
          Tensor(),
          query.size(2),
          attention.key.size(2),
          words(query, {2}, {attention.random.seed, attention.random.offset}, c10::kUInt64),
          words(query, {}, {0}, c10::kUInt64),
          query.new_empty({0})};
}

Stack like_inputs(const Arguments& arguments, const std::array<Tensor, 4>& grads) {
  return {laid_out_like(grads[0], arguments.tensor("query")),
          laid_out_like(grads[1], arguments.tensor("key")),
          laid_out_like(grads[2], arguments.tensor("value"))};
}

Stack flash_backward(const Arguments& arguments) {
  if (!arguments.tensor("grad_out").defined()) return {Tensor(), Tensor(), Tensor()};
  Attention attention(arguments, true);
  const Tensor state = arguments.tensor("philox_seed");
  if (attention.dropout > 0) attention.random = {word(state, 0), word(state, 1)};
  return like_inputs(arguments, attention.backward(arguments, arguments.tensor("grad_out"), false));
}

gg_generator_state saved_state(const Arguments& arguments) {
  if (arguments["dropout_p"].toDouble() <= 0) return {};
  return {word(arguments.tensor("philox_seed")), word(arguments.tensor("philox_offset"))};
}

Attention with_saved_state(const Arguments& arguments) {
  Attention attention(arguments, false);
  attention.random = saved_state(arguments);
  return attention;
}

int64_t padded_rows(int64_t queries) { return (queries + 31) / 32 * 32; }

Stack efficient_forward(const Arguments& arguments) {
  const Attention attention(arguments, false);
  const Tensor query = arguments.tensor("query");
  const auto [output, sums] = attention.forward();
  const int64_t rows = arguments["compute_log_sumexp"].toBool() ? padded_rows(query.size(2)) : 0;
  const Tensor padded = sums.new_full({query.size(0), query.size(1), rows}, kInfinity);
  if (rows) padded.narrow(2, 0, query.size(2)).copy_(sums);
  return {position_major(output, query.scalar_type()), padded,
          words(query, {}, {attention.random.seed}, c10::kLong),
          words(query, {}, {attention.random.offset}, c10::kLong)};
}

Tensor with_padded_rows(const Tensor& tensor, c10::ScalarType dtype) {
  std::vector<int64_t> sizes = tensor.sizes().vec();
  sizes.back() = (sizes.back() + 15) / 16 * 16;
  return tensor.new_empty(sizes, dtype).narrow(-1, 0, tensor.size(-1)).copy_(tensor);
}

Stack efficient_backward(const Arguments& arguments) {
  const Tensor grad = arguments.tensor("grad_out_"), bias = arguments.tensor("attn_bias");
  if (!grad.defined()) return {Tensor(), Tensor(), Tensor(), Tensor()};
  const bool of_bias = bias.defined() && arguments["grad_input_mask"].toBoolList()[3];
  const auto grads = with_saved_state(arguments).backward(arguments, grad, of_bias);
  const c10::ScalarType dtype = arguments.tensor("query").scalar_type();
  return {position_major(grads[0], dtype), position_major(grads[1], dtype),
          position_major(grads[2], dtype),
          of_bias ? with_padded_rows(grads[3].sum_to_size(bias.sizes()), dtype) : Tensor()};
}

Stack cudnn_forward(const Arguments& arguments) {
  const Attention attention(arguments, false);
  const Tensor query = arguments.tensor("query");
  const auto [output, sums] = attention.forward();
  return {laid_out_like(output, query),
          arguments["compute_log_sumexp"].toBool() ? sums.contiguous().unsqueeze(3) : Tensor(),
          Tensor(),
          Tensor(),
          query.size(2),
          attention.key.size(2),
          words(query, {}, {attention.random.seed}, c10::kLong),
          words(query, {}, {attention.random.offset}, c10::kLong),
          Tensor()};
}

Stack cudnn_backward(const Arguments& arguments) {
  if (!arguments.tensor("grad_out").defined()) return {Tensor(), Tensor(), Tensor()};
  return like_inputs(arguments, with_saved_state(arguments).backward(
                                    arguments, arguments.tensor("grad_out"), false));
}

// ---- Memory-efficient attention as it is called directly: [batch, position, head, feature] ----

// Where the sequences lie, which may be end to end, and where their saved sums do.
class Batch {
 public:
  explicit Batch(const Arguments& arguments)
      : arguments_(arguments),
        query_starts_(arguments.tensor("cu_seqlens_q")),
        key_starts_(arguments.tensor("cu_seqlens_k")),
        keys_used_(arguments.tensor("seqlen_k")),
        query(arguments.tensor("query")) {
    const Tensor key = arguments.tensor("key"), value = arguments.tensor("value");
    TORCH_CHECK(query.dim() == 4 && key.dim() == 4 && value.dim() == 4,
                "query, key and value must have 4 dimensions");
    TORCH_CHECK(query.size(0) == key.size(0) && query.size(2) == key.size(2) &&
                    query.size(3) == key.size(3) &&
                    key.sizes().slice(0, 3) == value.sizes().slice(0, 3),
                "the shapes of query, key and value do not match");
    TORCH_CHECK(query.is_floating_point() && query.itemsize() <= 4,
                "cutlassF: no kernel found to launch!");
    for (const Tensor& each : {query, key, value, arguments.tensor("bias")})
      TORCH_CHECK(!each.defined() || (each.dtype() == query.dtype() && each.stride(-1) == 1),
                  "query, key, value and bias must have one dtype, and contiguous last dimensions");
    TORCH_CHECK(query_starts_.defined() == key_starts_.defined() &&
                    (!is_joined() || (query.size(0) == 1 && arguments["max_seqlen_q"].isInt() &&
                                      query_starts_.sizes() == key_starts_.sizes())),
                "cu_seqlens_q needs as many cu_seqlens_k, max_seqlen_q and a batch size of 1");
    for (const Tensor& each : {query_starts_, key_starts_, keys_used_})
      TORCH_CHECK(!each.defined() || (each.dtype() == c10::kInt && each.dim() == 1),
                  "the sequences' lengths must be a vector of int32");
  }

  bool is_joined() const { return query_starts_.defined(); }
  int64_t size() const { return is_joined() ? query_starts_.size(0) - 1 : query.size(0); }
  int64_t computed() const { return query.is_meta() ? 0 : size(); }
  int64_t most_queries() const {
    return is_joined() ? arguments_["max_seqlen_q"].toInt() : query.size(1);
  }

  // These give [1, head, position, feature].
  Tensor queries(const Tensor& all, int64_t b) const { return cut(all, query_starts_, b); }
  Tensor keys(const Tensor& all, int64_t b) const {
    const Tensor held = cut(all, key_starts_, b);
    return keys_used_.defined() ? held.narrow(2, 0, keys_used_[b].item<int64_t>()) : held;
  }
  Tensor pairs(const Tensor& all, const Attention& one, int64_t b) const {
    return all.narrow(0, is_joined() ? 0 : b, 1)
        .narrow(2, 0, one.query.size(2))
        .narrow(3, 0, one.key.size(2));
  }

  Attention sequence(int64_t b, gg_generator_state random) const {
    enum { kNoMask, kFromStart, kFromEnd };
    const int64_t mask = arguments_["custom_mask_type"].toInt();
    Attention one(arguments_, queries(query, b), keys(arguments_.tensor("key"), b),
                  keys(arguments_.tensor("value"), b));
    if (const Tensor bias = arguments_.tensor("bias"); bias.defined())
      one.bias = wide(pairs(bias, one, b));
    one.causal = mask != kNoMask;
    one.diagonal = mask == kFromEnd ? one.key.size(2) - one.query.size(2) : 0;
    one.window = arguments_["window_size"].toOptional<int64_t>().value_or(0);
    one.random = {random.seed + b, random.offset};
    return one;
  }

 private:
  static Tensor cut(const Tensor& all, const Tensor& starts, int64_t b) {
    if (!starts.defined()) return all.narrow(0, b, 1).transpose(1, 2);
    const auto first = starts[b].item<int64_t>();
    return all.narrow(1, first, starts[b + 1].item<int64_t>() - first).transpose(1, 2);
  }

  const Arguments& arguments_;
  Tensor query_starts_, key_starts_, keys_used_;

 public:
  const Tensor query;
};

Stack sequences_forward(const Arguments& arguments) {
  const Batch batch(arguments);
  const Tensor &query = batch.query, value = arguments.tensor("value");
  const int64_t heads = query.size(2), keys = batch.is_joined() ? 0 : value.size(1),
                rows = arguments["compute_log_sumexp"].toBool() ? padded_rows(batch.most_queries())
                                                                : 0;
  gg_generator_state random{};
  if (arguments["dropout_p"].toDouble() > 0 && arguments.generator)
    random = gg_generator_advance(arguments.generator,
                                  query.size(0) * heads * query.size(1) * value.size(1));
  const Tensor output = query.new_zeros({query.size(0), query.size(1), heads, value.size(3)}),
               sums = query.new_full({batch.size(), heads, rows}, kInfinity, c10::kFloat);
  for (int64_t b = 0; b < batch.computed(); b++) {
    const auto [own, own_sums] = batch.sequence(b, random).forward();
    batch.queries(output, b).copy_(own);
    if (rows) sums[b].narrow(1, 0, own.size(2)).copy_(own_sums[0]);
  }
  return {output,
          sums,
          words(query, {}, {random.seed}, c10::kLong),
          words(query, {}, {random.offset}, c10::kLong),
          batch.most_queries(),
          arguments["max_seqlen_k"].toOptional<int64_t>().value_or(keys)};
}

Stack sequences_backward(const Arguments& arguments) {
  const Tensor grad = arguments.tensor("grad_out_"), bias = arguments.tensor("bias");
  if (!grad.defined()) return {Tensor(), Tensor(), Tensor(), Tensor()};
  const Batch batch(arguments);
  const bool of_bias = bias.defined() && arguments["bias_requires_grad"].toBool();
  const auto zeros = [&](const char* name) {
    return grad.new_zeros(arguments.tensor(name).sizes());
  };
  const Tensor of_query = zeros("query"), of_key = zeros("key"), of_value = zeros("value"),
               of_pairs = of_bias ? with_padded_rows(zeros("bias"), grad.scalar_type()) : Tensor();
  for (int64_t b = 0; b < batch.computed(); b++) {
    const Attention one = batch.sequence(b, saved_state(arguments));
    const auto grads =
        one.backward(batch.queries(grad, b), batch.queries(arguments.tensor("out"), b),
                     arguments.tensor("logsumexp").narrow(0, b, 1), of_bias);
    batch.queries(of_query, b).copy_(grads[0]);
    batch.keys(of_key, b).copy_(grads[1]);
    batch.keys(of_value, b).copy_(grads[2]);
    if (of_bias) batch.pairs(of_pairs, one, b).copy_(grads[3]);
  }
  return {of_query, of_key, of_value, of_pairs};
}

}  // namespace

void install_attention() {
  adapt("_scaled_dot_product_flash_attention", "", flash_forward);
  adapt("_scaled_dot_product_flash_attention_backward", "", flash_backward);
  adapt("_scaled_dot_product_efficient_attention", "", efficient_forward);
  adapt("_scaled_dot_product_efficient_attention_backward", "", efficient_backward);
  adapt("_scaled_dot_product_cudnn_attention", "", cudnn_forward);
  adapt("_scaled_dot_product_cudnn_attention_backward", "", cudnn_backward);
  adapt("_efficient_attention_forward", "", sequences_forward);
  adapt("_efficient_attention_backward", "", sequences_backward);
  install_attention_choice();
}

}  // namespace ghostgpu
