#include "layertap/graph/sizes.h"

#include <algorithm>
#include <map>
#include <optional>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/graph/size_probes.h"

namespace layertap {
namespace {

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
  const auto build_graph = [&](const Shape& size) -> absl::StatusOr<Graph> {
    LAYERTAP_ASSIGN_OR_RETURN(const Model model, build(size));
    return model.graph();
  };
  LAYERTAP_ASSIGN_OR_RETURN(const Graph first, ProbeSizes(ranges, build_graph));
  const std::shared_ptr<const SizeRules>& rules = first.sizes;
  if (rules == nullptr) return std::nullopt;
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
