// Chooses and registers a kernel for every operator that CUDA has.
#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <dlfcn.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

using c10::DispatchKey;
using c10::KernelFunction;
using c10::OperatorHandle;

// In the order of the bits of NativeOperator::kinds.
constexpr std::pair<DispatchKey, DispatchKey> kKinds[] = {
    {DispatchKey::CUDA, DispatchKey::CPU},
    {DispatchKey::SparseCUDA, DispatchKey::SparseCPU},
    {DispatchKey::SparseCsrCUDA, DispatchKey::SparseCsrCPU},
    {DispatchKey::NestedTensorCUDA, DispatchKey::NestedTensorCPU},
    {DispatchKey::QuantizedCUDA, DispatchKey::QuantizedCPU}};

struct NativeOperator {
  const char *name, *overload;
  unsigned kinds;       // the kinds of tensor for which CUDA has a kernel
  const char* checker;  // see Operator
};

// Written at build time from the installed PyTorch's own list of operators.
constexpr NativeOperator kNativeOperators[] = {
#include "native_operators.inc"
};

const c10::impl::AnnotatedKernel* registered(const OperatorHandle& op, DispatchKey key) {
  return op.operatorDef_->op.getKernelForDispatchKey(key);
}

void register_kernel(const OperatorHandle& op, DispatchKey key, KernelFunction kernel) {
  static auto* handles = new std::vector<c10::RegistrationHandleRAII>;
  handles->push_back(c10::Dispatcher::singleton().registerImpl(
      op.operator_name(), key, std::move(kernel), std::nullopt, nullptr, "ghostgpu"));
}

std::optional<OperatorHandle> find_native(const char* name, const char* overload) {
  return c10::Dispatcher::singleton().findSchema({std::string("aten::") + name, overload});
}

// Most operators are never called, so each is looked into on its first call.
class Kernel final : public c10::OperatorKernel {
 public:
  Kernel(DispatchKey host_key, const char* checker, KernelFunction on_device, Adapter adapter)
      : host_key_(host_key),
        checker_(checker),
        on_device_(std::move(on_device)),
        adapter_(adapter) {}

  void operator()(const OperatorHandle& handle, c10::DispatchKeySet keys, Stack* stack) {
    std::call_once(once_, [&] { op_.emplace(handle, host_key_, checker_).adapter = adapter_; });
    if (!on_device_.isValid()) return call_through_host(*op_, *stack);
    check_devices(*op_, op_->arguments(*stack));
    on_device_.callBoxed(handle, keys, stack);
  }

 private:
  DispatchKey host_key_;
  const char* checker_;
  KernelFunction on_device_;
  Adapter adapter_;
  std::once_flag once_;
  std::optional<Operator> op_;
};

KernelFunction through_host(DispatchKey host_key, const char* checker, Adapter adapter = nullptr) {
  return KernelFunction::makeFromBoxedFunctor(
      std::make_unique<Kernel>(host_key, checker, KernelFunction(), adapter));
}

// A kernel that works on device tensors, by calling other operators.
KernelFunction on_device(const KernelFunction& kernel, const char* checker) {
  if (!checker) return kernel;
  return KernelFunction::makeFromBoxedFunctor(
      std::make_unique<Kernel>(DispatchKey::CPU, checker, kernel, nullptr));
}

// It does what is one kernel on a card.
struct Structured final : c10::OperatorKernel {
  explicit Structured(KernelFunction kernel) : kernel(std::move(kernel)) {}
  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) const {
    const Unprofiled unprofiled;
    kernel.callBoxed(op, keys, stack);
  }
  KernelFunction kernel;
};

// CUDA has one kernel for its whole list, where we launch one for each tensor.
struct Fused final : c10::OperatorKernel {
  explicit Fused(KernelFunction kernel) : kernel(std::move(kernel)) {}
  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) const {
    gg_clock_begin_group(GG_FUSING);
    const auto end = c10::make_scope_exit([] { gg_clock_end_group(GG_FUSING); });
    kernel.callBoxed(op, keys, stack);
  }
  KernelFunction kernel;
};

