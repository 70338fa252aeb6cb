#include <numeric>

#include "layertap/graph/shape_rules.h"
#include "layertap/runtime/passes.h"
#include "layertap/runtime/rewriter.h"

namespace layertap {

absl::StatusOr<Graph> GatherByInputs(const Graph& graph) {
  const std::vector<bool> invariant = graph.Invariant();
  Rewriter rewriter(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const auto* gather = node.As<op::Gather>();
    // The ops on the way to the indices, last first, as they would act on the result.
    std::vector<Op> moves;
    std::vector<NodeId> operands = node.operands;
    for (; gather != nullptr && !invariant[operands[1]];
         operands[1] = graph.nodes[operands[1]].operands[0]) {
      const Node& step = graph.nodes[operands[1]];
      if (step.operands.size() != 1) break;
      const ValueType& from = graph.nodes[step.operands[0]].type;
      const auto in_result = [&](const Dims& indices) {
        Dims dims = graph.nodes[operands[0]].type.dims;
        dims.insert(dims.erase(dims.begin() + gather->axis), indices.begin(), indices.end());
        return dims;
      };
      if (const auto* transpose = step.As<op::Transpose>()) {
        Shape order(in_result(from.dims).size());
        std::iota(order.begin(), order.end(), 0);
        auto next = order.begin() + gather->axis;
        for (const int64_t axis : transpose->order) *next++ = gather->axis + axis;
        moves.emplace_back(op::Transpose{order});
      } else if (step.As<op::Broadcast>()) {
        Dims aligned = from.dims;
        aligned.insert(aligned.begin(), step.type.dims.size() - aligned.size(), 1);
        moves.insert(moves.end(),
                     {op::Broadcast{in_result(step.type.dims)}, op::Reshape{in_result(aligned)}});
      } else if (step.As<op::Reshape>()) {
        moves.emplace_back(op::Reshape{in_result(step.type.dims)});
      } else if (!step.As<op::Cast>() || !op::IsIndexType(from.dtype)) {
        break;
      }
    }
    NodeId result = rewriter.Add(node.name, node.op, rewriter.New(operands));
    for (; !moves.empty(); moves.pop_back())
      result = rewriter.Add(node.name + "/moved", moves.back(), {result});
    rewriter.Set(id, result);
  }
  return std::move(rewriter).Finish();
}

}  // namespace layertap
