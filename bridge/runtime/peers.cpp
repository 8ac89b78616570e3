// What other processes take part in: memory that they have shared, and transfers, which Python
// runs.
#include <ATen/core/ivalue.h>
#include <c10/core/StreamGuard.h>
#include <torch/custom_class.h>

#include <torch/csrc/distributed/c10d/Types.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "runtime.hpp"

namespace ghostgpu {
namespace {

using Tensors = std::vector<at::Tensor>;

// Returns whether the transfer has ended. Without `seconds` it waits for as long as that takes.
bool await_transfer(uint64_t ticket, std::optional<double> seconds = {}) {
  return call_python("ghostgpu::await_transfer", {static_cast<int64_t>(ticket), seconds}).toBool();
}

gg_status await_for_core(uint64_t ticket) noexcept {
  try {
    await_transfer(ticket);
    return GG_OK;
  } catch (const std::exception& error) {
    std::ignore = gg_work_failed(error.what());
    return GG_ERR_PEER;
  }
}

// As NCCL's: it holds the tensors until it is waited for, and waiting orders the current stream.
class Transfer final : public c10d::Work {
 public:
  Transfer(uint64_t ticket, c10::Stream stream, Tensors held, Tensors results, bool blocks)
      : ticket_(ticket),
        stream_(stream),
        held_(std::move(held)),
        results_(std::move(results)),
        blocks_(blocks) {
    check(gg_event_create(&ended_));
    check(gg_event_record(ended_, stream_of(stream)));
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  ~Transfer() override {
    gg_stream* stream = nullptr;
    if (gg_stream_from_handle(stream_.device_index(), stream_.id(), &stream) == GG_OK)
      for (const at::Tensor& tensor : held_)
        std::ignore = gg_cache_record_stream(tensor.storage().data(), stream);
    gg_event_destroy(ended_);
  }

  bool isCompleted() override {
    bool complete = false;
    if (await_transfer(ticket_, 0)) check(gg_event_query(ended_, &complete));
    return complete;
  }

  void synchronize() override {
    check(gg_stream_wait_event(current_stream(stream_.device_index()), ended_));
    held_.clear();
  }

  // NCCL would not block, but then a failure would show at some later line.
  bool wait(std::chrono::milliseconds timeout) override {
    if (timeout.count()) {
      TORCH_CHECK_WITH(DistBackendError,
                       await_transfer(ticket_, std::chrono::duration<double>(timeout).count()),
                       "the operation timed out after ", timeout.count(), " milliseconds");
    } else if (blocks_ && !gg_stream_is_capturing(stream_of(stream_))) {
      await_transfer(ticket_);
    }
    synchronize();
    return true;
  }

  void blockCurrentStream() override { synchronize(); }
  Tensors result() override { return results_; }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    if (future_) return future_;
    const c10::StreamGuard on(stream_);
    future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                       std::vector{stream_.device()});
    future_->markCompleted(results_);
    return future_;
  }

