// Which tensors may meet in one operator. CUDA has two rules, and a message for each.
#include "operators.hpp"

namespace ghostgpu {
namespace {

// Outputs come first in both rules.
template <class Visit>
void outputs_first(const Operator& op, c10::ArrayRef<c10::IValue> arguments, Visit visit) {
  const auto& formals = op.schema().arguments();
  for (const bool outputs : {true, false})
    for (size_t i = 0; i < arguments.size(); i++)
      if (formals[i].is_out() == outputs)
        visit_tensors(arguments[i], [&](const at::Tensor& tensor) { visit(i, tensor); });
}

// The generated wrappers' rule: every positional tensor is on the same device.
void check_exactly(const Operator& op, c10::ArrayRef<c10::IValue> arguments) {
  std::optional<c10::Device> common;
  outputs_first(op, arguments, [&](size_t i, const at::Tensor& tensor) {
    const c10::Argument& formal = op.schema().arguments()[i];
    if (tensor.is_cpu() && has_bit(op.facts->host_allowed, i)) return;
    if (formal.kwarg_only() && !formal.is_out()) return;
    if (!common) common = tensor.device();
    TORCH_CHECK(*common == tensor.device(),
                "Expected all tensors to be on the same device, but got ", formal.name(), " is on ",
                tensor.device(), ", different from other tensors on ", *common,
                " (when checking argument in method ", op.checker, ")");
  });
}

// The element-wise rule, which lets in CPU scalars; and for indexing, CPU indices.
void check_leniently(const Operator& op, c10::ArrayRef<c10::IValue> arguments) {
  std::optional<c10::Device> common;
  outputs_first(op, arguments, [&](size_t, const at::Tensor& tensor) {
    if (!common && tensor.is_cuda()) common = tensor.device();
  });
  outputs_first(op, arguments, [&](size_t i, const at::Tensor& tensor) {
    const bool is_mask = op.schema().arguments()[i].name() == "mask";
    if (!(is_mask || arguments[i].isOptionalTensorList()) || !arguments[0].isTensor()) return;
    const c10::Device indexed = arguments[0].toTensor().device();
    TORCH_CHECK(!is_mask || tensor.device() == indexed,
                "expected self and mask to be on the same device, but got mask on ",
                tensor.device(), " and self on ", indexed);
    TORCH_CHECK(tensor.is_cpu() || tensor.device() == indexed,
                "indices should be either on cpu or on the same device as the indexed tensor (",
                indexed, ")");
  });
  outputs_first(op, arguments, [&](size_t i, const at::Tensor& tensor) {
    const bool scalar = tensor.dim() == 0 && !has_bit(op.written, i);
    if (tensor.is_cpu() && (scalar || has_bit(op.facts->host_allowed, i))) return;
    TORCH_CHECK(tensor.device() == common,
                "Expected all tensors to be on the same device, but found at least two devices, ",
                *common, " and ", tensor.device(), "!");
  });
}

// Convolution compares types before any kernel sees the tensors.
void check_convolution(const Operator& op, c10::ArrayRef<c10::IValue> arguments) {
  if (op.schema().arguments()[0].name() != "input") return;
  const at::Tensor& input = arguments[0].toTensor();
  for (const size_t i : {1, 2})
    visit_tensors(arguments[i], [&](const at::Tensor& other) {
      TORCH_CHECK(input.options().type_equal(other.options()), "Input type (", input.toString(),
                  ") and ", op.schema().arguments()[i].name(), " type (", other.toString(),
                  ") should be the same");
    });
}

}  // namespace

bool fetch_arguments(const Operator& op, Stack& stack) {
  const size_t count = op.schema().arguments().size(), first = stack.size() - count;
  if (!op.facts->fetched && op.generator_at < 0) return true;
  const c10::Device home = stack[first].isTensor() ? stack[first].toTensor().device() : c10::kCPU;
  bool on_device = false;
  for (size_t i = 0; i < count; i++) {
    c10::IValue& argument = stack[first + i];
    if (has_bit(op.facts->fetched, i))
      argument = map_tensors(argument, [&](const at::Tensor& tensor) {
        const bool comes = argument.isList() || (tensor.dim() == 0 && tensor.is_cuda());
        // A CPU scalar may come first, as where()'s condition, and is no home for the others.
        const bool stays = home.is_cpu() && !has_bit(op.written, 0);
        return comes && !stays && tensor.device() != home ? tensor.to(home) : tensor;
      });
    on_device |= argument.isDevice() && argument.toDevice().is_cuda();
    visit_tensors(argument, [&](const at::Tensor& tensor) { on_device |= tensor.is_cuda(); });
  }
  return on_device;
}

c10::DeviceIndex check_devices(const Operator& op, c10::ArrayRef<c10::IValue> arguments) {
  if (op.facts->flags & GG_OP_WHOLE) check_convolution(op, arguments);
  std::optional<c10::Device> first;
  bool mixed = false;
  for (const c10::IValue& argument : arguments) {
    if (argument.isDevice() && argument.toDevice().is_cuda()) first = argument.toDevice();
    visit_tensors(argument, [&](const at::Tensor& tensor) {
      if (!first && tensor.is_cuda()) first = tensor.device();
      mixed |= first != tensor.device();
    });
  }
  const c10::DeviceIndex device = index_of(first.value_or(c10::kCUDA));
  if (mixed && op.checker)
    check_exactly(op, arguments);
  else if (mixed)
    check_leniently(op, arguments);
  return device;
}

}  // namespace ghostgpu
