#include "layertap/graph/size_probes.h"

#include <algorithm>
#include <array>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

// A rule has two unknowns, so the other probes confirm it. They leave unlike remainders at each
// stride, and no two axes are equal or in the same proportion.
constexpr size_t kProbes = 6;
using Series = std::array<int64_t, kProbes>;
constexpr std::array<Series, 2> kProbeSizes = {
    {{353, 480, 601, 277, 830, 1006}, {545, 331, 416, 769, 170, 958}}};

// In multiples. They avoid the ends of the range, where a builder may leave out an op.
Series ProbeUnits(const SizeRange& range, Series wanted) {
  const int64_t first = range.least / range.multiple + 2;
  const int64_t count = range.most / range.multiple - first;
  for (auto unit = wanted.begin(); unit != wanted.end(); ++unit) {
    int64_t step = *unit / range.multiple;
    while (std::find(wanted.begin(), unit, first + step % count) != unit) ++step;
    *unit = first + step % count;
  }
  return wanted;
}

bool Varies(const Series& series) { return std::ranges::count(series, series[0]) != kProbes; }

absl::Status Differs(const Node& node, std::string_view how) {
  return InvalidArgument("the model cannot take any size, since node ", Quote(node.name), " ", how);
}

bool IsSameConstant(const Node& a, const Node& b) {
  const auto* first = a.As<op::Constant>();
  const auto* second = b.As<op::Constant>();
  if (first == nullptr || second == nullptr) return first == second;
  if (!first->tensor || !second->tensor) return !first->tensor && !second->tensor;
  return first->tensor->identity() == second->tensor->identity() ||
         std::ranges::equal(first->tensor->bytes(), second->tensor->bytes());
}

// Finds the rules that turn the graph at one probe into those at the others.
class RuleFinder {
 public:
  RuleFinder(const std::vector<Graph>& probes, const std::vector<Series>& units) : probes_(probes) {
    for (int i = 0; i < std::ssize(units); ++i) lengths_.push_back({{kNoNode, i}, units[i]});
  }

  absl::StatusOr<std::vector<SizeRule>> Find() && {
    for (NodeId id = 0; id < probes_[0].size(); ++id) {
      LAYERTAP_RETURN_IF_ERROR(FindFor(id));
      for (const Length& length : LengthsOf(id)) {
        // Only the latest value with such an axis is kept, and an input's rules keep to the size.
        std::erase_if(lengths_, [&](const Length& known) {
          return known.term.node != kNoNode && known.series == length.series;
        });
        lengths_.push_back(length);
      }
    }
    return std::move(rules_);
  }

 private:
  struct Length {
    SizeTerm term;
    Series series;
  };

  const Node& At(size_t probe, NodeId id) const { return probes_[probe].nodes[id]; }

  std::vector<Length> LengthsOf(NodeId id) const {
    std::vector<Length> lengths;
    for (int axis = 0; axis < std::ssize(At(0, id).type.dims); ++axis) {
      Length length = {{id, axis}};
      for (size_t i = 0; i < kProbes; ++i) length.series[i] = At(i, id).type.dims[axis].size;
      if (Varies(length.series)) lengths.push_back(length);
    }
    return lengths;
  }

  // Fills in the offset and factor if `wanted` follows from `x`.
  static bool Solve(const Series& x, const Series& wanted, SizeRule& rule) {
    if (!Varies(x)) return false;
    const size_t other = std::ranges::find_if(x, [&](int64_t v) { return v != x[0]; }) - x.begin();
    rule.factor = (wanted[other] - wanted[0]) / (x[other] - x[0]);
    rule.offset = wanted[0] - rule.factor * x[0];
    for (size_t i = 0; i < kProbes; ++i) {
      if (rule.offset + rule.factor * x[i] != wanted[i]) return false;
    }
    return true;
  }

