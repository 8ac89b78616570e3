// Random operators. For most, PyTorch's device-neutral code checks the arguments and then calls a
// stub, whose CUDA slot is filled here. Nothing in this file is left to the CPU's generator.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/native/UnaryOps.h>

#include "kernels.hpp"

// PyTorch's signatures pass generators by value.
// NOLINTBEGIN(performance-unnecessary-value-param)
namespace ghostgpu {
namespace {

using OptionalGenerator = std::optional<at::Generator>;

// The destination of a draw.
struct Drawn {
  // `kernel` is the name in CUDA's message for a dtype that is not `supported`.
  Drawn(const at::TensorBase& tensor, const OptionalGenerator& from, const char* name,
        const char* kernel, bool supported)
      : out(output_of(Tensor(tensor))),
        target{current_stream(tensor.device().index()), name},
        generator(generator_of(from, tensor.device().index())) {
    TORCH_CHECK_NOT_IMPLEMENTED(supported, '"', kernel, "\" not implemented for '",
                                tensor.scalar_type(), "'");
    TORCH_CHECK(out.data || !tensor.numel(),
                "The tensor has a non-zero number of elements, but its data is not allocated yet.");
  }

  void fill(gg_distribution distribution, double a, double b = 0) const {
    check(gg_random(target, generator, distribution, &out, a, b));
  }