// A sparse tensor's first parts are made on the current device, which must then be its own.
struct Guarded final : c10::OperatorKernel {
  explicit Guarded(KernelFunction kernel) : kernel(std::move(kernel)) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) const {
    std::optional<c10::Device> device;
    for (const c10::IValue& each : torch::jit::last(*stack, op.schema().arguments().size()))
      if (each.isDevice() && each.toDevice().is_cuda())
        device = each.toDevice();
      else if (!device && each.isTensor() && each.toTensor().is_cuda())
        device = each.toTensor().device();
    const c10::OptionalDeviceGuard guard(device);
    kernel.callBoxed(op, keys, stack);
  }

  KernelFunction kernel;
};

void refuse(const OperatorHandle& op, Stack*) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      false, "ghostgpu cannot run ", op.operator_name(),
      ": it has only a compiled CUDA kernel, and no CPU kernel. Use another "
      "operator, or register a CUDA kernel written in PyTorch with torch.library. "
      "If it is an extension's, enable ghostgpu before you load that");
}

bool is_view(const c10::FunctionSchema& schema) {
  return !schema.returns().empty() && schema.returns()[0].alias_info() && !schema.is_mutable();
}

bool works_on_lists(const OperatorHandle& op) {
  return op.operator_name().name.starts_with("aten::_foreach_");
}

KernelFunction choose(const OperatorHandle& op, DispatchKey host_key,
                      const NativeOperator& native) {
  const unsigned flags = gg_operator_find(native.name, native.overload)->flags;
  const auto* host = registered(op, host_key);
  if (flags & GG_OP_WHOLE) return through_host(host_key, native.checker);
  if (host && is_view(op.schema())) return host->kernel;
  if (host && flags & GG_OP_NEUTRAL) return on_device(host->kernel, native.checker);
  if (host && host_key != DispatchKey::CPU && gg_operator_builds_layout(native.name))
    return KernelFunction::makeFromBoxedFunctor(std::make_unique<Guarded>(host->kernel));

  // A structured operator allocates its results on the device, and calls its out= overload.
  const auto* structured = registered(op, DispatchKey::CompositeExplicitAutogradNonFunctional);
  if (structured && host_key == DispatchKey::CPU && !op.schema().is_mutable() &&
      !(flags & GG_OP_UNSTRUCTURED))
    return on_device(
        KernelFunction::makeFromBoxedFunctor(std::make_unique<Structured>(structured->kernel)),
        native.checker);
  if (host) return through_host(host_key, native.checker);
  for (const DispatchKey key :
       {DispatchKey::CompositeExplicitAutograd, DispatchKey::CompositeImplicitAutograd})
    if (const auto* composite = registered(op, key))
      return on_device(works_on_lists(op) ? KernelFunction::makeFromBoxedFunctor(
                                                std::make_unique<Fused>(composite->kernel))
                                          : composite->kernel,
                       native.checker);
  return KernelFunction::makeFromBoxedFunction<refuse>();
}

const char* checker_of(const char* name, const char* overload) {
  for (const NativeOperator& native : kNativeOperators)
    if (!std::strcmp(native.name, name) && !std::strcmp(native.overload, overload))
      return native.checker;
  return nullptr;
}

// A kernel written in Python runs on our tensors as it is. Only its origin tells it apart.
bool is_compiled(const c10::impl::AnnotatedKernel* kernel) {
  if (!kernel) return false;
  for (const char* mark : {".py", "/dev/null", "<", "ghostgpu"})
    if (kernel->debug.find(mark) != std::string::npos &&
        kernel->debug.find(".cpp:") == std::string::npos &&
        kernel->debug.find(".cu:") == std::string::npos)
      return false;
  return true;
}

