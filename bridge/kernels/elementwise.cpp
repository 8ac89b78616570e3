// Element-wise operators: PyTorch's type promotion and result layout, without its iterator.
#include <ATen/native/TypeProperties.h>

#include "kernels.hpp"

namespace ghostgpu {
namespace {

enum : unsigned {
  kReals = 1,
  kIntegers = 2,
  kBools = 4,
  kNumbers = kReals | kIntegers,
  kAll = kNumbers | kBools,
  kPromotes = 8,   // its operands may differ in dtype, and be CPU scalars
  kCompares = 16,  // it gives bools
  kRounds = 32     // scalars are first rounded to the dtype
};

struct MapRule {
  gg_op op;
  unsigned flags;
};

// What a call comes to. Operands decide the dtype, shape and layout; parameters do not.
class Map {
 public:
  explicit Map(Attempt& attempt) : attempt_(attempt), rule_(attempt.rule<MapRule>()) {}

  Map& become(gg_op op) {
    rule_.op = op;
    return *this;
  }

  C10_NOINLINE Map& operand(const Tensor& tensor) {
    if (attempt_.on(tensor)) {
      operands_[operand_count_++] = &tensor;
      return input(tensor);
    }
    if (!(rule_.flags & kPromotes) || !is_host_scalar(tensor)) return decline();
    host_operand_ = &tensor;
    return input(read_host_scalar(tensor));
  }

  C10_NOINLINE Map& operand(const Scalar& scalar) {
    const auto number = number_of(scalar);
    scalar_operand_ = &scalar;
    return number ? input(*number) : decline();
  }

  C10_NOINLINE Map& parameter(const Scalar& scalar) {
    const auto number = number_of(scalar);
    return number && !scalar.isBoolean() ? input(*number) : decline();
  }

  // Takes part in the shape and layout only.
  Map& mask(const Tensor& tensor) {
    return attempt_.on(tensor) && tensor.scalar_type() == c10::kBool ? input(tensor) : decline();
  }

  Map& first_again() {
    if (!declined_) inputs_[input_count_++] = inputs_[0];
    return *this;
  }

  Map& decline() {
    declined_ = true;
    return *this;
  }

  C10_NOINLINE Tensor into_new() {
    int64_t sizes[GG_MAX_RANK], strides[GG_MAX_RANK];
    gg_layout layout{.sizes = sizes, .strides = strides};
    if (!settle() ||
        !gg_elementwise_layout(tensors_, tensor_count_, host_operand_ || scalar_operand_,
                               &layout) ||
        !wins(layout.items, gg_map_limit(rule_.op, dtype_of(dtype_))))
      return {};
    const auto rank = static_cast<size_t>(layout.rank);
    Tensor result =
        attempt_.result({sizes, rank}, rule_.flags & kCompares ? c10::kBool : dtype_,
                        layout.is_contiguous ? IntArrayRef() : IntArrayRef(strides, rank));
    check(launch(input_of(result)));
    return result;
  }

  C10_NOINLINE Tensor* into(Tensor& self) {
    const bool done = settle() && dtype_ == self.scalar_type() &&
                      wins(self.numel(), gg_map_limit(rule_.op, dtype_of(dtype_))) &&
                      accepted(launch(tensors_[0]));
    return done ? &self : nullptr;
  }

 private:
  static bool is_host_scalar(const Tensor& tensor) {
    const ScalarType dtype = tensor.scalar_type();
    return tensor.is_cpu() && !tensor.dim() && tensor.layout() == c10::kStrided &&
           !tensor.is_neg() && !tensor.key_set().has(c10::DispatchKey::Python) &&
           tensor.has_storage() && tensor.storage().data() &&
           (dtype == c10::kDouble || dtype == c10::kFloat || dtype == c10::kLong);
  }

  static gg_scalar read_host_scalar(const Tensor& tensor) {
    const gg_tensor item = input_of(tensor);
    if (item.dtype == GG_I64)
      return {.is_integer = true, .integer = *static_cast<int64_t*>(item.data)};
    return {.real = item.dtype == GG_F32 ? *static_cast<float*>(item.data)
                                         : *static_cast<double*>(item.data)};
  }

  Map& input(const Tensor& tensor) {
    tensors_[tensor_count_] = input_of(tensor);
    inputs_[input_count_++].tensor = &tensors_[tensor_count_++];
    return *this;
  }

