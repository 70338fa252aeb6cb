#include <algorithm>

#include "layertap/runtime/passes.h"
#include "layertap/runtime/rewriter.h"

namespace layertap {
namespace {

using enum op::Binary::Kind;

// A batch norm as x · scale + shift, each of which has one number for each channel.
class Affine {
 public:
  Affine(Rewriter& rewriter, const Node& norm)
      : rewriter_(rewriter), norm_(norm), operands_(rewriter.New(norm.operands)) {
    const NodeId epsilon = Add("epsilon", op::Literal{norm.As<op::BatchNorm>()->epsilon}, {});
    const NodeId variance = Add("variance", op::Binary{kAdd}, {operands_[4], epsilon});
    const NodeId deviation = Add("deviation", op::Unary{op::Unary::Kind::kSqrt}, {variance});
    scale_ = Add("scale", op::Binary{kDiv}, {operands_[1], deviation});
  }

  // x · scale, for an x whose channels have `trailing` axes after them.
  NodeId Scaled(NodeId x, size_t trailing) {
    return Add("scaled", op::Binary{kMul}, {x, Spread(scale_, trailing)});
  }

  // The shift, for an x to which `bias` was still to be added.
  NodeId Shift(std::optional<NodeId> bias, size_t trailing) {
    const NodeId mean = bias ? Add("mean", op::Binary{kSub}, {operands_[3], *bias}) : operands_[3];
    const NodeId offset = Add("offset", op::Binary{kMul}, {mean, scale_});
    return Spread(Add("shift", op::Binary{kSub}, {operands_[2], offset}), trailing);
  }

 private:
  NodeId Add(const char* what, Op op, std::vector<NodeId> operands) {
    return rewriter_.Add(norm_.name + "/" + what, std::move(op), std::move(operands));
  }
  NodeId Spread(NodeId vector, size_t trailing) {
    if (trailing == 0) return vector;
    Dims dims(trailing + 1, 1);
    dims[0] = norm_.type.dims[1];
    return Add("spread", op::Reshape{dims}, {vector});
  }

  Rewriter& rewriter_;
  const Node& norm_;
  std::vector<NodeId> operands_;
  NodeId scale_;
};

}  // namespace

absl::StatusOr<Graph> FoldBatchNorms(const Graph& graph) {
  const std::vector<int> uses = graph.UseCounts();
  const std::vector<bool> invariant = graph.Invariant();
  const auto has_fixed_weights = [&](const Node& node) {
    return std::all_of(node.operands.begin() + 1, node.operands.end(),
                       [&](NodeId id) { return invariant[id]; });
  };
  const auto folds = [&](const Node& norm) {
    if (norm.As<op::BatchNorm>() == nullptr) return false;
    const Node& conv = graph.nodes[norm.operands[0]];
    return conv.As<op::Conv>() != nullptr && uses[norm.operands[0]] == 1 &&
           has_fixed_weights(norm) && has_fixed_weights(conv);
  };
  Rewriter rewriter(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!folds(node)) {
      rewriter.Keep(id);
      continue;
    }
    const Node& conv = graph.nodes[node.operands[0]];
    const std::vector<NodeId> operands = rewriter.New(conv.operands);
    Affine affine(rewriter, node);
    const NodeId weight = affine.Scaled(operands[1], 3);
    const NodeId bias =
        affine.Shift(operands.size() > 2 ? std::optional(operands[2]) : std::nullopt, 0);
    rewriter.Set(id, rewriter.Add(node.name, conv.op, {operands[0], weight, bias}));
  }
  return std::move(rewriter).Finish();
}

absl::StatusOr<Graph> ExpandBatchNorms(const Graph& graph) {
  Rewriter rewriter(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.As<op::BatchNorm>() == nullptr) {
      rewriter.Keep(id);
      continue;
    }
    const size_t trailing = node.type.dims.size() - 2;
    Affine affine(rewriter, node);
    const NodeId scaled = affine.Scaled(rewriter.New(node.operands[0]), trailing);
    const NodeId shift = affine.Shift(std::nullopt, trailing);
    rewriter.Set(id, rewriter.Add(node.name, op::Binary{kAdd}, {scaled, shift}));
  }
  return std::move(rewriter).Finish();
}

}  // namespace layertap
