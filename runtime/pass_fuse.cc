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
    const auto* binary = node.As<op::Binary>();
    std::optional<Product>& product = products[id];
    if (node.As<op::Conv>() != nullptr || node.As<op::Linear>() != nullptr) {
      product = {node.op, in};
    } else if (unary != nullptr && can_grow(in[0])) {
      product = products[in[0]];
      product->epilogue().activation = unary->kind;
    } else if (binary != nullptr && binary->kind == op::Binary::Kind::kAdd &&
               graph.nodes[in[0]].type.dims == graph.nodes[in[1]].type.dims) {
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

}  // namespace layertap
