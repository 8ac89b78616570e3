// Lets a CPU kernel write its results straight into device memory. A kernel allocates its results
// among its temporaries, so the first call of each shape shows which allocations they are.
#include <c10/util/hash.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

constexpr size_t kMaxForecasts = 512;  // for each operator

void mix_into(uint64_t& key, uint64_t word) { key = c10::twang_mix64(key + word); }

void mix_into(uint64_t& key, const c10::IValue& value) {
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) mix_into(key, item);
  } else if (value.isTensor() && value.toTensor().defined() && is_dense(value.toTensor())) {
    const at::Tensor& tensor = value.toTensor();
    for (const c10::IntArrayRef numbers : {tensor.sizes(), tensor.strides()})
      for (const int64_t number : numbers) mix_into(key, number);
    mix_into(key, static_cast<uint64_t>(tensor.scalar_type()));
  } else if (value.isInt() || value.isBool()) {
    mix_into(key, value.isInt() ? value.toInt() : value.toBool());
  } else if (value.isDouble()) {
    mix_into(key, std::bit_cast<uint64_t>(value.toDouble()));
  }
  mix_into(key, static_cast<uint64_t>(value.tag));
}

uint64_t key_of(c10::ArrayRef<c10::IValue> arguments) {
  uint64_t key = 0;
  for (const c10::IValue& argument : arguments) mix_into(key, argument);
  return key;
}

}  // namespace

Forecast Forecasts::find(c10::ArrayRef<c10::IValue> arguments) {
  const std::lock_guard lock(mutex_);
  const auto found = known_.empty() ? known_.end() : known_.find(key_of(arguments));
  return found == known_.end() ? Forecast() : found->second;
}

void Forecasts::learn(c10::ArrayRef<c10::IValue> arguments, c10::ArrayRef<c10::Storage> results,
                      c10::ArrayRef<void*> allocations) {
  Forecast forecast;
  for (const c10::Storage& result : results) {
    // An address may have served a temporary before.
    const auto last = std::find(allocations.rbegin(), allocations.rend(), result.data());
    forecast.push_back({result.nbytes(), allocations.rend() - last - 1});
  }
  if (std::ranges::all_of(forecast, [](const ExpectedResult& result) { return result.turn < 0; }))
    return;
  const std::lock_guard lock(mutex_);
  if (known_.size() >= kMaxForecasts) known_.clear();
  Forecast& known = known_.try_emplace(key_of(arguments), forecast).first->second;
  // Sizes that have changed depend on values. A wrong guess shows in the counters, so guess no
  // more.
  known = std::ranges::equal(known, forecast, {}, &ExpectedResult::size, &ExpectedResult::size)
              ? forecast
              : Forecast();
}

}  // namespace ghostgpu