 private:
  uint64_t ticket_;
  c10::Stream stream_;
  Tensors held_, results_;
  bool blocks_;
  gg_event* ended_ = nullptr;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

const char* lasting(const std::string& name) {
  static std::mutex mutex;
  static auto* names = new std::unordered_set<std::string>;
  const std::scoped_lock lock(mutex);
  return names->insert(name).first->c_str();
}

// Launches a transfer that Python is about to start or, in a capture, will start at each replay.
void launch_transfer(const c10::OperatorHandle&, Stack* stack) {
  enum { kName, kDevice, kReads, kWrites, kResults, kStream, kTicket, kBlocks, kCount };
  const auto given = torch::jit::last(*stack, kCount);
  Tensors reads = given[kReads].toTensorVector(), writes = given[kWrites].toTensorVector();
  const c10::Device device(c10::kCUDA, static_cast<c10::DeviceIndex>(given[kDevice].toInt()));
  const c10::Stream chosen(c10::Stream::UNSAFE, device, given[kStream].toInt());
  gg_stream* stream = stream_of(chosen);
  check(gg_stream_wait_stream(stream, current_stream(device.index())));

  std::vector<gg_access> accesses;
  accesses.reserve(reads.size() + writes.size());
  for (const at::Tensor& tensor : reads) accesses.push_back(access_of(tensor, GG_READ));
  for (const at::Tensor& tensor : writes) accesses.push_back(access_of(tensor, GG_WRITE));
  const auto ticket = static_cast<uint64_t>(given[kTicket].toInt());
  uint64_t replayed = gg_stream_is_capturing(stream) ? ticket : 0;
  const auto run = [](void* context) {
    const uint64_t recorded = *static_cast<uint64_t*>(context);
    return recorded ? await_for_core(recorded) : GG_OK;
  };
  const gg_work work{lasting(given[kName].toStringRef()),
                     run,
                     &replayed,
                     accesses.data(),
                     accesses.size(),
                     sizeof replayed};
  check(gg_launch_with(stream, &work, {GG_COMMUNICATES}));
  reads.insert(reads.end(), writes.begin(), writes.end());
  const c10::intrusive_ptr<c10d::Work> handle = c10::make_intrusive<Transfer>(
      ticket, chosen, std::move(reads), given[kResults].toTensorVector(), given[kBlocks].toBool());
  if (!replayed) check(gg_defer(stream, &work, ticket));
  torch::jit::drop(*stack, kCount);
  stack->emplace_back(handle);
}

// Python cannot unbox a ReduceOp in every release.
void read_reduction(const c10::OperatorHandle&, Stack* stack) {
  const auto op = torch::jit::pop(*stack).toCustomClass<c10d::ReduceOp>();
  const auto* given = op->op_ == c10d::ReduceOp::PREMUL_SUM
                          ? static_cast<c10d::NCCLPreMulSumSupplement*>(op->supplement_.get())
                          : nullptr;
  const bool is_tensor = given && given->tensor_factor.defined();
  torch::jit::push(*stack, static_cast<int64_t>(op->op_), given ? given->double_factor : 1.0,
                   is_tensor ? c10::IValue(given->tensor_factor) : c10::IValue());
}

void host_view(const c10::OperatorHandle&, Stack* stack) {
  const at::Tensor tensor = stack->back().toTensor();
  const c10::Storage& storage = tensor.storage();
  TORCH_CHECK(storage.data() || !tensor.numel(),
              "The tensor has a non-zero number of elements, but its data is not allocated yet.");
  stack->back() =
      alias_in({{}, storage.nbytes(), c10::DataPtr(storage.mutable_data(), c10::kCPU)}, tensor);
}

void adopt_received(const c10::OperatorHandle&, Stack* stack) {
  const c10::Device device(c10::kCUDA,
                           static_cast<c10::DeviceIndex>(torch::jit::pop(*stack).toInt()));
  const int64_t size = torch::jit::pop(*stack).toInt();
  void* address = reinterpret_cast<void*>(stack->back().toInt());
  c10::Storage storage({}, size, c10::DataPtr(address, address, gg_give_back, device));
  const at::Tensor bytes = empty_on(device.index(), {0}, {1}, c10::kByte);
  bytes.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  stack->back() = bytes;
}

}  // namespace

void install_peers() {
  gg_set_deferred_hook(await_for_core);
  // A CUDA build would time DDP's steps with real events.
  c10d::TimerRegistry()->Register(
      c10::kCUDA,
      [](c10::Device) { return c10d::TimerRegistry()->Create(c10::kCPU, c10::Device(c10::kCPU)); },
      c10::REGISTRY_PREFERRED);
  offer(
      "launch_transfer(str name, int device, Tensor[] reads, Tensor[] writes, Tensor[] results, "
      "int stream, "
      "int ticket, bool blocks) -> __torch__.torch.classes.c10d.Work",
      launch_transfer);
  offer("read_reduction(__torch__.torch.classes.c10d.ReduceOp op) -> (int, float, Tensor?)",
        read_reduction);
  offer("host_view(Tensor tensor) -> Tensor", host_view);
  offer("adopt_received(int address, int size, int device) -> Tensor", adopt_received);
}

}  // namespace ghostgpu
