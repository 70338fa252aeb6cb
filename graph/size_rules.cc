#include "layertap/graph/size_rules.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

// Up to here, f32 has every whole number.
constexpr int64_t kLargestNumber = 1 << 24;
constexpr int64_t kFewestSizes = 16;

// Offers each number of an op for reading and changing.
class NumberVisitor final : public AttributeVisitor {
 public:
  explicit NumberVisitor(std::function<void(AttributeNumber&)> visit) : visit_(std::move(visit)) {}

  void operator()(std::string_view, bool&) override {}
  void operator()(std::string_view name, int64_t& value) override { Offer(name, 0, value); }
  void operator()(std::string_view name, float& value) override {
    AttributeNumber number = {name};
    if (value == std::floor(value) && std::abs(value) <= kLargestNumber) {
      number.value = static_cast<int64_t>(value);
    }
    const std::optional<int64_t> before = number.value;
    visit_(number);
    if (number.value != before) value = static_cast<float>(number.value.value_or(0));
  }
  void operator()(std::string_view name, std::vector<int64_t>& values) override {
    for (int i = 0; i < std::ssize(values); ++i) Offer(name, i, values[i]);
  }
  void operator()(std::string_view name, Dims& dims) override {
    for (int i = 0; i < std::ssize(dims); ++i) Offer(name, i, dims[i].size);
  }
  void operator()(std::string_view name, Roles& roles) override {
    Offer(name, 0, roles.prefix_tokens);
    Offer(name, 1, roles.grid_height);
    Offer(name, 2, roles.grid_width);
  }
  void Choice(std::string_view, int&, std::span<const std::string_view>) override {}

 private:
  void Offer(std::string_view name, int index, int64_t& value) {
    AttributeNumber number = {name, index, value};
    visit_(number);
    value = number.value.value_or(value);
  }

  const std::function<void(AttributeNumber&)> visit_;
};

// The nodes before the rule's have their new types.
absl::StatusOr<int64_t> Evaluate(const SizeRule& rule, const Graph& graph, const Shape& units) {
  int64_t value = rule.factor;
  for (const auto [node, axis] : rule.terms) {
    if (node < kNoNode || node >= rule.node) return InvalidArgument("a rule has no such node");
    const Shape lengths = node == kNoNode ? units : Resolve(graph.nodes[node].type.dims, 1);
    if (axis < 0 || axis >= std::ssize(lengths)) return InvalidArgument("a rule has no such axis");
    if (__builtin_mul_overflow(value, lengths[axis], &value)) return InvalidArgument("too large");
  }
  if (__builtin_add_overflow(value, rule.offset, &value)) return InvalidArgument("too large");
  return value;
}

absl::Status Follow(const SizeRule& rule, const Graph& graph, const Shape& units, Op& op) {
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t value, Evaluate(rule, graph, units));
  bool found = false;
  NumberVisitor visitor([&](AttributeNumber& number) {
    if (number.attribute != rule.attribute || number.index != rule.index) return;
    number.value = value;
    found = true;
  });
  VisitAttributes(op, visitor);
  return found ? absl::OkStatus() : InvalidArgument("a rule has no such attribute");
}

}  // namespace

std::vector<AttributeNumber> NumbersOf(Op op) {
  std::vector<AttributeNumber> numbers;
  NumberVisitor visitor([&](const AttributeNumber& number) { numbers.push_back(number); });
  VisitAttributes(op, visitor);
  return numbers;
}

std::vector<SizeTerm> SizeAxes(const Graph& graph, const SizeRules& sizes) {
  std::vector<SizeTerm> axes;
  for (int i = 0; i < std::ssize(sizes.ranges); ++i) {
    const auto rule = std::ranges::find_if(sizes.rules, [&](const SizeRule& each) {
      if (each.node < 0 || each.node >= graph.size()) return false;
      const Node& node = graph.nodes[each.node];
      return node.As<op::Input>() && each.attribute == "dims" && each.index >= 0 &&
             each.index < std::ssize(node.type.dims) && each.offset == 0 &&
             each.factor == sizes.ranges[i].multiple && each.terms.size() == 1 &&
             each.terms[0].node == kNoNode && each.terms[0].axis == i;
    });
    if (rule == sizes.rules.end()) return {};
    axes.push_back({rule->node, rule->index});
  }
  return axes;
}

