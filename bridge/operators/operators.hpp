// The generic path: PyTorch's CPU kernel, run on views of device memory.
#pragma once

#include "bridge.hpp"

namespace ghostgpu {

// ---- forecasts.cpp ----

// The storages that a call makes, without their addresses.
using Forecast = c10::SmallVector<ExpectedResult, 4>;

// What an operator's earlier calls have shown. A forecast is a guess, which the caller must check.
class Forecasts {
 public:
  Forecast find(c10::ArrayRef<c10::IValue> arguments);  // empty if there is none
  void learn(c10::ArrayRef<c10::IValue> arguments, c10::ArrayRef<c10::Storage> results,
             c10::ArrayRef<void*> allocations);

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, Forecast> known_;
};

// One operator, for one kind of tensor (dense, sparse or nested).
struct Operator {
  Operator(const c10::OperatorHandle& op, c10::DispatchKey host, const char* checker_name);

  c10::OperatorHandle handle;
  c10::DispatchKey host_key;
  std::string name;  // "aten::add", as reports give it
  const gg_operator* facts;
  const char* checker;  // the function that PyTorch names when devices differ; NULL if lenient
  Adapter adapter = nullptr;
  uint64_t written = 0;  // a bit for each argument
  int generator_at = -1;
  bool waits = false, has_new_results = false, is_elementwise = false;
  std::unique_ptr<Forecasts> forecasts;  // if its results' sizes follow from its arguments' shapes

  const c10::FunctionSchema& schema() const { return handle.schema(); }
  c10::ArrayRef<c10::IValue> arguments(const Stack& stack) const {
    return torch::jit::last(stack, schema().arguments().size());
  }
};

inline bool has_bit(uint64_t mask, size_t index) { return index < 64 && mask >> index & 1; }

// ---- values.cpp ----

using TensorVisitor = c10::function_ref<void(const at::Tensor&)>;
using TensorMap = c10::function_ref<at::Tensor(const at::Tensor&)>;

// Over the defined tensors of a tensor, an optional one, or a list of either.
void visit_tensors(const c10::IValue& value, TensorVisitor visit);
c10::IValue map_tensors(const c10::IValue& value, TensorMap map);

// Throws if an element-wise kernel could not index them.
void check_rank(c10::ArrayRef<c10::IValue> arguments);

// Arguments as the core's rules read them. It borrows their tensors.
class CoreValues {
 public:
  explicit CoreValues(c10::ArrayRef<c10::IValue> arguments);
  c10::SmallVector<gg_value, 8> values;

 private:
  std::vector<std::vector<int64_t>> integers_;
  std::vector<std::vector<gg_value>> tensors_;
};

// ---- arithmetic.cpp, undefined.cpp ----

// Each of these gets CPU tensors, and has the kernel run on the stack.
using Run = c10::function_ref<void()>;
void run_in_tf32(const Operator& op, Stack& stack, Run run);
void run_scan(const Operator& op, Stack& stack, Run run);
void run_on_one_thread(Run run);
void run_division(const Operator& op, Stack& stack, Run run);
void run_indexed_write(const Operator& op, Stack& stack, Run run);
void run_elementwise(const Operator& op, Stack& stack, Run run);
void run_with_shaken_ties(const Operator& op, Stack& stack, Run run);
void shake_writes(const Operator& op, Stack& stack);

// Warns if a kernel has changed items that other threads of it were to read.
class OverlapWatch {
 public:
  OverlapWatch(const at::Tensor& written, const at::Tensor& read);
  void finish(const char* name) const;

 private:
  at::Tensor read_, before_;
};

// ---- layouts.cpp: tensors that are made of dense ones ----

inline bool is_dense(const at::Tensor& tensor) {
  return tensor.layout() == c10::kStrided && !tensor.is_nested() && !tensor.is_quantized();
}

void visit_parts(const at::Tensor& tensor, TensorVisitor visit);

// The same tensor on `device`, made of the mapped parts.
at::Tensor rebuild(const at::Tensor& tensor, c10::Device device, TensorMap map);

// Gives a sparse tensor the shape of `source` and its mapped parts.
void refill(const at::Tensor& tensor, const at::Tensor& source, TensorMap map);

// ---- views.cpp ----

// The CPU views of one call's tensors, and the way back for its results. A view does not keep its
// bytes alive.
class Views {
 public:
  // Any but the first kind are stand-ins: new memory that holds one number, or meta tensors.
  enum Kind { kBorrowed, kZeros, kOnes, kShapes };

