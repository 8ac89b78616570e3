// --compute: giving large work to another of PyTorch's devices, such as a Mac's GPU. The host's
// tensors are copied there and the results back, so nothing around the kernel knows of it.
#include <ATen/native/Resize.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

std::optional<c10::Device> other_device;

// A device is asked only once for what it lacks.
using Kind = std::pair<std::string, c10::ScalarType>;
std::vector<Kind> lacking;
std::mutex other_device_mutex;  // MPS takes one thread at a time

bool has_one_dtype(const Stack& stack) {
  bool is_same = true;
  for (const c10::IValue& argument : stack)
    visit_tensors(argument, [&](const at::Tensor& tensor) {
      is_same &= is_dense(tensor) && tensor.dtype() == stack[0].toTensor().dtype();
    });
  return is_same;
}

}  // namespace

void compute_on(const char* device) { other_device = c10::Device(device); }

bool computes_elsewhere() { return other_device.has_value(); }

bool try_elsewhere(const std::string& name, c10::ScalarType dtype,
                   c10::function_ref<Stack(c10::Device)> compute, Stack& results) {
  const std::lock_guard lock(other_device_mutex);
  const Kind kind{name, dtype};
  if (!other_device || std::ranges::count(lacking, kind)) return false;
  const auto give_up = [&](const c10::Error& error) {
    lacking.push_back(kind);
    const std::string why = error.what_without_backtrace();
    std::fprintf(stderr, "ghostgpu: the host computes %s in %s, because %s does not: %s\n",
                 name.c_str(), c10::toString(dtype), other_device->str().c_str(),
                 why.substr(0, why.find_first_of(".\n")).c_str());
    return false;
  };
  try {
    results = compute(*other_device);
  } catch (const c10::NotImplementedError& error) {
    return give_up(error);
  } catch (const c10::TypeError& error) {
    return give_up(error);
  } catch (const std::exception&) {
    return false;  // it has no room, or the call is wrong and the host will say how
  }
  for (c10::IValue& result : results)
    result = map_tensors(result, [](const at::Tensor& tensor) { return tensor.cpu(); });
  return true;
}

bool run_elsewhere(const Operator& op, Stack& stack) {
  if (!other_device || !op.facts->factors || !has_one_dtype(stack)) return false;
  const CoreValues described(stack);
  const gg_call call{nullptr, described.values.data(), described.values.size()};
  if (!gg_call_is_worth_moving(op.facts, &call)) return false;
  const auto& formals = op.schema().arguments();
  const auto compute = [&](c10::Device device) {
    Stack moved;
    for (size_t i = 0; i < stack.size(); i++)
      moved.push_back(map_tensors(stack[i], [&](const at::Tensor& tensor) {
        // An out= tensor may be an input too, and is read only as that.
        return formals[i].is_out() ? tensor.new_empty({0}, tensor.options().device(device))
                                   : tensor.to(device);
      }));
    op.handle.callBoxed(moved);
    return moved;
  };
  Stack results;
  if (!try_elsewhere(op.name, stack[0].toTensor().scalar_type(), compute, results)) return false;
  for (size_t i = 0; i < stack.size(); i++) {
    if (!has_bit(op.written, i)) continue;
    at::native::resize_output(stack[i].toTensor(), results[0].toTensor().sizes());
    results[0] = stack[i].toTensor().copy_(results[0].toTensor());
  }
  stack = std::move(results);
  return true;
}

}  // namespace ghostgpu