  gg_tensor out;
  gg_target target;
  gg_generator* generator;
};

bool is_known(const at::TensorBase& tensor) {
  return dtype_of(tensor.scalar_type()) != GG_OTHER_DTYPE;
}
bool is_real(const at::TensorBase& tensor) {
  return is_known(tensor) && tensor.is_floating_point();
}

void draw_integers(at::TensorIteratorBase& items, uint64_t span, int64_t low,
                   OptionalGenerator generator) {
  const at::TensorBase& tensor = items.tensor_base(0);
  const bool is_unsigned =
      c10::isBarebonesUnsignedType(tensor.scalar_type()) && tensor.itemsize() > 1;
  Drawn drawn(tensor, generator, "aten::random_", "random_from_to_kernel_cuda",
              is_known(tensor) || is_unsigned);
  // The signed integer of the same size has the same bits.
  if (is_unsigned)
    drawn.out.dtype = tensor.itemsize() == 2 ? GG_I16 : tensor.itemsize() == 4 ? GG_I32 : GG_I64;
  check(gg_random_integers(drawn.target, drawn.generator, &drawn.out, low, span));
}

void draw_any_integers(at::TensorIteratorBase& items, OptionalGenerator generator) {
  const ScalarType dtype = items.dtype();
  TORCH_CHECK(
      dtype == c10::kLong || dtype == c10::kDouble || dtype == c10::kFloat ||
          dtype == c10::kBFloat16,
      "random_full_64_bits_range_kernel_cuda handles only int64, double, float and bfloat16");
  draw_integers(items, 0, INT64_MIN, std::move(generator));
}

void draw_trials(const at::TensorBase& self, const at::TensorBase& given,
                 OptionalGenerator generator) {
  const Drawn drawn(self, generator, "aten::bernoulli_", "bernoulli_tensor_cuda_self_",
                    is_known(self));
  TORCH_CHECK(given.is_floating_point(),
              "expected probabilities tensor to have floating type, got ", given.scalar_type());
  const Tensor moved = Tensor(given).to(
      self.device(), self.scalar_type() == c10::kDouble ? c10::kDouble : c10::kFloat);
  const Tensor expanded = moved.expand(self.sizes());
  const gg_tensor chances = input_of(expanded);
  check(gg_random_trials(drawn.target, drawn.generator, &drawn.out, &chances));
}

void draw_choices(Tensor& result, const Tensor& self, int64_t samples,
                  OptionalGenerator generator) {
  const Tensor rows = self.dim() == 1 ? self.unsqueeze(0) : self,
               chosen = result.view({rows.size(0), samples});
  const Drawn drawn(chosen, generator, "aten::multinomial", "multinomial_kernel_cuda", true);
  const gg_value argument = value_of(rows);
  const gg_call call{drawn.target.stream, &argument, 1};
  check(gg_operator_allocate(gg_operator_find("multinomial", ""), &call));
  check(gg_random_choices(drawn.target, drawn.generator, &drawn.out, &argument.tensor));
}

void fill_stubs() {
  using namespace at::native;
  using Items = at::TensorIteratorBase;
  uniform_stub.set_cuda_dispatch_ptr(
      [](Items& items, double low, double high, OptionalGenerator generator) {
        const at::TensorBase& self = items.tensor_base(0);
        Drawn(self, generator, "aten::uniform_", "uniform_kernel_cuda", is_real(self))
            .fill(GG_UNIFORM, low, high);
      });
  normal_stub.set_cuda_dispatch_ptr(
      [](const at::TensorBase& self, double mean, double deviation, OptionalGenerator generator) {
        at::assert_no_internal_overlap(self);
        Drawn(self, generator, "aten::normal_", "normal_kernel_cuda", is_real(self))
            .fill(GG_NORMAL, mean, deviation);
      });
  log_normal_stub.set_cuda_dispatch_ptr(
      [](Items& items, double mean, double deviation, OptionalGenerator generator) {
        const at::TensorBase& self = items.tensor_base(0);
        Drawn(self, generator, "aten::log_normal_", "log_normal_cuda", is_real(self))
            .fill(GG_LOG_NORMAL, mean, deviation);
      });
  exponential_stub.set_cuda_dispatch_ptr(
      [](Items& items, double rate, OptionalGenerator generator) {
        const at::TensorBase& self = items.tensor_base(0);
        TORCH_CHECK(self.is_floating_point(),
                    "Exponential distribution is a continuous probability distribution. "
                    "dtype must be a floating point but you specified ",
                    self.scalar_type());
        Drawn(self, generator, "aten::exponential_", "exponential_cuda", is_real(self))
            .fill(GG_EXPONENTIAL, rate);
      });
  cauchy_stub.set_cuda_dispatch_ptr(
      [](Items& items, double median, double scale, OptionalGenerator generator) {
        const at::TensorBase& self = items.tensor_base(0);
        Drawn(self, generator, "aten::cauchy_", "cauchy_cuda", is_real(self))
            .fill(GG_CAUCHY, median, scale);
      });
  geometric_stub.set_cuda_dispatch_ptr(
      [](Items& items, double chance, OptionalGenerator generator) {
        const at::TensorBase& self = items.tensor_base(0);
        Drawn(self, generator, "aten::geometric_", "geometric_cuda",
              is_known(self) && self.scalar_type() != c10::kBool)
            .fill(GG_GEOMETRIC, chance);
      });
  bernoulli_scalar_stub.set_cuda_dispatch_ptr(
      [](const at::TensorBase& self, double chance, OptionalGenerator generator) {
        Drawn(self, generator, "aten::bernoulli_", "bernoulli_scalar_cuda_", is_known(self))
            .fill(GG_BERNOULLI, chance);
      });
  random_stub.set_cuda_dispatch_ptr([](Items& items, OptionalGenerator generator) {
    const at::TensorBase& self = items.tensor_base(0);
    const Drawn drawn(self, generator, "aten::random_", "random_kernel_cuda", is_known(self));
    check(gg_random_naturals(drawn.target, drawn.generator, &drawn.out));
  });
  random_from_to_stub.set_cuda_dispatch_ptr(draw_integers);
  random_full_64_bits_range_stub.set_cuda_dispatch_ptr(draw_any_integers);
  bernoulli_tensor_stub.set_cuda_dispatch_ptr(draw_trials);
  multinomial_with_replacement_stub.set_cuda_dispatch_ptr(draw_choices);
}

Tensor* randperm(Attempt& attempt, int64_t count, OptionalGenerator generator, Tensor& result) {
  TORCH_CHECK(result.is_cuda() || !count,
              "Expected a 'cpu' device type for generator but found 'cuda'");
  TORCH_CHECK(count >= 0, "n must be non-negative, got", count);
  at::native::check_supported_max_int_with_precision(count, result);
  result.resize_({count});
  if (!count) return &result;
  const Drawn drawn(result, generator, "aten::randperm", "randperm_out_cuda", attempt.on(result));
  attempt.describe({value_of(result)});
  attempt.allocate_temporaries();
  check(gg_random_permutation(drawn.target, drawn.generator, &drawn.out));
  return &result;
}

Tensor like(const Tensor& tensor, ScalarType dtype) {
  const bool keeps = tensor.is_non_overlapping_and_dense();
  return empty_on(tensor.device().index(), tensor.sizes(),
                  keeps ? tensor.strides()
                        : IntArrayRef(at::infer_dense_strides(tensor.sizes(), tensor.strides())),
                  dtype);
}

std::tuple<Tensor, Tensor> drop(const Tensor& self, double keep, ScalarType mask_dtype,
                                const OptionalGenerator& generator) {
  const Tensor mask = like(self, mask_dtype), result = like(self, self.scalar_type());
  const Drawn drawn(result, generator, "aten::native_dropout", "fused_dropout",
                    is_real(self) || !self.numel());
  const gg_tensor kept = input_of(mask), in = input_of(self);
  if (self.numel()) check(gg_dropout(drawn.target, drawn.generator, &drawn.out, &kept, &in, keep));
  return {result, mask};
}

std::tuple<Tensor, Tensor> native_dropout(Attempt&, const Tensor& self, double chance,
                                          std::optional<bool> train) {
  if (!train.value_or(true)) {
    const Tensor mask = like(self, c10::kBool).fill_(true);
    return {self.clone(), mask};
  }
  if (chance != 1) return drop(self, 1 - chance, c10::kBool, {});
  const Tensor result = like(self, self.scalar_type()).zero_();
  return {result, like(self, c10::kBool).zero_()};
}

std::tuple<Tensor, Tensor> fused_dropout(Attempt&, const Tensor& self, double keep,
                                         OptionalGenerator generator) {
  if (!self.is_cuda()) return {};
  return drop(self, keep, c10::kByte, generator);
}

Tensor masked_scale(Attempt& attempt, const Tensor& grad, const Tensor& mask, double scale) {
  if (!attempt.on(grad, mask) || !is_real(grad) ||
      mask.scalar_type() != attempt.rule<ScalarType>() || mask.sizes() != grad.sizes())
    return {};
  Tensor result = attempt.result(grad.sizes(), grad.scalar_type());
  result.unsafeGetTensorImpl()->empty_tensor_restride(grad.suggest_memory_format());
  const gg_tensor out = input_of(result), kept = input_of(mask), in = input_of(grad);
  const gg_operand inputs[] = {{&kept}, {&in}, {.scalar = {.real = scale}}};
  check(gg_map(attempt.target(), GG_MUL_SCALED, out.dtype, &out, inputs, std::size(inputs)));
  return result;
}

// The slopes are drawn for all items in row-major order, and count only where `self` is not above
// 0.
Tensor* rrelu_out(Attempt& attempt, const Tensor& self, Tensor& noise, const Scalar& lower,
                  const Scalar& upper, bool training, OptionalGenerator generator, Tensor& result) {
  if (!training || !attempt.on(self, noise, result) || !is_real(self) ||
      noise.sizes() != self.sizes() || noise.dtype() != self.dtype() ||
      result.dtype() != self.dtype())
    return nullptr;
  result.resize_(self.sizes());
  const Tensor slopes = noise.contiguous();
  const Drawn drawn(slopes, generator, "aten::rrelu_with_noise", "rrelu_with_noise_out_cuda", true);
  drawn.fill(GG_UNIFORM, lower.toDouble(), upper.toDouble());
  const gg_tensor out = output_of(result), factors = output_of(noise), in = input_of(self);
  const gg_operand choose[] = {
      {&in}, {.scalar = {.real = 1}}, {&drawn.out}, {.scalar = {.real = 0}}};
  const gg_operand multiply[] = {{&in}, {&factors}};
  check(gg_map(drawn.target, GG_GATE, in.dtype, &factors, choose, std::size(choose)));
  check(gg_map(drawn.target, GG_MUL, in.dtype, &out, multiply, std::size(multiply)));
  return &result;
}

Tensor rrelu(Attempt& attempt, const Tensor& self, Tensor& noise, const Scalar& lower,
             const Scalar& upper, bool training, OptionalGenerator generator) {
  if (!training || !attempt.on(self, noise)) return {};
  Tensor result = attempt.result(self.sizes(), self.scalar_type());
  return rrelu_out(attempt, self, noise, lower, upper, training, std::move(generator), result)
             ? result
             : Tensor();
}

Tensor* rrelu_in_place(Attempt& attempt, Tensor& self, Tensor& noise, const Scalar& lower,
                       const Scalar& upper, bool training, OptionalGenerator generator) {
  return rrelu_out(attempt, self, noise, lower, upper, training, std::move(generator), self);
}

}  // namespace

void install_random() {
  static constexpr ScalarType kBoolMask = c10::kBool, kByteMask = c10::kByte;
  fill_stubs();
  direct("randperm.generator_out", randperm);
  direct("native_dropout", native_dropout);
  direct("_fused_dropout", fused_dropout);
  direct("native_dropout_backward", masked_scale, &kBoolMask);
  direct("_masked_scale", masked_scale, &kByteMask);
  direct("rrelu_with_noise", rrelu);
  direct("rrelu_with_noise_", rrelu_in_place);
  direct("rrelu_with_noise.out", rrelu_out);
}

}  // namespace ghostgpu
// NOLINTEND(performance-unnecessary-value-param)
