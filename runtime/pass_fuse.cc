#include "layertap/runtime/passes.h"
#include "layertap/runtime/rewriter.h"

namespace layertap {
namespace {

// A Conv or a Linear with what has been fused into it so far. Its operands are old nodes.
struct Product {
  op::Epilogue& epilogue() {
    auto* conv = std::get_if<op::Conv>(&op);
    return conv != nullptr ? conv->epilogue : std::get<op::Linear>(op).epilogue;
  }

  Op op;
  std::vector<NodeId> operands;
};

// Whether it adds two values of one shape, so that nothing is broadcast.
bool IsPlainSum(const Graph& graph, const Node& node) {
  const auto* binary = node.As<op::Binary>();
  return binary != nullptr && binary->kind == op::Binary::Kind::kAdd &&
         graph.nodes[node.operands[0]].type.dims == graph.nodes[node.operands[1]].type.dims;
}

}  // namespace

absl::StatusOr<Graph> FuseEpilogues(const Graph& graph) {
  const std::vector<int> uses = graph.UseCounts();
  std::vector<std::optional<Product>> products(graph.size());
  const auto can_grow = [&](NodeId id) {
    return uses[id] == 1 && products[id] && !products[id]->epilogue().activation;
  };
  Rewriter rewriter(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const std::vector<NodeId>& in = node.operands;
    const auto* unary = node.As<op::Unary>();
    std::optional<Product>& product = products[id];
    if (node.As<op::Conv>() != nullptr || node.As<op::Linear>() != nullptr) {
      product = {node.op, in};
    } else if (unary != nullptr && can_grow(in[0])) {
      product = products[in[0]];
      product->epilogue().activation = unary->kind;
    } else if (IsPlainSum(graph, node)) {
      for (const int side : {0, 1}) {
        if (product || !can_grow(in[side]) || products[in[side]]->epilogue().residual) continue;
        product = products[in[side]];
        product->epilogue().residual = true;
        product->operands.push_back(in[1 - side]);
      }
    }
    // The shorter forms of a product are added too, and pruned once nothing reads them.
    if (product) {
      rewriter.Set(id, rewriter.Add(node.name, product->op, rewriter.New(product->operands)));
    } else {
      rewriter.Keep(id);
    }
  }
  return std::move(rewriter).Finish();
}

absl::StatusOr<Graph> MultiplyOuterProducts(const Graph& graph) {
  Rewriter rewriter(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const bool is_outer =
        node.As<op::MatMul>() && graph.nodes[node.operands[0]].type.dims.back() == Dim(1);
    rewriter.Set(id, rewriter.Add(node.name, is_outer ? op::Binary{op::BinaryKind::kMul} : node.op,
                                  rewriter.New(node.operands)));
  }
  return std::move(rewriter).Finish();
}

Graph SliceAttentionInPlace(Graph graph) {
  // Keeps every row at a multiple of 16 bytes.
  constexpr int64_t kMultiple = 8;
  const std::vector<bool> invariant = graph.Invariant();
  std::vector<int> other_uses = graph.UseCounts();
  for (const Node& node : graph.nodes) {
    for (int i = 0; i < 3 && node.As<op::Attention>(); ++i) --other_uses[node.operands[i]];
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    auto* slice = std::get_if<op::Slice>(&graph.nodes[id].op);
    if (slice == nullptr || invariant[id] || other_uses[id] > 0) continue;
    const Dims& whole = graph.nodes[graph.nodes[id].operands[0]].type.dims;
    slice->in_place = slice->axis == std::ssize(whole) - 1 && slice->start % kMultiple == 0 &&
                      whole.back().size % kMultiple == 0;
  }
  return graph;
}

Graph FuseResidualNorms(Graph graph) {
  const std::vector<bool> invariant = graph.Invariant();
  NodeId previous = kNoNode;
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node& node = graph.nodes[id];
    if (invariant[id] || IsView(node)) continue;
    if (auto* norm = std::get_if<op::LayerNorm>(&node.op)) {
      norm->computes_sum = node.operands[0] == previous &&
                           IsPlainSum(graph, graph.nodes[previous]) &&
                           invariant[node.operands[1]] && invariant[node.operands[2]];
    }
    previous = id;
  }
  return graph;
}

bool IsView(const Node& node) {
  const auto* slice = node.As<op::Slice>();
  return node.As<op::Reshape>() != nullptr || (slice != nullptr && slice->in_place);
}

}  // namespace layertap
