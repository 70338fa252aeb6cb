// Keeps integers exact, although the graph holds them as f32 and constants are folded as doubles.
// What is sure to be rounded fails here. What depends on the input's values gets a mark, for which
// the executor checks each batch.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "layertap/core/errors.h"
#include "layertap/models/import/folding_draft.h"

namespace layertap::importer {
namespace {

bool IsWideInteger(DType dtype) { return dtype == DType::kI32 || dtype == DType::kI64; }

bool IsBinary(const Op& op, std::initializer_list<op::Binary::Kind> kinds) {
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

// Of a known value's integers beyond ±kMaxExactInteger, the one nearest to 0. Otherwise 0.
double LargeInteger(const Value& x) {
  Term& term = TermOf(x);
  if (!term.known() || !IsWideInteger(term.dtype)) return 0;
  std::optional<double>& found = term.large_integer;
  if (found) return *found;
  if (!term.tensor) return found.emplace(SmallestBeyondF32(*term.numbers));
  if (term.tensor->dtype() == DType::kI32)
    return found.emplace(SmallestBeyondF32(term.tensor->values<int32_t>()));
  return found.emplace(SmallestBeyondF32(term.tensor->values<int64_t>()));
}

}  // namespace

void FoldingDraft::RequireExact(const Value& x) {
  if (LargeInteger(x) != 0) {
    Fail(Unimplemented(
        "it needs the integer ", absl::StrFormat("%.0f", LargeInteger(x)),
        " exactly, but Layertap computes in f32, which rounds integers above 2^24 = 16777216"));
  } else if (ok() && !TermOf(x).known() && TermOf(x).node != kNoNode) {
    marks.emplace(TermOf(x).node, Mark::kIntegers);
  }
}

void FoldingDraft::RequireExactInput(const Value& x) {
  const NodeId node = TermOf(x).node;
  if (TermOf(x).known() || node == kNoNode || !writer[node].As<op::Cast>()) return;
  // Once the file has cast an input to a narrower float, it is meant to be rounded.
  const DType given = writer[writer[node].operands[0]].type.dtype;
  const auto is_wide = [](DType dtype) { return IsWideInteger(dtype) || dtype == DType::kF64; };
  if (is_wide(given) && is_wide(TermOf(x).dtype)) RequireExact(x);
}

void FoldingDraft::GuardIntegers(const Op& op, const std::vector<Value>& operands,
                                 const Value& result) {
  using enum op::Binary::Kind;
  if (!ok()) return;
  // An index that is out of range is an error already.
  const size_t data = IndexedAxis(op) != kNoAxis ? 1 : operands.size();
  bool has_large = false;
  for (size_t i = 0; i < data; ++i) {
    RequireExactInput(operands[i]);
    const double large = std::abs(LargeInteger(operands[i]));
    has_large |= large != 0;
    // A larger constant is harmless as a bound or a divisor, since the other operand is smaller.
    const bool is_summed = IsBinary(op, {kAdd, kSub}) && IsWideInteger(TermOf(result).dtype);
    if (large != 0 && (is_summed || large == kMaxExactInteger + 1)) RequireExact(operands[i]);
  }
  for (size_t i = 0; has_large && i < data; ++i) {
    if (!TermOf(operands[i]).known() && IsWideInteger(TermOf(operands[i]).dtype))
      RequireExact(operands[i]);
  }
  if (IsWideInteger(TermOf(result).dtype)) {
    // The quotient of a large number could be rounded up to the next integer.
    if (IsBinary(op, {kDiv})) RequireExact(operands[0]);
    if (has_large || CanGrow(op)) RequireExact(result);
  } else if (TermOf(result).dtype == DType::kU8 && CanGrow(op) && ok()) {
    marks.emplace(TermOf(result).node, Mark::kBytes);
  }
}

void FoldingDraft::GuardFolded(const Op& op, const std::vector<FoldOperand>& in,
                               const Value& result) {
  using enum op::Binary::Kind;
  if (!ok()) return;
  const Numbers& numbers = *TermOf(result).numbers;
  const auto is_no_byte = [](double number) { return number < 0 || number > 255; };
  if (TermOf(result).dtype == DType::kU8 && CanGrow(op) &&
      std::ranges::any_of(numbers, is_no_byte)) {
    Fail(Unimplemented(
        "a byte leaves the range from 0 to 255, and wrapping around is not supported"));
  }
  // Exporters write "to the end" as 2^63 - 1, so such a number may pass. It must not become small.
  const auto is_huge = [](const FoldOperand& x) {
    return std::ranges::any_of(x.numbers, [](double number) { return std::abs(number) >= 0x1p53; });
  };
  if (!IsWideInteger(TermOf(result).dtype) || !IsBinary(op, {kAdd, kSub, kDiv})) return;
  if (is_huge(in[0]) && (IsBinary(op, {kDiv}) || is_huge(in[1]))) {
    Fail(Unimplemented("arithmetic on constants from 2^53 on would not be exact"));
  }
}

}  // namespace layertap::importer
