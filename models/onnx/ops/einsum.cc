// ONNX's Einsum, as one matrix product for each operand after the first.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "layertap/core/text.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

constexpr std::string_view kEllipsis = "...";
// The labels of the axes that an ellipsis stands for, which are aligned at their ends.
constexpr std::string_view kUnnamed = "01234567";
static_assert(kUnnamed.size() == kMaxRank);

// A value with a label for each axis.
struct Factor {
  int64_t Axis(char label) const { return static_cast<int64_t>(labels.find(label)); }
  int64_t Size(char label) const { return value.size(Axis(label)); }

  Value value;
  std::string labels;
};

bool Has(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

// Those of `labels` that are among `others`, or with `wanted` false those that are not.
std::string Filtered(std::string labels, std::string_view others, bool wanted) {
  std::erase_if(labels, [&](char label) { return Has(others, label) != wanted; });
  return labels;
}

// One label for each axis, or nothing if `term` is not made of letters and one ellipsis at most.
std::optional<std::string> Labels(std::string term, int64_t unnamed) {
  const size_t at = term.find(kEllipsis);
  if (at != term.npos) term.erase(at, kEllipsis.size());
  if (!std::ranges::all_of(term, absl::ascii_isalpha)) return std::nullopt;
  if (at == term.npos) return term;
  if (unnamed < 0 || unnamed > std::ssize(kUnnamed)) return std::nullopt;
  return term.insert(at, kUnnamed.substr(kUnnamed.size() - unnamed));
}

// `order` has each of the factor's labels once.
Value Arranged(const Factor& x, std::string_view order) {
  std::vector<int> axes;
  for (const char label : order) axes.push_back(static_cast<int>(x.Axis(label)));
  return Transpose(x.value, axes);
}

// Where a label is repeated, only the diagonal counts.
void TakeDiagonals(Call& c, Factor& x) {
  for (const char label : std::string(x.labels)) {
    const auto first = static_cast<int>(x.labels.find(label));
    const auto last = static_cast<int>(x.labels.rfind(label));
    if (first == last || !c.ok()) continue;
    const int64_t size = x.value.size(first);
    if (x.value.size(last) != size) c.Invalid("a repeated letter has two sizes");
    std::vector<int> order;
    for (int axis = 0; axis < std::ssize(x.labels); ++axis) {
      if (axis != first && axis != last) order.push_back(axis);
    }
    order.insert(order.end(), {first, last});
    x.value = Pick(JoinFrom(Transpose(x.value, order), -2), -1, size,
                   [&](int64_t i) { return i * (size + 1); });
    x.labels.erase(last, 1).erase(first, 1).push_back(label);
  }
}

// Sums over the labels that are not in `needed`.
void SumOthers(Factor& x, std::string_view needed) {
  for (const char label : Filtered(x.labels, needed, false)) {
    x.value = ReduceAway(op::Reduce::Kind::kSum, x.value, x.Axis(label));
    std::erase(x.labels, label);
  }
}

// An axis of size 1 is repeated for the other factor, which is the same as not having it.
void DropRepeated(Call& c, Factor& x, const Factor& other) {
  for (const char label : Filtered(x.labels, other.labels, true)) {
    if (x.Size(label) == other.Size(label) || other.Size(label) == 1) continue;
    if (x.Size(label) != 1) c.Invalid("a letter has two sizes");
    x.value = Squeeze(x.value, {x.Axis(label)});
    std::erase(x.labels, label);
  }
}

Factor Multiply(Call& c, Factor a, Factor b, const std::string& needed) {
  DropRepeated(c, a, b);
  DropRepeated(c, b, a);
  SumOthers(a, needed + b.labels);
  SumOthers(b, needed + a.labels);
  const std::string common = Filtered(a.labels, b.labels, true);
  const std::string stacked = Filtered(common, needed, true);
  const std::string summed = Filtered(common, needed, false);
  const std::string rows = Filtered(a.labels, common, false);
  const std::string columns = Filtered(b.labels, common, false);
  const auto sizes = [](const Factor& x, std::string_view labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(x.Size(label));
    return shape;
  };
  const auto matrices = [&](const Factor& x, const std::string& down, const std::string& across) {
    Shape shape = sizes(x, stacked);
    shape.insert(shape.end(), {ElementCount(sizes(x, down)), ElementCount(sizes(x, across))});
    return Reshape(Arranged(x, stacked + down + across), ToDims(shape));
  };
  const Value left = matrices(a, rows, summed);
  const Value right = matrices(b, summed, columns);
  Shape shape = sizes(a, stacked + rows);
  for (const int64_t size : sizes(b, columns)) shape.push_back(size);
  return {Reshape(summed.empty() ? left * right : MatMul(left, right), ToDims(shape)),
          stacked + rows + columns};
}

Value Einsum(Call& c) {
  std::string equation = c.Text("equation", "");
  const auto invalid = [&] {
    return c.Invalid("the equation " + Quote(equation) + " does not fit its operands");
  };
  if (equation.size() >= kMaxNameBytes) return invalid();
  std::erase(equation, ' ');
  const std::vector<std::string> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  const std::vector<Value> operands = c.Inputs();
  if (sides.size() > 2 || terms.size() != operands.size()) return invalid();

  std::vector<Factor> factors;
  std::string all;
  for (size_t i = 0; i < terms.size(); ++i) {
    const int64_t rank = operands[i].rank();
    const auto labels = Labels(terms[i], rank - std::ssize(terms[i]) + std::ssize(kEllipsis));
    if (!labels || std::ssize(*labels) != rank) return invalid();
    all += *labels;
    TakeDiagonals(c, factors.emplace_back(Factor{operands[i], *labels}));
  }
  // Without an arrow, the result has the letters that occur once, in alphabetical order.
  std::string once = Filtered(all, kUnnamed, false);
  std::erase_if(once, [&](char label) { return std::ranges::count(all, label) > 1; });
  std::ranges::sort(once);
  const auto result = Labels(sides.size() == 2 ? sides[1] : std::string(kEllipsis) + once,
                             std::ssize(Filtered(std::string(kUnnamed), all, true)));
  const auto is_sound = [&](char label) {
    return Has(all, label) && std::ranges::count(*result, label) == 1;
  };
  if (!c.ok() || !result || !std::ranges::all_of(*result, is_sound)) return invalid();

  Factor product = factors[0];
  for (size_t i = 1; i < factors.size() && c.ok(); ++i) {
    std::string needed = *result;
    for (size_t later = i + 1; later < factors.size(); ++later) needed += factors[later].labels;
    product = Multiply(c, product, factors[i], needed);
  }
  SumOthers(product, *result);
  return Arranged(product, *result);
}

constexpr OpRule kEinsumTable[] = {{"Einsum", Einsum}};

}  // namespace

std::span<const OpRule> EinsumOps() { return kEinsumTable; }

}  // namespace layertap::onnx
