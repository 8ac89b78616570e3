// A call in a dry run. If it is skipped, its results' shapes come from stand-ins.
#include "call.hpp"

namespace ghostgpu {

Stack Call::execute_dry(Views& views, Stack stack) {
  for (const c10::IValue& argument : arguments_)
    visit_tensors(argument, [&](const at::Tensor& tensor) {
      if (is_unreal_on_host(tensor)) accesses_.push_back({.mode = GG_UNREAL});
    });
  fate_ = gg_dry_judge(accesses_.data(), accesses_.size());
  if (fate_) doubt_if_read(op_, arguments_);
  if (fate_ & GG_SKIPPED || (fate_ && op_.facts->flags & GG_OP_JUDGES)) return skip(true);
  try {
    if (op_.written && !results_in_place(op_, arguments_)) check_room();
    compute(stack);
  } catch (const TooLarge&) {
    return skip(true);
  } catch (const c10::Error&) {
    if (!fate_) throw;
    return skip(false);  // it may have failed only because its values are not real
  }
  return deliver(views, std::move(stack));
}

Stack Call::skip(bool trusts_arguments) {
  accesses_.push_back({.mode = fate_ = GG_UNREAL | GG_SKIPPED});
  launch(kind(), [] {});
  if (auto results = trusts_arguments ? results_in_place(op_, arguments_) : std::nullopt)
    return *results;
  if (is_all_dense()) {
    Views shapes(device_, Views::kShapes);
    Stack stack = lower(shapes);
    if (run_on_shapes(op_, stack)) {
      for (size_t i = 0; i < stack.size(); i++)
        if (has_bit(on_host_, i))
          stack[i] = map_tensors(stack[i], [](const at::Tensor& shape) {
            return shape.new_zeros(shape.sizes(), shape.options().device(c10::kCPU));
          });
      return deliver(shapes, std::move(stack));
    }
  }
  Views views(device_);
  Stack stack = lower(views);
  {
    const HostScope scope(device_);
    run_on_host(op_, stack, generator_);
  }
  fate_ = GG_UNREAL;
  return deliver(views, std::move(stack));
}

}  // namespace ghostgpu
