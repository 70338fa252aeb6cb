#include "layertap/graph/sizes.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/graph/size_rules.h"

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
  return first->tensor->identity() == second->tensor->identity() ||
         std::ranges::equal(first->tensor->bytes(), second->tensor->bytes());
}

// Finds the rules that turn the graph at one probe into those at the others.
class RuleFinder {
 public:
  RuleFinder(const std::vector<Model>& probes, const std::vector<Series>& units) : probes_(probes) {
    for (int i = 0; i < std::ssize(units); ++i) lengths_.push_back({{kNoNode, i}, units[i]});
  }

  absl::StatusOr<std::vector<SizeRule>> Find() && {
    for (NodeId id = 0; id < probes_[0].graph().size(); ++id) {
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

  const Node& At(size_t probe, NodeId id) const { return probes_[probe].graph().nodes[id]; }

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
      const Node* node = id < probes_[i].graph().size() ? &At(i, id) : nullptr;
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

  const std::vector<Model>& probes_;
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

// What each output computes, without the ops that change nothing. A builder may leave those out at
// some sizes. Graphs that share `known` get equal numbers for equal values.
std::vector<int> Meanings(const Graph& graph, std::map<std::string, int>& known) {
  std::vector<int> meanings;
  // For a Reshape, the first value in the chain of them.
  std::vector<NodeId> origins;
  for (const Node& node : graph.nodes) {
    const bool reshapes = node.As<op::Reshape>() != nullptr;
    origins.push_back(reshapes ? origins[node.operands[0]] : static_cast<NodeId>(origins.size()));
    const std::vector<NodeId> operands = reshapes ? std::vector{origins.back()} : node.operands;
    const bool moves =
        reshapes || node.As<op::Resize>() || node.As<op::Slice>() || node.As<op::Broadcast>();
    if (moves && graph.nodes[operands[0]].type.dims == node.type.dims) {
      meanings.push_back(meanings[operands[0]]);
      continue;
    }
    std::string text = reshapes ? ToString(node.type.dims) : ToString(node.op);
    if (node.As<op::Input>() || node.As<op::Constant>()) text += node.name;
    for (const NodeId operand : operands) absl::StrAppend(&text, " ", meanings[operand]);
    meanings.push_back(known.emplace(text, known.size()).first->second);
  }
  std::vector<int> outputs;
  outputs.reserve(graph.outputs.size());
  for (const GraphOutput& output : graph.outputs) outputs.push_back(meanings[output.node]);
  return outputs;
}

// A branch on the size, such as min(size, window), shows at one end of the range.
absl::Status ConfirmAt(const Shape& size, const Graph& built, const Graph& first,
                       const SizeRules& rules) {
  const absl::StatusOr<Graph> made = Resized(first, rules, size);
  std::map<std::string, int> known;
  if (made.ok() && Meanings(*made, known) == Meanings(built, known)) return absl::OkStatus();
  return InvalidArgument("the model cannot take any size, since it has other ops at the size ",
                         ToString(size));
}

absl::StatusOr<Model> WithNotesOf(const Model& source, Graph graph) {
  LAYERTAP_ASSIGN_OR_RETURN(Model model, Model::FromGraph(std::move(graph)));
  for (const std::string& note : source.notes()) model = model.WithNote(note);
  return model;
}

// Nothing if no input has the size.
absl::StatusOr<std::optional<Model>> Generalise(
    const Model& at_usual, const std::vector<SizeRange>& ranges, const Shape& usual,
    const std::function<absl::StatusOr<Model>(const Shape&)>& build) {
  std::vector<Series> units;
  std::vector<Shape> sizes(kProbes);
  for (const SizeRange& range : ranges) {
    units.push_back(ProbeUnits(range, kProbeSizes[units.size()]));
    for (size_t i = 0; i < kProbes; ++i) sizes[i].push_back(units.back()[i] * range.multiple);
  }
  std::vector<Model> probes;
  for (const Shape& size : sizes) {
    absl::StatusOr<Model> probe = build(size);
    LAYERTAP_RETURN_IF_ERROR(WithContext(probe.status(), "at the size ", ToString(size)));
    probes.push_back(*std::move(probe));
  }
  const auto rules = std::make_shared<SizeRules>(ranges);
  LAYERTAP_ASSIGN_OR_RETURN(rules->rules, RuleFinder(probes, units).Find());
  const Graph& first = probes[0].graph();
  if (SizeAxes(first, *rules).empty()) return std::nullopt;
  for (size_t i = 1; i < kProbes; ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(const Graph made, Resized(first, *rules, sizes[i]));
    LAYERTAP_RETURN_IF_ERROR(Confirm(made, probes[i].graph()));
  }
  LAYERTAP_RETURN_IF_ERROR(ConfirmAt(usual, at_usual.graph(), first, *rules));
  for (const bool top : {false, true}) {
    Shape end;
    for (const auto [least, most, multiple] : ranges) {
      // No pool can follow the padding along an axis of length 1, but its ops hold there too.
      const int64_t bottom = least == 1 && at_usual.text_preprocessing() ? 2 : least;
      end.push_back(top ? most / multiple * multiple : bottom);
    }
    // A pool may refuse the smallest map, which leaves nothing to compare with.
    if (const absl::StatusOr<Model> built = build(end); built.ok()) {
      LAYERTAP_RETURN_IF_ERROR(ConfirmAt(end, built->graph(), first, *rules));
    }
  }
  LAYERTAP_ASSIGN_OR_RETURN(Graph graph, Resized(first, *rules, usual));
  graph.recipes = at_usual.graph().recipes;
  graph.sizes = rules;
  return WithNotesOf(at_usual, std::move(graph));
}

}  // namespace

absl::StatusOr<Model> ForAnySize(
    const std::vector<SizeRange>& ranges, const Shape& usual,
    const std::function<absl::StatusOr<Model>(const Shape&)>& build) try {
  LAYERTAP_RETURN_IF_ERROR(CheckRanges(ranges));
  LAYERTAP_ASSIGN_OR_RETURN(Model at_usual, build(usual));
  LAYERTAP_ASSIGN_OR_RETURN(std::optional<Model> model, Generalise(at_usual, ranges, usual, build));
  if (!model) return InvalidArgument("each number of the size must be an axis of an input");
  return *std::move(model);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

std::vector<SizeRange> SizeRanges(const Model& model) {
  return model.graph().sizes == nullptr ? std::vector<SizeRange>() : model.graph().sizes->ranges;
}

Shape UsualSize(const Model& model) { return SizeOf(model, {}); }

Shape SizeOf(const Model& model, const TensorMap& inputs) {
  const Graph& graph = model.graph();
  if (graph.sizes == nullptr) return {};
  Shape size;
  for (const auto [node, axis] : SizeAxes(graph, *graph.sizes)) {
    const Dims& dims = graph.nodes[node].type.dims;
    const Tensor* given = inputs.Find(graph.nodes[node].name);
    const bool shows = given != nullptr && given->shape().size() == dims.size();
    size.push_back(shows ? given->shape()[axis] : dims[axis].size);
  }
  return size;
}

absl::StatusOr<Model> AtSize(const Model& model, const Shape& size) try {
  const Graph& whole = model.graph();
  if (whole.sizes == nullptr) {
    return size.empty() ? absl::StatusOr<Model>(model) : InvalidArgument("the model has one size");
  }
  LAYERTAP_ASSIGN_OR_RETURN(Graph graph, Resized(whole, *whole.sizes, size));
  for (auto& [input, recipe] : graph.recipes) {
    auto* images = std::get_if<Preprocessing>(&recipe);
    if (images == nullptr || size.size() != 2 || size == UsualSize(model)) continue;
    images->resize_height = images->height = static_cast<int>(size[0]);
    images->resize_width = images->width = static_cast<int>(size[1]);
  }
  return WithNotesOf(model, std::move(graph));
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Model> AtEverySize(
    const Model& model, const std::function<absl::StatusOr<Model>(const Model&)>& change) try {
  if (model.graph().sizes == nullptr) return change(model);
  const auto build = [&](const Shape& size) -> absl::StatusOr<Model> {
    LAYERTAP_ASSIGN_OR_RETURN(const Model fixed, AtSize(model, size));
    return change(fixed);
  };
  const Shape usual = UsualSize(model);
  LAYERTAP_ASSIGN_OR_RETURN(Model at_usual, build(usual));
  const Graph& whole = model.graph();
  // A cut may have made another value the input, whose axes follow the size by no rule.
  const auto has_size = [&](const Port& port) {
    const Shape shape = Resolve(port.type.dims, 0);
    return std::ranges::all_of(usual, [&](int64_t n) { return std::ranges::count(shape, n) > 0; });
  };
  if (std::ranges::none_of(at_usual.inputs(), has_size)) return at_usual;
  LAYERTAP_ASSIGN_OR_RETURN(const std::optional<Model> changed,
                            Generalise(at_usual, whole.sizes->ranges, usual, build));
  return changed.value_or(at_usual);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
