// Keeps integers exact, although the graph holds them as f32 and constants are folded as doubles.
// What is sure to be rounded fails here. What depends on the input's values gets a mark, for which
// the executor checks each batch.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "layertap/core/errors.h"
#include "layertap/models/onnx/term.h"

namespace layertap::onnx {
namespace {

bool IsWideInteger(DType dtype) { return dtype == DType::kI32 || dtype == DType::kI64; }

bool IsBinary(const Op& op, std::initializer_list<BinaryKind> kinds) {
  const auto* binary = std::get_if<op::Binary>(&op);
  return binary != nullptr && std::ranges::count(kinds, binary->kind) > 0;
}

// Whether the result can be larger than every operand.
bool CanGrow(const Op& op) {
  using enum op::Binary::Kind;
  const auto* reduce = std::get_if<op::Reduce>(&op);
  return IsBinary(op, {kAdd, kSub, kMul, kPow}) || std::holds_alternative<op::MatMul>(op) ||
         (reduce != nullptr && reduce->kind != op::Reduce::Kind::kMax);
}

template <typename Numbers>
double SmallestBeyondF32(const Numbers& numbers) {
  double smallest = 0;
  for (const auto number : numbers) {
    const auto value = static_cast<double>(number);
    if (std::abs(value) > kMaxExactInteger &&
        (smallest == 0 || std::abs(value) < std::abs(smallest))) {
      smallest = value;
    }
  }
  return smallest;
}

}  // namespace

double Term::LargeInteger() const {
  if (!known() || !IsWideInteger(dtype())) return 0;
  std::optional<double>& found = state_->large_integer;
  if (found) return *found;
  const std::optional<Tensor>& tensor = state_->tensor;
  if (!tensor) return found.emplace(SmallestBeyondF32(*state_->numbers));
  if (tensor->dtype() == DType::kI32)
    return found.emplace(SmallestBeyondF32(tensor->values<int32_t>()));
  return found.emplace(SmallestBeyondF32(tensor->values<int64_t>()));
}

void Emitter::RequireExact(const Term& x) {
  if (x.LargeInteger() != 0) {
    Fail(Unimplemented(
        "it needs the integer ", absl::StrFormat("%.0f", x.LargeInteger()),
        " exactly, but Layertap computes in f32, which rounds integers above 2^24 = 16777216"));
  } else if (ok() && !x.known() && x.state_->node != kNoNode) {
    marks.emplace(x.state_->node, Mark::kIntegers);
  }
}

void Emitter::RequireExactInput(const Term& x) {
  const NodeId node = x.state_->node;
  if (x.known() || node == kNoNode || !writer[node].As<op::Cast>()) return;
  // Once the file has cast an input to a narrower float, it is meant to be rounded.
  const DType given = writer[writer[node].operands[0]].type.dtype;
  const auto is_wide = [](DType dtype) { return IsWideInteger(dtype) || dtype == DType::kF64; };
  if (is_wide(given) && is_wide(x.dtype())) RequireExact(x);
}

void Emitter::GuardIntegers(const Op& op, const std::vector<Term>& operands, const Term& result) {
  using enum op::Binary::Kind;
  if (!ok()) return;
  // An index that is out of range is an error already.
  const size_t data = std::holds_alternative<op::Gather>(op) ? 1 : operands.size();
  bool has_large = false;
  for (size_t i = 0; i < data; ++i) {
    RequireExactInput(operands[i]);
    const double large = std::abs(operands[i].LargeInteger());
    has_large |= large != 0;
    // A larger constant is harmless as a bound or a divisor, since the other operand is smaller.
    const bool is_summed = IsBinary(op, {kAdd, kSub}) && IsWideInteger(result.dtype());
    if (large != 0 && (is_summed || large == kMaxExactInteger + 1)) RequireExact(operands[i]);
  }
  for (size_t i = 0; has_large && i < data; ++i) {
    if (!operands[i].known() && IsWideInteger(operands[i].dtype())) RequireExact(operands[i]);
  }
  if (IsWideInteger(result.dtype())) {
    // The quotient of a large number could be rounded up to the next integer.
    if (IsBinary(op, {kDiv})) RequireExact(operands[0]);
    if (has_large || CanGrow(op)) RequireExact(result);
  } else if (result.dtype() == DType::kU8 && CanGrow(op) && ok()) {
    marks.emplace(result.state_->node, Mark::kBytes);
  }
}

void Emitter::GuardFolded(const Op& op, const std::vector<FoldOperand>& in, const Term& result) {
  using enum op::Binary::Kind;
  if (!ok()) return;
  const Numbers& numbers = *result.state_->numbers;
  const auto is_no_byte = [](double number) { return number < 0 || number > 255; };
  if (result.dtype() == DType::kU8 && CanGrow(op) && std::ranges::any_of(numbers, is_no_byte)) {
    Fail(Unimplemented(
        "a byte leaves the range from 0 to 255, and wrapping around is not supported"));
  }
  // Exporters write "to the end" as 2^63 - 1, so such a number may pass. It must not become small.
  const auto is_huge = [](const FoldOperand& x) {
    return std::ranges::any_of(x.numbers, [](double number) { return std::abs(number) >= 0x1p53; });
  };
  if (!IsWideInteger(result.dtype()) || !IsBinary(op, {kAdd, kSub, kDiv})) return;
  if (is_huge(in[0]) && (IsBinary(op, {kDiv}) || is_huge(in[1]))) {
    Fail(Unimplemented("arithmetic on constants from 2^53 on would not be exact"));
  }
}

}  // namespace layertap::onnx
