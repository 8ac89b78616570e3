// Running an operator on CPU tensors with CUDA's rules for half precision.
#include <ATen/native/Resize.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

bool is_half(c10::ScalarType type) {
  const c10::ScalarType real = c10::toRealValueType(type);
  return real == c10::kHalf || real == c10::kBFloat16;
}

// The real or complex type of `precision`, whichever `tensor` is.
c10::ScalarType with_precision(const at::Tensor& tensor, c10::ScalarType precision) {
  const c10::ScalarType real = c10::toRealValueType(precision);
  return tensor.is_complex() ? c10::toComplexType(real) : real;
}

void run_as_given(const Operator& op, c10::DispatchKey key, Stack& stack, gg_generator* generator) {
  if (key == c10::DispatchKey::CPU && run_elsewhere(op, stack)) return;
  if (!op.adapter) return op.handle.redispatchBoxed(c10::DispatchKeySet(key), &stack);
  Stack results = op.adapter({op.schema(), stack, generator});
  // One adapter also serves the out= overload.
  const auto& formals = op.schema().arguments();
  for (size_t i = 0, next = 0; i < formals.size(); i++) {
    if (!formals[i].is_out()) continue;
    at::native::resize_output(stack[i].toTensor(), results[next].toTensor().sizes());
    stack[i].toTensor().copy_(results[next].toTensor());
    results[next++] = stack[i];
  }
  stack = std::move(results);
}

// Dtypes that may not be mixed are left for the CPU kernel to refuse.
bool should_widen(const Operator& op, const Stack& stack) {
  const unsigned flags = op.facts->flags;
  if (flags & GG_OP_WIDENS_BOOLS) return stack[0].toTensor().scalar_type() == c10::kBool;
  if (!(flags & (GG_OP_WIDENS | GG_OP_WIDENS_MIXED))) return false;
  std::optional<c10::ScalarType> first;
  bool any_half = false, mixed = false;
  for (const c10::IValue& argument : stack)
    visit_tensors(argument, [&](const at::Tensor& tensor) {
      if (!tensor.is_floating_point() && !tensor.is_complex()) return;
      if (!first) first = tensor.scalar_type();
      any_half |= is_half(tensor.scalar_type());
      mixed |= tensor.scalar_type() != *first;
    });
  if (flags & GG_OP_MULTIPLIES && first == c10::kBFloat16 && gg_host_multiplies_bf16())
    return false;
  return any_half && flags & (mixed ? GG_OP_WIDENS_MIXED : GG_OP_WIDENS);
}

c10::IValue widen(const Operator& op, size_t position, const c10::IValue& argument) {
  const c10::Argument& formal = op.schema().arguments()[position];
  if (formal.name() == "half_to_float") return false;
  if (formal.name() == "input_dtype") return c10::kFloat;
  return map_tensors(argument, [&](const at::Tensor& tensor) {
    const c10::ScalarType type = tensor.scalar_type();
    if (op.facts->flags & GG_OP_WIDENS_BOOLS ? type != c10::kBool : !is_half(type)) return tensor;
    const c10::ScalarType wide = with_precision(tensor, c10::kFloat);
    if (!formal.is_out()) return tensor.to(wide);
    return tensor.new_empty_strided(tensor.sizes(), tensor.strides(), tensor.options().dtype(wide));
  });
}

at::Tensor narrow_result(const Operator& op, const Stack& arguments, size_t index,
                         const at::Tensor& result) {
  const char* rule = op.facts->narrowing;
  const char like = rule && index < std::strlen(rule) ? rule[index] : '0';
  if (like == '-' || c10::toRealValueType(result.scalar_type()) != c10::kFloat) return result;
  const c10::IValue& model = arguments[like - '0'];
  if (!model.isTensor() || !model.toTensor().defined()) return result;
  // The spectrum of real bfloat16 is in float32.
  const c10::ScalarType type = model.toTensor().scalar_type();
  return result.is_complex() && type == c10::kBFloat16 ? result
                                                       : result.to(with_precision(result, type));
}