// An address in the library that has registered a kernel.
const void* code_of(const KernelFunction& kernel) {
  const c10::BoxedKernel& boxed = kernel.boxed_kernel_func_;
  // PyTorch wraps a kernel for its stable ABI in a functor, whose first member is the function.
  const c10::OperatorKernel* functor = boxed.getFunctor();
  if (functor && std::strstr(typeid(*functor).name(), "StableIValueBoxedKernel"))
    return reinterpret_cast<const void* const*>(functor)[sizeof *functor / sizeof(void*)];
  return reinterpret_cast<const void*>(boxed.getFnPtr());
}

bool brings_ptx(const KernelFunction& kernel) {
  void* ask = dlsym(RTLD_DEFAULT, "gg_drv_has_ptx_from");
  return ask && reinterpret_cast<bool (*)(const void*)>(ask)(code_of(kernel));
}

// The kernels of a library that `is_early` have been registered with NVIDIA's runtime, not ours.
void serve_library_operator(const OperatorHandle& op, bool is_early) {
  // These handle CUDA tensors through the device guard, in every build.
  const std::string& name = op.operator_name().name;
  if (!op.hasSchema() || name.starts_with("aten::") || name.starts_with("c10d::") ||
      name.starts_with("_c10d_"))
    return;
  const auto *device = registered(op, DispatchKey::CUDA), *host = registered(op, DispatchKey::CPU);
  if (device ? !is_compiled(device) : !is_compiled(host)) return;
  const bool runs_on_host = host || registered(op, DispatchKey::CompositeExplicitAutograd) ||
                            registered(op, DispatchKey::CompositeImplicitAutograd);
  if (device && !is_early && (!runs_on_host || brings_ptx(device->kernel))) return;
  register_kernel(op, DispatchKey::CUDA,
                  runs_on_host ? through_host(DispatchKey::CPU, nullptr)
                               : KernelFunction::makeFromBoxedFunction<refuse>());
}

OperatorHandle define(const char* signature) {
  static auto* definitions = new std::vector<c10::RegistrationHandleRAII>;
  c10::FunctionSchema schema = torch::jit::parseSchema(std::string("ghostgpu::") + signature);
  schema.setAliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA);
  const std::string name = schema.name();
  definitions->push_back(c10::Dispatcher::singleton().registerDef(std::move(schema), "ghostgpu"));
  return c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "");
}

class Wrapped final : public c10::OperatorKernel {
 public:
  Wrapped(HostWrapper wrapper, KernelFunction original)
      : wrapper_(wrapper), original_(std::move(original)) {}

  void operator()(const OperatorHandle& handle, c10::DispatchKeySet keys, Stack* stack) {
    std::call_once(once_, [&] { op_.emplace(handle, DispatchKey::CPU, nullptr); });
    wrapper_(*op_, *stack, [&] { original_.callBoxed(handle, keys, stack); });
  }

 private:
  HostWrapper wrapper_;
  KernelFunction original_;
  std::once_flag once_;
  std::optional<Operator> op_;
};

struct Offered final : c10::OperatorKernel {
  explicit Offered(Offer function) : function(function) {}
  void operator()(const OperatorHandle& op, c10::DispatchKeySet, Stack* stack) const {
    function(op, stack);
  }
  Offer function;
};

}  // namespace

