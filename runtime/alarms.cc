#include "layertap/runtime/alarms.h"

#include <algorithm>

namespace layertap {
namespace {

template <typename... Ops>
bool IsAny(const Node& node) {
  return (std::holds_alternative<Ops>(node.op) || ...);
}

bool IsProduct(const Node& node) {
  return IsAny<op::Conv, op::Linear, op::MatMul, op::Attention>(node);
}

// Whether each element of the operand that is not finite, and is used, gives one such in the
// result. An op that is not listed is taken to hide it, which costs only a scan.
bool PassesOn(const Node& node, int operand) {
  if (const auto* unary = node.As<op::Unary>()) {
    using enum op::UnaryKind;
    constexpr op::UnaryKind kKinds[] = {kGelu,      kGeluTanh, kQuickGelu, kSilu,
                                        kHardSwish, kNeg,      kAbs,       kSqrt};
    return std::ranges::count(kKinds, unary->kind) > 0;
  }
  if (const auto* binary = node.As<op::Binary>()) {
    using Kind = op::Binary::Kind;
    return binary->kind == Kind::kAdd || binary->kind == Kind::kSub || binary->kind == Kind::kMul ||
           (binary->kind == Kind::kDiv && operand == 0);
  }
  if (const auto* pool = node.As<op::Pool>()) return pool->kind == op::Pool::Kind::kAverage;
  if (const auto* reduce = node.As<op::Reduce>()) {
    return reduce->kind == op::Reduce::Kind::kSum || reduce->kind == op::Reduce::Kind::kMean;
  }
  if (IsAny<op::Attention>(node)) return operand < 3;
  if (IsAny<op::Gather>(node)) return operand == 0;
  return IsProduct(node) || IsAny<op::Cast, op::LayerNorm, op::Resize, op::Reshape, op::Transpose,
                                  op::Slice, op::Concat, op::Broadcast>(node);
}

}  // namespace

std::vector<bool> ResultsToScan(const Graph& graph, const std::vector<Placement>& places) {
  const std::vector<bool> invariant = graph.Invariant();
  std::vector<bool> hidden(graph.size());
  std::vector<bool> scanned(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (invariant[id] || node.operands.empty()) continue;
    // Other values may be infinite on purpose, as a mask is.
    const bool may_overflow =
        places[id].owner == id && (places[id].dtype == DType::kF16 || IsProduct(node));
    scanned[id] = hidden[id] && may_overflow;
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      if (!PassesOn(node, i) || (hidden[id] && !may_overflow)) hidden[node.operands[i]] = true;
    }
  }
  return scanned;
}

int64_t RowStride(const Dims& dims) {
  if (std::ranges::count(dims, true, &Dim::batched) != 1) return 0;
  int64_t stride = 1;
  for (size_t axis = BatchAxis(dims); axis < dims.size(); ++axis) stride *= dims[axis].size;
  return stride;
}

}  // namespace layertap