  // Two chains of strides may agree at every probe, so the node's own operands come first.
  bool Explain(const Series& wanted, SizeRule& rule) const {
    const Node& node = At(0, rule.node);
    std::vector<Length> known;
    for (const NodeId operand : node.operands) {
      for (const Length& length : LengthsOf(operand)) known.push_back(length);
    }
    known.insert(known.end(), lengths_.begin(), lengths_.end());
    for (const Length& x : known) {
      rule.terms = {x.term};
      if (Solve(x.series, wanted, rule)) return true;
    }
    for (auto x = known.begin(); x != known.end(); ++x) {
      for (auto y = x; y != known.end(); ++y) {
        Series product{};
        bool too_large = false;
        for (size_t i = 0; i < kProbes; ++i) {
          too_large |= __builtin_mul_overflow(x->series[i], y->series[i], &product[i]);
        }
        rule.terms = {x->term, y->term};
        if (!too_large && Solve(product, wanted, rule)) return true;
      }
    }
    return false;
  }

  absl::Status FindFor(NodeId id) {
    const Node& first = At(0, id);
    std::vector<std::vector<AttributeNumber>> numbers;
    for (size_t i = 0; i < kProbes; ++i) {
      const Node* node = id < probes_[i].size() ? &At(i, id) : nullptr;
      if (node != nullptr) numbers.push_back(NumbersOf(node->op));
      if (node == nullptr || node->name != first.name || node->operands != first.operands ||
          numbers[i].size() != numbers[0].size() ||
          node->type.dims.size() != first.type.dims.size()) {
        return Differs(first, "is not the same op at every size");
      }
      if (!IsSameConstant(*node, first)) return Differs(first, "is another constant at each size");
    }
    for (size_t n = 0; n < numbers[0].size(); ++n) {
      Series wanted{};
      for (size_t i = 0; i < kProbes; ++i) wanted[i] = numbers[i][n].value.value_or(0);
      if (!Varies(wanted)) continue;
      SizeRule rule = {id, std::string(numbers[0][n].attribute), numbers[0][n].index};
      if (!Explain(wanted, rule)) {
        return Differs(first, "has a '" + rule.attribute + "' that follows from no earlier size");
      }
      rules_.push_back(std::move(rule));
    }
    return absl::OkStatus();
  }

  const std::vector<Graph>& probes_;
  // The size first, and then the axes that vary.
  std::vector<Length> lengths_;
  std::vector<SizeRule> rules_;
};

// The rules only see whole numbers, so anything else that changes with the size shows here.
absl::Status Confirm(const Graph& made, const Graph& built) {
  for (NodeId id = 0; id < built.size(); ++id) {
    if (id >= made.size() || ToString(made.nodes[id].op) != ToString(built.nodes[id].op)) {
      return Differs(built.nodes[id], "changes with the size in more than whole numbers");
    }
  }
  if (made.OutputNodes() == built.OutputNodes()) return absl::OkStatus();
  return InvalidArgument("the model cannot take any size, since its outputs change with the size");
}

}  // namespace

absl::StatusOr<Graph> ProbeSizes(const std::vector<SizeRange>& ranges,
                                 const std::function<absl::StatusOr<Graph>(const Shape&)>& build) {
  std::vector<Series> units;
  std::vector<Shape> sizes(kProbes);
  for (const SizeRange& range : ranges) {
    units.push_back(ProbeUnits(range, kProbeSizes[units.size()]));
    for (size_t i = 0; i < kProbes; ++i) sizes[i].push_back(units.back()[i] * range.multiple);
  }
  std::vector<Graph> probes;
  for (const Shape& size : sizes) {
    absl::StatusOr<Graph> probe = build(size);
    LAYERTAP_RETURN_IF_ERROR(WithContext(probe.status(), "at the size ", ToString(size)));
    probes.push_back(*std::move(probe));
  }
  const auto rules = std::make_shared<SizeRules>(ranges);
  LAYERTAP_ASSIGN_OR_RETURN(rules->rules, RuleFinder(probes, units).Find());
  Graph& first = probes[0];
  first.sizes = SizeAxes(first, *rules).empty() ? nullptr : rules;
  for (size_t i = 1; i < kProbes && first.sizes != nullptr; ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(const Graph made, Resized(first, *rules, sizes[i]));
    LAYERTAP_RETURN_IF_ERROR(Confirm(made, probes[i]));
  }
  return std::move(first);
}

}  // namespace layertap
