// ONNX's branches, loops and sequences. Exporters use them for shape arithmetic, so conditions and
// counts are known, and the graph gets only what would have run.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "layertap/models/onnx/ops/call.h"

namespace layertap::onnx {
namespace {

using GraphAttribute = std::shared_ptr<const Subgraph>;

bool IsTrue(Call& c, const Value& condition) {
  if (!TermOf(condition).known()) c.Unsupported("a condition that depends on the input's values");
  return ReadScalar(condition) != 0;
}

Value If(Call& c) {
  const auto* yes = c.Find<GraphAttribute>("then_branch");
  const auto* no = c.Find<GraphAttribute>("else_branch");
  if (yes == nullptr || no == nullptr) return c.Invalid("it takes two branches");
  return c.Results(c.run(IsTrue(c, c.In(0)) ? **yes : **no, {}));
}

Value Stack(Call& c, std::vector<Value> parts, std::optional<int64_t> new_axis, int64_t axis) {
  if (parts.empty()) return c.Unsupported("joining no tensors");
  for (Value& part : parts) {
    if (!TermOf(part).causes.empty()) return part;
    if (new_axis) part = Unsqueeze(part, {*new_axis});
  }
  return Concat(parts, axis);
}

// The body takes (iteration, condition, carried...), and gives (condition, carried..., scanned...).
Value Loop(Call& c) {
  const auto* body = c.Find<GraphAttribute>("body");
  std::vector<Value> carried = c.Inputs(2);
  const size_t kept = 1 + carried.size();
  if (body == nullptr || (*body)->outputs.size() < kept) return c.Invalid("its body does not fit");
  const double trips = c.Has(0) ? ReadScalar(c.In(0)) : INFINITY;
  Value condition = c.Has(1) ? c.In(1) : c.draft.Scalar(1, DType::kBool);
  std::vector<std::vector<Value>> scans((*body)->outputs.size() - kept);
  for (int64_t i = 0; static_cast<double>(i) < trips && IsTrue(c, condition); ++i) {
    carried.insert(carried.begin(), {c.draft.Scalar(i, DType::kI64), condition});
    const std::vector<Value> out = c.run(**body, carried);
    if (!c.ok()) return condition;
    condition = out[0];
    if (!TermOf(condition).causes.empty()) return c.Results(std::vector(out.size() - 1, condition));
    carried.assign(out.begin() + 1, out.begin() + kept);
    for (size_t k = 0; k < scans.size(); ++k) scans[k].push_back(out[kept + k]);
  }
  for (const std::vector<Value>& scan : scans) carried.push_back(Stack(c, scan, 0, 0));
  return c.Results(carried);
}

std::vector<Value> Items(Call& c) {
  const Value sequence = c.In(0);
  const std::optional<std::vector<Value>>& items = TermOf(sequence).items;
  if (!items) c.Invalid("it takes a sequence");
  return items && c.draft.Spend(std::ssize(*items)) ? *items : std::vector<Value>();
}

// A position that `input` gives, from the end of `count` items if it is negative.
int64_t Position(Call& c, size_t input, int64_t count, int64_t last) {
  double position = ReadScalar(c.In(input));
  if (position < 0) position += static_cast<double>(count);
  if (position >= 0 && position <= static_cast<double>(last)) return static_cast<int64_t>(position);
  c.Invalid(absl::StrCat("its position is outside a sequence of ", count));
  return 0;
}

Value SequenceOf(Call& c, std::vector<Value> items) {
  const bool nested =
      std::ranges::any_of(items, [](const Value& x) { return TermOf(x).items.has_value(); });
  c.draft.Spend(std::ssize(items));
  return nested ? c.Invalid("a sequence holds only tensors")
                : c.draft.From({.items = std::move(items)});
}

Value SequenceEmpty(Call& c) {
  c.Ignore({"dtype"});
  return SequenceOf(c, {});
}

Value SequenceInsert(Call& c) {
  std::vector<Value> items = Items(c);
  const int64_t count = std::ssize(items);
  items.insert(items.begin() + (c.Has(2) ? Position(c, 2, count, count) : count), c.In(1));
  return SequenceOf(c, std::move(items));
}

Value SequenceAt(Call& c) {
  const std::vector<Value> items = Items(c);
  const int64_t position = Position(c, 1, std::ssize(items), std::ssize(items) - 1);
  return c.ok() ? items[position] : c.In(0);
}

Value ConcatFromSequence(Call& c) {
  const int64_t axis = c.Int("axis", kMaxRank);
  return Stack(c, Items(c), c.Int("new_axis", 0) != 0 ? std::optional(axis) : std::nullopt, axis);
}

Value SplitToSequence(Call& c) {
  const Value x = c.In(0);
  const int64_t axis = c.Int("axis", 0);
  const bool squeezes = c.Int("keepdims", 1) == 0 && !c.Has(1);
  const Shape sizes = c.Has(1) ? ReadIntegers(c.In(1)) : Shape{1};
  const bool repeats = !c.Has(1) || c.In(1).rank() == 0;
  const int64_t size = x.size(axis);
  constexpr size_t kMaxItems = 4096;
  std::vector<Value> items;
  int64_t start = 0;
  while (c.ok() && (repeats ? start < size : items.size() < sizes.size())) {
    if (items.size() == kMaxItems)
      return c.Invalid(absl::StrCat("it has over ", kMaxItems, " parts"));
    const int64_t stop = repeats ? std::min(size, start + sizes[0]) : start + sizes[items.size()];
    const Value part = Slice(x, axis, std::exchange(start, stop), stop);
    items.push_back(squeezes ? Squeeze(part, {axis}) : part);
  }
  return start == size ? SequenceOf(c, items) : c.Invalid("its parts do not add up to the axis");
}

constexpr OpRule kControlTable[] = {
    {"ConcatFromSequence", ConcatFromSequence},
    {"If", If},
    {"Loop", Loop},
    {"SequenceAt", SequenceAt},
    {"SequenceConstruct", [](Call& c) { return SequenceOf(c, c.Inputs()); }},
    {"SequenceEmpty", SequenceEmpty},
    {"SequenceInsert", SequenceInsert},
    {"SequenceLength", [](Call& c) { return c.draft.Scalar(std::ssize(Items(c)), DType::kI64); }},
    {"SplitToSequence", SplitToSequence},
};

}  // namespace

std::span<const OpRule> ControlOps() { return kControlTable; }

}  // namespace layertap::onnx
