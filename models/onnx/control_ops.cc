// ONNX's branches, loops and sequences. Exporters use them for shape arithmetic, so conditions and
// counts are known, and the graph gets only what would have run.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "layertap/models/onnx/call.h"

namespace layertap::onnx {
namespace {

using GraphAttribute = std::shared_ptr<const Subgraph>;

bool IsTrue(Call& c, const Term& condition) {
  if (!condition.known()) c.Unsupported("a condition that depends on the input's values");
  return condition.ReadScalar() != 0;
}

Term If(Call& c) {
  const auto* yes = c.Find<GraphAttribute>("then_branch");
  const auto* no = c.Find<GraphAttribute>("else_branch");
  if (yes == nullptr || no == nullptr) return c.Invalid("it takes two branches");
  return c.Results(c.run(IsTrue(c, c.In(0)) ? **yes : **no, {}));
}

Term Stack(Call& c, std::vector<Term> parts, std::optional<int64_t> new_axis, int64_t axis) {
  if (parts.empty()) return c.Unsupported("joining no tensors");
  for (Term& part : parts) {
    if (!part.causes().empty()) return part;
    if (new_axis) part = Unsqueeze(part, {*new_axis});
  }
  return Concat(parts, axis);
}

// The body takes (iteration, condition, carried...), and gives (condition, carried..., scanned...).
Term Loop(Call& c) {
  const auto* body = c.Find<GraphAttribute>("body");
  std::vector<Term> carried = c.Inputs(2);
  const size_t kept = 1 + carried.size();
  if (body == nullptr || (*body)->outputs.size() < kept) return c.Invalid("its body does not fit");
  const double trips = c.Has(0) ? c.In(0).ReadScalar() : INFINITY;
  Term condition = c.Has(1) ? c.In(1) : c.emitter.Scalar(1, DType::kBool);
  std::vector<std::vector<Term>> scans((*body)->outputs.size() - kept);
  for (int64_t i = 0; static_cast<double>(i) < trips && IsTrue(c, condition); ++i) {
    carried.insert(carried.begin(), {c.emitter.Scalar(i, DType::kI64), condition});
    const std::vector<Term> out = c.run(**body, carried);
    if (!c.ok()) return condition;
    condition = out[0];
    if (!condition.causes().empty()) return c.Results(std::vector(out.size() - 1, condition));
    carried.assign(out.begin() + 1, out.begin() + kept);
    for (size_t k = 0; k < scans.size(); ++k) scans[k].push_back(out[kept + k]);
  }
  for (const std::vector<Term>& scan : scans) carried.push_back(Stack(c, scan, 0, 0));
  return c.Results(carried);
}

std::vector<Term> Items(Call& c) {
  const std::vector<Term>* items = c.In(0).items();
  if (items == nullptr) c.Invalid("it takes a sequence");
  return items != nullptr && c.emitter.Spend(std::ssize(*items)) ? *items : std::vector<Term>();
}

// A position that `input` gives, from the end of `count` items if it is negative.
int64_t Position(Call& c, size_t input, int64_t count, int64_t last) {
  double position = c.In(input).ReadScalar();
  if (position < 0) position += static_cast<double>(count);
  if (position >= 0 && position <= static_cast<double>(last)) return static_cast<int64_t>(position);
  c.Invalid(absl::StrCat("its position is outside a sequence of ", count));
  return 0;
}

Term SequenceOf(Call& c, std::vector<Term> items) {
  const bool nested =
      std::ranges::any_of(items, [](const Term& x) { return x.items() != nullptr; });
  return nested ? c.Invalid("a sequence holds only tensors") : c.emitter.Sequence(std::move(items));
}

Term SequenceEmpty(Call& c) {
  c.Ignore({"dtype"});
  return c.emitter.Sequence({});
}

Term SequenceInsert(Call& c) {
  std::vector<Term> items = Items(c);
  const int64_t count = std::ssize(items);
  items.insert(items.begin() + (c.Has(2) ? Position(c, 2, count, count) : count), c.In(1));
  return SequenceOf(c, std::move(items));
}

Term SequenceAt(Call& c) {
  const std::vector<Term> items = Items(c);
  const int64_t position = Position(c, 1, std::ssize(items), std::ssize(items) - 1);
  return c.ok() ? items[position] : c.In(0);
}

Term ConcatFromSequence(Call& c) {
  const int64_t axis = c.Int("axis", kMaxRank);
  return Stack(c, Items(c), c.Int("new_axis", 0) != 0 ? std::optional(axis) : std::nullopt, axis);
}

Term SplitToSequence(Call& c) {
  const Term x = c.In(0);
  const int64_t axis = c.Int("axis", 0);
  const bool squeezes = c.Int("keepdims", 1) == 0 && !c.Has(1);
  const Shape sizes = c.Has(1) ? c.In(1).ReadIntegers() : Shape{1};
  const bool repeats = !c.Has(1) || c.In(1).rank() == 0;
  const int64_t size = x.Size(axis);
  constexpr size_t kMaxItems = 4096;
  std::vector<Term> items;
  int64_t start = 0;
  while (c.ok() && (repeats ? start < size : items.size() < sizes.size())) {
    if (items.size() == kMaxItems)
      return c.Invalid(absl::StrCat("it has over ", kMaxItems, " parts"));
    const int64_t stop = repeats ? std::min(size, start + sizes[0]) : start + sizes[items.size()];
    const Term part = Slice(x, axis, std::exchange(start, stop), stop);
    items.push_back(squeezes ? Squeeze(part, {axis}) : part);
  }
  return start == size ? SequenceOf(c, items) : c.Invalid("its parts do not add up to the axis");
}

constexpr OpRule kRules[] = {
    {"ConcatFromSequence", ConcatFromSequence},
    {"If", If},
    {"Loop", Loop},
    {"SequenceAt", SequenceAt},
    {"SequenceConstruct", [](Call& c) { return SequenceOf(c, c.Inputs()); }},
    {"SequenceEmpty", SequenceEmpty},
    {"SequenceInsert", SequenceInsert},
    {"SplitToSequence", SplitToSequence},
};

}  // namespace

std::span<const OpRule> ControlOps() { return kRules; }

}  // namespace layertap::onnx