void run_widened(const Operator& op, c10::DispatchKey key, Stack& stack, gg_generator* generator) {
  const Stack arguments = stack;
  for (size_t i = 0; i < stack.size(); i++) stack[i] = widen(op, i, stack[i]);
  const Stack wide = stack;
  run_as_given(op, key, stack, generator);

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

// The samples that a convolution widens at a time; 0 if it can take all of them.
int64_t samples_per_slice(const Operator& op, const Stack& stack) {
  if (!op.facts->batched || !stack[0].toTensor().dim()) return 0;
  const int64_t samples = stack[0].toTensor().size(0);
  int64_t items = 0;
  for (size_t i = 0; has_bit(op.facts->batched, i); i++) {
    const at::Tensor& tensor = stack[i].toTensor();
    if (!tensor.dim() || tensor.size(0) != samples) return 0;
    items += tensor.numel();
  }
  return items > kWidenedItems ? std::max<int64_t>(kWidenedItems * samples / items, 1) : 0;
}

// The first result has a row for each sample. The others are sums over them, and are rounded last.
void run_in_slices(const Operator& op, Stack& stack, int64_t step) {
  const at::Tensor first = stack[0].toTensor();
  for (size_t i = 0; i < stack.size(); i++)
    if (!has_bit(op.facts->batched, i)) stack[i] = widen(op, i, stack[i]);
  std::vector<at::Tensor> results(op.schema().returns().size());
  for (int64_t begin = 0; begin < first.size(0); begin += step) {
    Stack slice = stack;
    for (size_t i = 0; has_bit(op.facts->batched, i); i++)
      slice[i] = widen(op, i, slice[i].toTensor().slice(0, begin, begin + step));
    run_as_given(op, op.host_key, slice, nullptr);
    for (size_t i = 1; i < slice.size(); i++)
      results[i] =
          results[i].defined() ? results[i].add_(slice[i].toTensor()) : slice[i].toTensor();
    const at::Tensor& rows = slice[0].toTensor();
    if (!rows.defined()) continue;
    c10::DimVector sizes(rows.sizes());
    sizes[0] = first.size(0);
    if (!begin) results[0] = first.new_empty({0}).resize_(sizes, rows.suggest_memory_format());
    results[0].slice(0, begin, begin + step).copy_(rows);
  }
  stack.clear();
  for (const at::Tensor& result : results)
    stack.emplace_back(result.defined() ? result.to(first.scalar_type()) : result);
}

// Where a meta kernel's storages are not those of the kernels that compute.
void match_kernels(const Operator& op, const Stack& arguments, Stack& results) {
  if (op.facts->flags & GG_OP_KEEPS_ITEMS) {
    Stack trial;
    for (const c10::IValue& argument : arguments)
      trial.push_back(map_tensors(argument, [](const at::Tensor& like) {
        return like.new_ones({2}, like.options().device(c10::kCPU));
      }));
    run_as_given(op, op.host_key, trial, nullptr);
    const at::Tensor &result = results[0].toTensor(), &tried = trial[0].toTensor();
    const bool keeps = tried.storage().nbytes() > tried.itemsize();
    if (!tried.dim())
      result.storage().set_nbytes((keeps ? arguments[0].toTensor().numel() : 1) *
                                  result.itemsize());
  }
  if (op.facts->flags & GG_OP_RESIZES) {
    const c10::Storage& storage = results[0].toTensor().storage();
    storage.set_nbytes(std::max(storage.nbytes(), arguments[0].toTensor().nbytes()));
  }
  const c10::IValue& training = Arguments{op.schema(), arguments}["training"];
  if (op.facts->flags & GG_OP_SAVES_TO_TRAIN && training.isBool() && !training.toBool())
    for (size_t i = 1; i < results.size(); i++) results[i] = results[i].toTensor().new_empty({0});
}

// cuDNN gives channels-last results if the input or the weight is so. The CPU's choice varies.
std::optional<c10::MemoryFormat> cudnn_layout(const Operator& op, const Stack& stack) {
  if (!(op.facts->flags & GG_OP_WHOLE) || !op.facts->batched) return std::nullopt;
  const Arguments arguments{op.schema(), stack};
  const at::Tensor input = arguments.tensor("input"), weight = arguments.tensor("weight");
  if (weight.dim() < 4 || weight.dim() != input.dim()) return std::nullopt;
  for (const at::Tensor& each : {input, weight})
    if (each.suggest_memory_format() != c10::MemoryFormat::Contiguous &&
        each.scalar_type() != c10::kDouble)
      return each.suggest_memory_format();
  return c10::MemoryFormat::Contiguous;
}

void lay_out(Stack& results, std::optional<c10::MemoryFormat> layout) {
  if (!layout) return;
  for (c10::IValue& result : results)
    if (result.toTensor().defined() && result.toTensor().dim() >= 4)
      result = result.toTensor().contiguous(*layout);
}

// What surrounds the kernel, for the ways in which the card's differs.
void run_as_card(const Operator& op, Stack& stack, bool in_tf32, Run run) {
  const unsigned flags = op.host_key == c10::DispatchKey::CPU ? op.facts->flags : 0;
  if (in_tf32) return run_in_tf32(op, stack, run);
  if (flags & GG_OP_SCANS) return run_scan(op, stack, run);
  if (flags & GG_OP_HAS_TIES && gg_shakes()) return run_with_shaken_ties(op, stack, run);
  if (flags & GG_OP_ADDS_IN_ORDER && Arguments{op.schema(), stack}["accumulate"].toBool())
    return run_on_one_thread(run);
  if (flags & GG_OP_SCATTERS && gg_shakes()) shake_writes(op, stack);
  if (flags & GG_OP_SCATTERS) return run_indexed_write(op, stack, run);
  const auto compute = [&] { flags& GG_OP_DIVIDES ? run_division(op, stack, run) : run(); };
  op.is_elementwise&& op.written ? run_elementwise(op, stack, compute) : compute();
}

}  // namespace

void run_on_host(const Operator& op, Stack& stack, gg_generator* generator, bool in_tf32) {
  if (op.generator_at >= 0)
    stack[op.generator_at] =
        host_generator(gg_generator_advance(generator, op.facts->random_words));
  const auto layout = cudnn_layout(op, stack);
  run_as_card(op, stack, in_tf32, [&] {
    if (!should_widen(op, stack))
      run_as_given(op, op.host_key, stack, generator);
    else if (const int64_t step = samples_per_slice(op, stack))
      run_in_slices(op, stack, step);
    else
      run_widened(op, op.host_key, stack, generator);
  });
  lay_out(stack, layout);
}

bool run_on_shapes(const Operator& op, Stack& stack) {
  if (op.host_key != c10::DispatchKey::CPU || op.waits) return false;
  const HostScope scope(0);
  if (op.generator_at >= 0) stack[op.generator_at] = c10::IValue();
  const Stack arguments = stack;
  try {
    (should_widen(op, stack) ? run_widened : run_as_given)(op, c10::DispatchKey::Meta, stack,
                                                           nullptr);
    if (op.has_new_results) match_kernels(op, arguments, stack);
    lay_out(stack, cudnn_layout(op, arguments));
  } catch (const std::exception&) {
    return false;  // no meta kernel, a shape that depends on data, or an error for the CPU to word
  }
  return true;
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