  Map& input(gg_scalar number) {
    inputs_[input_count_++] = {nullptr, number};
    return *this;
  }

  // The core converts straight to its arithmetic, which would skip a rounding to a narrow dtype.
  bool promote() {
    const c10::ArrayRef<const Tensor*> operands(operands_, operand_count_);
    dtype_ = operands[0]->scalar_type();
    bool settled =
        !(host_operand_ || scalar_operand_) || (c10::isFloatingType(dtype_) && operands[0]->dim());
    for (const Tensor* tensor : operands.slice(1)) settled &= tensor->scalar_type() == dtype_;
    if (settled || !(rule_.flags & kPromotes)) return settled;

    at::native::ResultTypeState state;
    for (const Tensor* tensor : operands)
      state = at::native::update_result_type_state(*tensor, state);
    if (host_operand_) state = at::native::update_result_type_state(*host_operand_, state);
    if (scalar_operand_) state = at::native::update_result_type_state(*scalar_operand_, state);
    dtype_ = at::native::result_type(state);
    const bool is_arithmetic =
        dtype_ == c10::kFloat || dtype_ == c10::kDouble || dtype_ == c10::kLong;
    return is_arithmetic ||
           std::all_of(operands.begin(), operands.end(), [&](const Tensor* tensor) {
             return tensor->scalar_type() == dtype_ || tensor->scalar_type() == c10::kBool;
           });
  }

  bool settle() {
    if (declined_ || !operand_count_ || !promote() || dtype_of(dtype_) == GG_OTHER_DTYPE)
      return false;
    const unsigned kind = c10::isFloatingType(dtype_) ? kReals
                          : dtype_ == c10::kBool      ? kBools
                                                      : kIntegers;
    if (!(rule_.flags & kind)) return false;
    for (gg_operand* input = inputs_; input < inputs_ + input_count_; input++) {
      if (input->tensor) continue;
      if (!fits(input->scalar, dtype_)) return false;
      if (rule_.flags & kRounds && c10::isReducedFloatingType(dtype_)) {
        const auto real = static_cast<float>(real_of(input->scalar));
        input->scalar = {.real = dtype_ == c10::kHalf ? float{c10::Half(real)}
                                                      : float{c10::BFloat16(real)}};
      }
    }
    // CUDA divides by a scalar as a product with its reciprocal.
    if (rule_.op == GG_DIV && !inputs_[1].tensor) {
      rule_.op = GG_MUL;
      inputs_[1].scalar = {.real = 1 / real_of(inputs_[1].scalar)};
    }
    return true;
  }

  gg_status launch(const gg_tensor& out) const {
    return gg_map(attempt_.target(), rule_.op, dtype_of(dtype_), &out, inputs_, input_count_);
  }

