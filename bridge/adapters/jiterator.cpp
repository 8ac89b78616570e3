// Runs a loop that Python has compiled from a user's element-wise function.
#include "adapters.hpp"

namespace ghostgpu {
namespace {

// `arrays` are the inputs, then one that holds the scalars, then the outputs; all are contiguous.
using Loop = void (*)(int64_t count, void* const* arrays);

Stack run_loop(const Arguments& arguments) {
  const auto outputs = arguments["outputs"].toTensorVector();
  if (outputs[0].is_meta()) return {};
  const at::Tensor like = wide(outputs[0]);
  std::vector<at::Tensor> arrays;
  for (const at::Tensor& input : arguments["inputs"].toTensorVector())
    arrays.push_back(input.to(like.scalar_type()).expand_as(like).contiguous());
  const auto scalars = arguments["scalars"].toListRef();
  arrays.push_back(like.new_empty({static_cast<int64_t>(scalars.size())}));
  for (size_t i = 0; i < scalars.size(); i++)
    arrays.back()[static_cast<int64_t>(i)].fill_(scalars[i].toScalar());
  for (size_t i = 0; i < outputs.size(); i++) arrays.push_back(like.new_empty(like.sizes()));

  std::vector<void*> addresses(arrays.size());
  std::ranges::transform(arrays, addresses.begin(),
                         [](const at::Tensor& array) { return array.data_ptr(); });
  reinterpret_cast<Loop>(arguments["loop"].toInt())(like.numel(), addresses.data());
  for (size_t i = 0; i < outputs.size(); i++)
    outputs[i].copy_(arrays[arrays.size() - outputs.size() + i]);
  return {};
}

}  // namespace

void install_jiterator() {
  offer("jiterator(Tensor[] inputs, Scalar[] scalars, Tensor(a!)[] outputs, int loop) -> ()",
        run_loop);
}

}  // namespace ghostgpu
