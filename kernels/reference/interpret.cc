#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/graph.h"
#include "layertap/kernels/reference/compute.h"

namespace layertap::reference {

absl::StatusOr<TensorMap> Interpret(const Graph& graph, const TensorMap& inputs) {
  std::vector<Tensor> values(graph.size());
  int64_t rows = 1;
  for (const NodeId id : graph.Inputs()) {
    LAYERTAP_ASSIGN_OR_RETURN(values[id], inputs.Get(graph.nodes[id].name));
    if (BatchAxis(graph.nodes[id].type.dims) == 0 && !values[id].shape().empty()) {
      rows = values[id].shape()[0];
    }
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    KernelSpec spec{.op = node.op, .result = {node.type.dtype, Resolve(node.type.dims, rows)}};
    if (node.As<op::Input>() != nullptr) {
      if (values[id].dtype() == spec.result.dtype && values[id].shape() == spec.result.shape) {
        continue;
      }
      return InvalidArgument("input ", Quote(node.name), " takes ", ToString(node.type));
    }
    std::vector<const std::byte*> operands;
    for (const NodeId operand : node.operands) {
      spec.operands.push_back({values[operand].dtype(), values[operand].shape()});
      operands.push_back(values[operand].bytes().data());
    }
    LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer result,
                              TensorBuffer::Allocate(spec.result.dtype, spec.result.shape));
    Compute(spec, {operands, result.bytes().data()});
    values[id] = std::move(result).Freeze();
  }
  TensorMap outputs;
  for (const GraphOutput& output : graph.outputs) outputs.Set(output.name, values[output.node]);
  return outputs;
}

}  // namespace layertap::reference