  Attempt& attempt_;
  MapRule rule_;
  bool declined_ = false;
  ScalarType dtype_ = ScalarType::Undefined;
  size_t input_count_ = 0, tensor_count_ = 0, operand_count_ = 0;
  gg_operand inputs_[4];
  gg_tensor tensors_[3];       // those of the inputs
  const Tensor* operands_[3];  // those on the device
  const Tensor* host_operand_ = nullptr;
  const Scalar* scalar_operand_ = nullptr;
};

// Each of these says how one signature's arguments become the inputs of an operator.

void unary(Map& map, const Tensor& a) { map.operand(a); }

void binary(Map& map, const Tensor& a, const Tensor& b) { map.operand(a).operand(b); }

void with_scalar(Map& map, const Tensor& a, const Scalar& b) { map.operand(a).operand(b); }

void with_bound(Map& map, const Tensor& a, const Scalar& b) { map.operand(a).parameter(b); }

bool is_bool(const Tensor& tensor) { return tensor.scalar_type() == c10::kBool; }
bool is_bool(const Scalar& scalar) { return scalar.isBoolean(); }

bool is_one(const Scalar& scalar) {
  const auto number = number_of(scalar);
  return number && number->is_integer && number->integer == 1 && !scalar.isBoolean();
}

template <class Other>
void add(Map& map, const Tensor& a, const Other& b, const Scalar& alpha) {
  map.operand(a).operand(b);
  if (!is_one(alpha)) map.become(GG_ADD_SCALED).parameter(alpha);
}

template <class Other>
void sub(Map& map, const Tensor& a, const Other& b, const Scalar& alpha) {
  map.operand(a).operand(b);
  if (!is_one(alpha)) map.become(GG_ADD_SCALED).parameter(alpha.isBoolean() ? alpha : -alpha);
  if (is_bool(a) || is_bool(b)) map.decline();
}

void with_parameter(Map& map, const Tensor& a, const Tensor& b, const Scalar& c) {
  map.operand(a).operand(b).parameter(c);
}

// The result takes its layout from `a` first.
void gate(Map& map, const Tensor& grad, const Tensor& a, const Scalar& threshold) {
  map.operand(a).operand(grad).parameter(0).parameter(threshold);
}

void ternary(Map& map, const Tensor& a, const Tensor& b, const Tensor& c) {
  map.operand(a).operand(b).operand(c);
}

void where(Map& map, const Tensor& condition, const Tensor& a, const Tensor& b) {
  map.mask(condition).operand(a).operand(b);
}

void scaled_ternary(Map& map, const Tensor& a, const Tensor& b, const Tensor& c, const Scalar& d) {
  map.operand(a).operand(b).operand(c).parameter(d);
}

void clamp(Map& map, const Tensor& a, const std::optional<Scalar>& low,
           const std::optional<Scalar>& high) {
  map.operand(a).become(!high ? GG_MAXIMUM : !low ? GG_MINIMUM : GG_CLAMP);
  if (low) map.parameter(*low);
  if (high) map.parameter(*high);
  if (!low && !high) map.decline();
}

void power(Map& map, const Tensor& a, const Scalar& exponent) {
  map.operand(a);
  const double by = real_of(number_of(exponent).value_or(gg_scalar{}));
  if (by == 1)
    map.become(GG_MUL).parameter(1);
  else if (by == 2)
    map.become(GG_MUL).first_again();
  else if (by == 3)
    map.become(GG_MUL_SCALED).first_again().first_again();
  else if (by == 0.5 || by == -0.5 || by == -1)
    map.become(by == 0.5 ? GG_SQRT : by == -1 ? GG_RECIPROCAL : GG_RSQRT);
  else
    map.parameter(exponent);
  if (exponent.isBoolean()) map.decline();
}

void gelu(Map& map, const Tensor& a, std::string_view approximate) {
  map.operand(a).become(approximate == "tanh" ? GG_GELU_TANH : GG_GELU);
  if (approximate != "tanh" && approximate != "none") map.decline();
}

void gelu_gradient(Map& map, const Tensor& grad, const Tensor& a, std::string_view approximate) {
  map.operand(grad).operand(a);
  if (approximate != "none") map.decline();
}

template <auto kRead, class... Args>
Tensor functional(Attempt& attempt, const Tensor& self, Args... args) {
  Map map(attempt);
  kRead(map, self, args...);
  return map.into_new();
}

template <auto kRead, class... Args>
Tensor* in_place(Attempt& attempt, Tensor& self, Args... args) {
  if (!attempt.on(self)) return nullptr;
  std::ignore = output_of(self);  // before any address is taken
  Map map(attempt);
  kRead(map, self, args...);
  return map.into(self);
}

struct MapRow {
  const char* name;
  MapRule rule;
};

// Serves the operator and, if it has one, its in-place form.
template <auto kRead, class... Args>
void serve_rows(void (*)(Map&, const Tensor&, Args...), std::initializer_list<MapRow> rows) {
  for (const MapRow& row : rows) {
    const auto* rule = new MapRule(row.rule);
    std::string name = row.name;
    direct(name, functional<kRead, Args...>, rule);
    direct(name.insert(std::min(name.find('.'), name.size()), "_"), in_place<kRead, Args...>, rule);
  }
}

template <auto kRead>
void serve_maps(std::initializer_list<MapRow> rows) {
  serve_rows<kRead>(kRead, rows);
}

}  // namespace

void install_elementwise() {
  constexpr unsigned kComparison = kAll | kPromotes | kCompares | kRounds;
  serve_maps<unary>({{"neg", {GG_NEG, kNumbers}},
                     {"abs", {GG_ABS, kNumbers}},
                     {"sign", {GG_SIGN, kNumbers}},
                     {"relu", {GG_RELU, kNumbers}},
                     {"floor", {GG_FLOOR, kReals}},
                     {"ceil", {GG_CEIL, kReals}},
                     {"trunc", {GG_TRUNC, kReals}},
                     {"round", {GG_ROUND, kReals}},
                     {"reciprocal", {GG_RECIPROCAL, kReals}},
                     {"sqrt", {GG_SQRT, kReals}},
                     {"rsqrt", {GG_RSQRT, kReals}},
                     {"exp", {GG_EXP, kReals}},
                     {"expm1", {GG_EXPM1, kReals}},
                     {"log", {GG_LOG, kReals}},
                     {"log1p", {GG_LOG1P, kReals}},
                     {"log2", {GG_LOG2, kReals}},
                     {"sin", {GG_SIN, kReals}},
                     {"cos", {GG_COS, kReals}},
                     {"tan", {GG_TAN, kReals}},
                     {"tanh", {GG_TANH, kReals}},
                     {"erf", {GG_ERF, kReals}},
                     {"sigmoid", {GG_SIGMOID, kReals}},
                     {"silu", {GG_SILU, kReals}}});
  serve_maps<binary>({{"mul.Tensor", {GG_MUL, kAll | kPromotes}},
                      {"div.Tensor", {GG_DIV, kReals | kPromotes}},
                      {"pow.Tensor_Tensor", {GG_POW, kReals}},
                      {"maximum", {GG_MAXIMUM, kAll}},
                      {"minimum", {GG_MINIMUM, kAll}},
                      {"bitwise_and.Tensor", {GG_AND, kIntegers | kBools}},
                      {"bitwise_or.Tensor", {GG_OR, kIntegers | kBools}},
                      {"bitwise_xor.Tensor", {GG_XOR, kIntegers | kBools}},
                      {"eq.Tensor", {GG_EQ, kComparison}},
                      {"ne.Tensor", {GG_NE, kComparison}},
                      {"lt.Tensor", {GG_LT, kComparison}},
                      {"le.Tensor", {GG_LE, kComparison}},
                      {"gt.Tensor", {GG_GT, kComparison}},
                      {"ge.Tensor", {GG_GE, kComparison}}});
  serve_maps<with_scalar>({{"mul.Scalar", {GG_MUL, kAll | kPromotes}},
                           {"div.Scalar", {GG_DIV, kReals | kPromotes}},
                           {"eq.Scalar", {GG_EQ, kComparison}},
                           {"ne.Scalar", {GG_NE, kComparison}},
                           {"lt.Scalar", {GG_LT, kComparison}},
                           {"le.Scalar", {GG_LE, kComparison}},
                           {"gt.Scalar", {GG_GT, kComparison}},
                           {"ge.Scalar", {GG_GE, kComparison}}});
  serve_maps<with_bound>(
      {{"clamp_min", {GG_MAXIMUM, kNumbers}}, {"clamp_max", {GG_MINIMUM, kNumbers}}});
  serve_maps<add<Scalar>>({{"add.Scalar", {GG_ADD, kNumbers | kPromotes}}});
  serve_maps<sub<Scalar>>({{"sub.Scalar", {GG_SUB, kNumbers | kPromotes}}});
  serve_maps<add<Tensor>>({{"add.Tensor", {GG_ADD, kNumbers | kPromotes}}});
  serve_maps<sub<Tensor>>({{"sub.Tensor", {GG_SUB, kNumbers | kPromotes}}});
  serve_maps<with_parameter>({{"lerp.Scalar", {GG_LERP, kReals}}});
  serve_maps<ternary>({{"lerp.Tensor", {GG_LERP, kReals}}});
  serve_maps<where>({{"where.self", {GG_WHERE, kAll}}});
  serve_maps<scaled_ternary>(
      {{"addcmul", {GG_ADDCMUL, kNumbers}}, {"addcdiv", {GG_ADDCDIV, kReals}}});
  serve_maps<clamp>({{"clamp", {GG_CLAMP, kNumbers}}});
  serve_maps<gelu>({{"gelu", {GG_GELU, kReals}}});

  static constexpr MapRule kPower{GG_POW, kReals}, kGate{GG_GATE, kReals | kRounds},
      kGradient{GG_GELU_GRADIENT, kReals};
  direct("pow.Tensor_Scalar", functional<power, const Scalar&>, &kPower);
  direct("pow_.Scalar", in_place<power, const Scalar&>, &kPower);
  direct("threshold_backward", functional<gate, const Tensor&, const Scalar&>, &kGate);
  direct("gelu_backward", functional<gelu_gradient, const Tensor&, std::string_view>, &kGradient);
}

}  // namespace ghostgpu
