// Running an operator on CPU tensors with CUDA's rules for half precision.
#include <ATen/native/Resize.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

bool is_half(c10::ScalarType type) { return type == c10::kHalf || type == c10::kBFloat16; }

void run_as_given(const Operator& op, Stack& stack, gg_generator* generator) {
  if (op.adapter)
    stack = op.adapter({op.schema(), stack, generator});
  else
    op.handle.redispatchBoxed(c10::DispatchKeySet(op.host_key), &stack);
}

// Dtypes that may not be mixed are left for the CPU kernel to refuse.
bool should_widen(const Operator& op, const Stack& stack) {
  const unsigned flags = op.facts->flags;
  if (!(flags & (GG_OP_WIDENS | GG_OP_WIDENS_MIXED))) return false;
  std::optional<c10::ScalarType> first;
  bool any_half = false, mixed = false;
  for (const c10::IValue& argument : stack)
    visit_tensors(argument, [&](const at::Tensor& tensor) {
      if (!tensor.is_floating_point()) return;
      if (!first) first = tensor.scalar_type();
      any_half |= is_half(tensor.scalar_type());
      mixed |= tensor.scalar_type() != *first;
    });
  return any_half && flags & (mixed ? GG_OP_WIDENS_MIXED : GG_OP_WIDENS);
}

c10::IValue widen(const c10::Argument& formal, const c10::IValue& argument) {
  if (formal.name() == "half_to_float") return false;
  if (formal.name() == "input_dtype") return c10::kFloat;
  return map_tensors(argument, [&](const at::Tensor& tensor) {
    if (!is_half(tensor.scalar_type())) return tensor;
    if (!formal.is_out()) return tensor.to(c10::kFloat);
    return tensor.new_empty_strided(tensor.sizes(), tensor.strides(),
                                    tensor.options().dtype(c10::kFloat));
  });
}

at::Tensor narrow_result(const Operator& op, const Stack& arguments, size_t index,
                         const at::Tensor& result) {
  const char* rule = op.facts->narrowing;
  const char like = rule && index < std::strlen(rule) ? rule[index] : '0';
  if (like == '-' || result.scalar_type() != c10::kFloat) return result;
  const c10::IValue& model = arguments[like - '0'];
  return model.isTensor() && model.toTensor().defined() ? result.to(model.toTensor().scalar_type())
                                                        : result;
}

void run_widened(const Operator& op, Stack& stack, gg_generator* generator) {
  const Stack arguments = stack;
  for (size_t i = 0; i < stack.size(); i++) stack[i] = widen(op.schema().arguments()[i], stack[i]);
  const Stack wide = stack;
  run_as_given(op, stack, generator);

  for (size_t i = 0; i < wide.size(); i++) {
    if (!has_bit(op.written, i) || !wide[i].isTensor() || wide[i].isSameIdentity(arguments[i]))
      continue;
    at::native::resize_output(arguments[i].toTensor(), wide[i].toTensor().sizes());
    arguments[i].toTensor().copy_(wide[i].toTensor());
  }
  for (size_t i = 0; i < stack.size(); i++)
    stack[i] = map_tensors(stack[i], [&](const at::Tensor& result) {
      for (size_t k = 0; k < wide.size(); k++)
        if (wide[k].isTensor() && wide[k].toTensor().is_same(result))
          return arguments[k].toTensor();
      return narrow_result(op, arguments, i, result);
    });
}

}  // namespace

void run_on_host(const Operator& op, Stack& stack, gg_generator* generator) {
  if (op.generator_at >= 0)
    stack[op.generator_at] = host_generator(gg_generator_advance(generator, 4));
  (should_widen(op, stack) ? run_widened : run_as_given)(op, stack, generator);
}

const c10::IValue& Arguments::operator[](std::string_view name) const {
  static const c10::IValue none;  // for an argument that this release does not have
  const auto index = schema.argumentIndexWithName(name);
  return index ? values[*index] : none;
}

at::Tensor Arguments::tensor(std::string_view name) const {
  const c10::IValue& value = (*this)[name];
  return value.isTensor() ? value.toTensor() : at::Tensor();
}

}  // namespace ghostgpu