Operator::Operator(const OperatorHandle& op, DispatchKey host, const char* checker_name)
    : handle(op), host_key(host), name(op.operator_name().name), checker(checker_name) {
  const std::string& overload = op.operator_name().overload_name;
  facts = gg_operator_find(name.c_str() + (name.starts_with("aten::") ? std::strlen("aten::") : 0),
                           overload.c_str());
  // Another kind of tensor has other kernels, and so other temporaries.
  if (host != DispatchKey::CPU)
    name += host == DispatchKey::NestedTensorCPU ? " (nested)" : " (sparse)";
  written = facts->also_written;
  const auto& formals = schema().arguments();
  for (size_t i = 0; i < formals.size() && i < 64; i++) {
    if (formals[i].alias_info() && formals[i].alias_info()->isWrite()) written |= uint64_t{1} << i;
    if (formals[i].type()->str().starts_with("Generator")) generator_at = static_cast<int>(i);
  }
  for (const c10::Argument& result : schema().returns())
    has_new_results |= !result.alias_info() && result.type()->str().starts_with("Tensor");
  waits = facts->flags & GG_OP_WAITS;
  is_elementwise = host == DispatchKey::CPU && op.hasTag(at::Tag::pointwise);
  // Another library's kernel might keep a temporary.
  if (has_new_results && host == DispatchKey::CPU && name.starts_with("aten::") && !waits &&
      !facts->waits && !schema().is_mutable())
    forecasts = std::make_unique<Forecasts>();
}

KernelFunction serve(const char* name, const char* overload, KernelFunction kernel,
                     DispatchKey key) {
  const auto op = find_native(name, overload);
  if (!op) return {};
  const auto* previous = registered(*op, key);
  for (const DispatchKey composite :
       {DispatchKey::CompositeExplicitAutogradNonFunctional, DispatchKey::CompositeExplicitAutograd,
        DispatchKey::CompositeImplicitAutograd})
    if (!previous) previous = registered(*op, composite);
  KernelFunction displaced = previous ? previous->kernel : KernelFunction();
  register_kernel(*op, key, std::move(kernel));
  return displaced;
}

void adapt(const char* name, const char* overload, Adapter adapter) {
  serve(name, overload, through_host(DispatchKey::CPU, checker_of(name, overload), adapter));
}

void offer(const char* signature, Offer function) {
  register_kernel(define(signature), DispatchKey::CompositeImplicitAutograd,
                  KernelFunction::makeFromBoxedFunctor(std::make_unique<Offered>(function)));
}

void offer(const char* signature, Adapter adapter) {
  register_kernel(define(signature), DispatchKey::CUDA,
                  through_host(DispatchKey::CPU, nullptr, adapter));
}

void serve_foreign(const std::string& name) {
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& known : dispatcher.getAllOpNames())
    if (name.empty() || known.name == name)
      if (const auto op = dispatcher.findOp(known)) serve_library_operator(*op, name.empty());
}

void wrap_host_kernels(HostWrapper wrapper) {
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& known : dispatcher.getAllOpNames()) {
    const auto op = known.name.starts_with("aten::") ? dispatcher.findSchema(known) : std::nullopt;
    if (!op || is_view(op->schema()) || op->hasTag(at::Tag::inplace_view) ||
        known.name == "aten::is_set_to" || known.name.starts_with("aten::empty"))
      continue;
    const bool is_copy = known.name == "aten::copy_" && known.overload_name.empty();
    if (const auto* kernel =
            registered(*op, is_copy ? DispatchKey::CompositeExplicitAutograd : DispatchKey::CPU))
      register_kernel(
          *op, DispatchKey::CPU,
          KernelFunction::makeFromBoxedFunctor(std::make_unique<Wrapped>(wrapper, kernel->kernel)));
  }
}

void install_operators() {
  for (const NativeOperator& native : kNativeOperators) {
    const auto op = find_native(native.name, native.overload);
    for (size_t kind = 0; op && kind < std::size(kKinds); kind++)
      if (has_bit(native.kinds, kind))
        register_kernel(*op, kKinds[kind].first, choose(*op, kKinds[kind].second, native));
  }
  serve_foreign("");
  install_tensors();
  install_copies();
  offer("default_generator(int device) -> Generator", [](const OperatorHandle&, Stack* stack) {
    stack->back() = default_generator(static_cast<c10::DeviceIndex>(stack->back().toInt()));
  });
}

}  // namespace ghostgpu
