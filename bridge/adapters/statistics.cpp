// Batch norm, and its steps, which SyncBatchNorm runs one by one with collectives between them.
#include <ATen/ops/native_batch_norm.h>

#include "adapters.hpp"

namespace ghostgpu {
namespace {

std::vector<int64_t> all_but_channels(const at::Tensor& input) {
  std::vector<int64_t> dims{0};
  for (int64_t dim = 2; dim < input.dim(); dim++) dims.push_back(dim);
  return dims;
}

// A figure for each channel, shaped to broadcast over the input; `absent` if it is not given.
at::Tensor by_channel(const Arguments& arguments, const char* name, double absent = 0) {
  const at::Tensor input = arguments.tensor("input"), figures = wide(arguments.tensor(name));
  std::vector<int64_t> sizes(input.dim() - 1, 1);
  sizes[0] = -1;
  return figures.defined() ? figures.reshape(sizes) : input.new_full({}, absent);
}

at::Tensor centred(const Arguments& arguments) {
  return wide(arguments.tensor("input")).sub(by_channel(arguments, "mean"));
}

// Each channel's mean and uncorrected variance. The CPU's own kernels take them an item at a time.
std::pair<at::Tensor, at::Tensor> moments(const at::Tensor& input) {
  const at::Tensor mean = input.new_empty({input.size(1)}), variance = mean.new_empty(mean.sizes());
  if (input.is_meta()) return {mean, variance};
  c10::DimVector sizes(input.dim(), 1), strides = sizes;
  sizes[1] = input.size(1);
  const gg_tensor in = value_of(input).tensor;
  const gg_tensor means{mean.data_ptr(), in.dtype, in.rank, sizes.data(), strides.data()},
      variances{variance.data_ptr(), in.dtype, in.rank, sizes.data(), strides.data()};
  check(gg_host_moments(&means, &variances, &in));
  return {mean, variance};
}

void update_running(const Arguments& arguments, const at::Tensor& mean,
                    const at::Tensor& variance) {
  const double momentum = arguments["momentum"].toDouble();
  for (const auto& [name, value] : {std::pair{"running_mean", mean}, {"running_var", variance}})
    if (const at::Tensor running = arguments.tensor(name); running.defined())
      running.copy_(wide(running).mul(1 - momentum).add_(value, momentum));
}

Stack statistics(const Arguments& arguments) {
  const auto [mean, variance] = moments(wide(arguments.tensor("input")));
  return {mean, variance.add_(arguments["eps"].toDouble()).rsqrt_()};
}

// A large batch is normalised as in inference, with its own statistics.
Stack batch_norm(const Arguments& arguments) {
  constexpr int64_t kFewestItems = 1 << 15;
  const at::Tensor input = arguments.tensor("input");
  const double epsilon = arguments["eps"].toDouble();
  const auto run = [&](const at::Tensor& mean, const at::Tensor& variance, bool training) {
    return at::native_batch_norm(input, arguments.tensor("weight"), arguments.tensor("bias"), mean,
                                 variance, training, arguments["momentum"].toDouble(), epsilon);
  };
  const at::Tensor running[] = {arguments.tensor("running_mean"), arguments.tensor("running_var")};
  const bool training = arguments["training"].toBool();
  const auto is_usual = [&](const at::Tensor& figures) {
    return !figures.defined() || figures.dtype() == input.dtype();
  };
  if (!training || input.numel() < kFewestItems || input.dim() < 2 || input.itemsize() < 4 ||
      !input.is_floating_point() || !std::ranges::all_of(running, is_usual)) {
    const auto [output, mean, scale] = run(running[0], running[1], training);
    return {output, mean, scale};
  }
  const auto [mean, variance] = moments(input);
  const at::Tensor output = std::get<0>(run(mean, variance, false));
  const auto count = static_cast<double>(input.numel()) / static_cast<double>(input.size(1));
  update_running(arguments, mean, variance.mul(count / (count - 1)));
  return {output, mean, variance.add_(epsilon).rsqrt_()};
}

// Joins the statistics of several batches, one in each row.
Stack gather_statistics(const Arguments& arguments) {
  const at::Tensor means = wide(arguments.tensor("mean")), given = arguments.tensor("counts");
  const at::Tensor counts = given.defined()
                                ? given.to(means.scalar_type()).unsqueeze(1)
                                : means.new_full({means.size(0), 1}, arguments["count"].toInt());
  const double epsilon = arguments["eps"].toDouble();
  const at::Tensor total = counts.sum(), mean = means.mul(counts).sum(0).div_(total);
  const at::Tensor spread =
      wide(arguments.tensor("invstd")).pow(-2).sub_(epsilon).add_(means.sub(mean).square_());
  const at::Tensor squares = spread.mul_(counts).masked_fill_(counts.eq(0), 0).sum(0);
  update_running(arguments, mean, squares.div(total.sub(1)));
  return {mean, squares.div(total).add_(epsilon).rsqrt_()};
}

Stack normalise(const Arguments& arguments) {
  const at::Tensor scaled = centred(arguments)
                                .mul_(by_channel(arguments, "invstd"))
                                .mul_(by_channel(arguments, "weight", 1));
  return {scaled.add_(by_channel(arguments, "bias")).to(arguments.tensor("input").scalar_type())};
}

Stack backward_sums(const Arguments& arguments) {
  const at::Tensor grad = wide(arguments.tensor("grad_out")), weight = arguments.tensor("weight");
  const auto dims = all_but_channels(grad);
  const at::Tensor sum = grad.sum(dims), against_input = centred(arguments).mul_(grad).sum(dims);
  const c10::ScalarType dtype = (weight.defined() ? weight : sum).scalar_type();
  const auto if_wanted = [&](const char* name, const at::Tensor& value) {
    return arguments[name].toBool() ? value : at::Tensor();
  };
  return {if_wanted("input_g", sum), if_wanted("input_g", against_input),
          if_wanted("weight_g", against_input.mul(arguments.tensor("invstd")).to(dtype)),
          if_wanted("bias_g", sum.to(dtype, false, true))};
}

Stack backward_input(const Arguments& arguments) {
  const at::Tensor count = arguments.tensor("count").sum(), scale = by_channel(arguments, "invstd");
  const at::Tensor shared = centred(arguments)
                                .mul_(scale.square().mul(by_channel(arguments, "sum_dy_xmu")))
                                .add_(by_channel(arguments, "sum_dy"));
  const at::Tensor grad = shared.div_(count).neg_().add_(arguments.tensor("grad_out"));
  return {grad.mul_(scale)
              .mul_(by_channel(arguments, "weight", 1))
              .to(arguments.tensor("input").scalar_type())};
}

}  // namespace

void install_statistics() {
  adapt("native_batch_norm", "", batch_norm);
  adapt("batch_norm_stats", "", statistics);
  adapt("batch_norm_gather_stats", "", gather_statistics);
  adapt("batch_norm_gather_stats_with_counts", "", gather_statistics);
  adapt("batch_norm_elemt", "", normalise);
  adapt("batch_norm_elemt", "out", normalise);
  adapt("batch_norm_backward_reduce", "", backward_sums);
  adapt("batch_norm_backward_elemt", "", backward_input);
}

}  // namespace ghostgpu