std::vector<bool> VaryingNodes(const Graph& graph, const SizeRules& sizes) {
  std::vector<bool> varies(graph.size());
  for (const SizeRule& rule : sizes.rules) {
    if (rule.node >= 0 && rule.node < graph.size()) varies[rule.node] = true;
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph.nodes[id].operands)
      varies[id] = varies[id] || varies[operand];
  }
  return varies;
}

absl::StatusOr<Graph> Resized(const Graph& graph, const SizeRules& sizes, const Shape& size) {
  if (size.size() != sizes.ranges.size()) {
    return InvalidArgument("the model's size has ", sizes.ranges.size(), " numbers, unlike ",
                           ToString(size));
  }
  Shape units;
  for (size_t i = 0; i < size.size(); ++i) {
    const auto [least, most, multiple] = sizes.ranges[i];
    if (size[i] < least || size[i] > most || size[i] % multiple != 0) {
      return InvalidArgument("the model takes sizes from ", least, " to ", most,
                             multiple > 1 ? absl::StrCat(" in steps of ", multiple) : "", ", not ",
                             size[i]);
    }
    units.push_back(size[i] / multiple);
  }
  Graph resized = graph;
  resized.sizes = nullptr;
  const std::vector<bool> varies = VaryingNodes(graph, sizes);
  auto rule = sizes.rules.begin();
  for (NodeId id = 0; id < resized.size(); ++id) {
    if (!varies[id]) continue;
    Node& node = resized.nodes[id];
    const absl::Status status = [&]() -> absl::Status {
      for (; rule != sizes.rules.end() && rule->node == id; ++rule) {
        LAYERTAP_RETURN_IF_ERROR(Follow(*rule, resized, units, node.op));
      }
      LAYERTAP_ASSIGN_OR_RETURN(node.type, InferType(node.op, resized.TypesOf(node.operands)));
      return absl::OkStatus();
    }();
    if (status.ok()) continue;
    return WithContext(status, "at the size ", ToString(size), ", node ", Quote(node.name));
  }
  if (rule != sizes.rules.end()) return InvalidArgument("the rules for sizes are out of order");
  return resized;
}

absl::Status CheckRanges(const std::vector<SizeRange>& ranges) {
  if (ranges.empty() || ranges.size() > 2) return InvalidArgument("a size has one or two numbers");
  for (const auto [least, most, multiple] : ranges) {
    if (multiple >= 1 && least >= 1 && least <= most && most <= kLargestNumber &&
        least % multiple == 0 && (most - least) / multiple + 1 >= kFewestSizes) {
      continue;
    }
    return InvalidArgument("a range of sizes starts at a multiple, and has at least ", kFewestSizes,
                           " sizes up to ", kLargestNumber, ", unlike ", least, " to ", most,
                           " in steps of ", multiple);
  }
  return absl::OkStatus();
}

absl::Status VerifySizeRules(const Graph& graph) {
  if (graph.sizes == nullptr) return absl::OkStatus();
  LAYERTAP_RETURN_IF_ERROR(CheckRanges(graph.sizes->ranges));
  Shape size;
  for (const auto [node, axis] : SizeAxes(graph, *graph.sizes)) {
    size.push_back(graph.nodes[node].type.dims[axis].size);
  }
  if (size.empty()) return InvalidArgument("no input has the model's size");
  LAYERTAP_ASSIGN_OR_RETURN(const Graph same, Resized(graph, *graph.sizes, size));
  for (const SizeRule& rule : graph.sizes->rules) {
    if (ToString(same.nodes[rule.node].op) == ToString(graph.nodes[rule.node].op)) continue;
    return InvalidArgument("node ", Quote(graph.nodes[rule.node].name),
                           " does not follow the rules for its size");
  }
  return absl::OkStatus();
}

}  // namespace layertap