  explicit Views(c10::DeviceIndex device, Kind kind = kBorrowed) : device_(device), kind_(kind) {}

  c10::Device device() const { return kind_ == kShapes ? c10::kMeta : c10::kCPU; }

  at::Tensor lower(const at::Tensor& tensor);

  // Repeats on the device tensors any resizing that the kernel did to their views, and says
  // whether there was any.
  bool sync_resized();

  // The storages of `result` that no argument has. Each must be paired before lifting.
  void collect_new(const at::Tensor& result, c10::SmallVectorImpl<c10::Storage>& found) const;
  void pair(c10::Storage on_device, c10::Storage on_host);

  at::Tensor lift(const at::Tensor& result) const;

  // Repeats on a written argument any change of storage, or of parts, that its view had.
  void sync_written(const at::Tensor& tensor) const;
  at::Tensor view_of(const at::Tensor& tensor) const;

 private:
  template <class T>
  struct Pair {
    T device, host;
  };

  c10::Storage lower_storage(const at::Tensor& tensor);
  const c10::Storage* lifted(const c10::Storage& host) const;

  c10::DeviceIndex device_;
  Kind kind_;
  c10::SmallVector<Pair<at::Tensor>, 6> tensors_;
  c10::SmallVector<Pair<c10::Storage>, 6> storages_;
};

// ---- same_device.cpp ----

// Moves the arguments that the operator fetches. Returns false if that, or a CUDA generator beside
// CPU tensors, makes it a call for the CPU.
bool fetch_arguments(const Operator& op, Stack& stack);

// The device that the call runs on. Raises PyTorch's error if its tensors may not be mixed.
c10::DeviceIndex check_devices(const Operator& op, c10::ArrayRef<c10::IValue> arguments);

// ---- host.cpp ----

// Replaces CPU arguments with CPU results: by the adapter or the CPU kernel, widened if need be.
void run_on_host(const Operator& op, Stack& stack, gg_generator* generator, bool in_tf32 = false);

// The same for meta tensors. False, leaving rubbish, if the shapes cannot be known that way.
bool run_on_shapes(const Operator& op, Stack& stack);

// ---- elsewhere.cpp ----

// As the CPU's kernel would, on the device of --compute. False if the call is one for the host.
bool run_elsewhere(const Operator& op, Stack& stack);

// ---- dry.cpp ----

// For CPU tensors, which the core does not see.
bool is_unreal_on_host(const at::Tensor& tensor);
void mark_unreal_on_host(const at::Tensor& tensor);
void blank_on_host(const at::Tensor& tensor);

// Notes that an unreal tensor's values, or with `shape` a shape that they decide, reach the
// program.
void doubt(const char* name, const at::Tensor& tensor, bool shape = false);
void doubt_if_read(const Operator& op, c10::ArrayRef<c10::IValue> arguments);

// The results, if they are all among the arguments, and none of those waits to be given a size.
std::optional<Stack> results_in_place(const Operator& op, c10::ArrayRef<c10::IValue> arguments);

// ---- registry.cpp ----

// Puts `wrapper` in front of every CPU kernel that computes values.
using HostWrapper = void (*)(const Operator& op, Stack& stack, c10::function_ref<void()> original);
void wrap_host_kernels(HostWrapper wrapper);

// ---- call.cpp ----

void call_through_host(const Operator& op, Stack& stack);

// Holds an exception while the core's frames are on the stack.
class Caught {
 public:
  template <class Action>
  gg_status run(Action&& action) noexcept {
    try {
      action();
      return GG_OK;
    } catch (const std::exception& error) {
      exception_ = std::current_exception();
      return gg_work_failed(error.what());
    }
  }
  void check(gg_status status) const {
    if (exception_ && status == GG_ERR_WORK) std::rethrow_exception(exception_);
    ghostgpu::check(status);
  }

 private:
  std::exception_ptr exception_;
};

// ---- tensors.cpp, copy.cpp ----

void resize_storage(const c10::Storage& storage, size_t size);
void install_tensors();
void install_copies();

}  // namespace ghostgpu
