// Puts layers back together, so that an export lowers to the kernels of the built-in model.
#include <cmath>

#include "layertap/models/import/patterns.h"
#include "layertap/models/import/stage.h"
#include "layertap/runtime/view.h"

namespace layertap::importer {
namespace {

using enum op::Binary::Kind;

class Recogniser {
 public:
  void Run(Stage& stage) && {
    Rewrite(stage, writer_, [&](NodeId id, const std::vector<NodeId>& in) {
      const NodeId plain = writer_.Add(stage.graph.nodes[id].op, in);
      if (!writer_.status.ok() || !writer_.NeedsInput(plain)) return plain;
      // A copy, since the graph grows.
      const Node node = writer_[plain];
      if (node.As<op::Binary>()) return OfBinary(plain, node).value_or(plain);
      if (node.As<op::MatMul>()) return OfMatMul(node).value_or(plain);
      return OfMovement(plain, node).value_or(plain);
    });
  }

 private:
  using Found = std::optional<NodeId>;

  int64_t Count(NodeId id) const { return ElementCount(writer_.ShapeOf(id)); }

  NodeId Filled(float value, Dim size) {
    return writer_.Add(op::Broadcast{{size}}, {writer_.Add(op::Literal{value}, {})});
  }
  bool IsFilled(NodeId id, float value) const {
    if (!writer_[id].As<op::Broadcast>()) return false;
    const auto* literal = writer_[writer_[id].operands[0]].As<op::Literal>();
    return literal != nullptr && literal->value == value;
  }

  Found OfBinary(NodeId id, const Node& node) {
    if (const std::optional<Activation> found = FindActivation(writer_.graph, id)) {
      return writer_.Add(op::Unary{found->kind}, {found->x});
    }
    if (const std::optional<Standardised> found = FindStandardised(writer_.graph, id)) {
      const Dim channels = node.type.dims.back();
      return writer_.Add(op::LayerNorm{found->epsilon},
                         {found->x, Filled(1, channels), Filled(0, channels)});
    }
    const Found fused = WithParameter(node, 0);
    return fused ? fused : WithParameter(node, 1);
  }

  // Moves a bias into a Linear, or a scale or a bias into a LayerNorm, which is on `side`.
  Found WithParameter(const Node& node, int side) {
    Node layer = writer_[node.operands[side]];
    const NodeId parameter = node.operands[1 - side];
    const Dims dims = writer_.DimsOf(parameter);
    if (writer_.NeedsInput(parameter) || dims.empty() || layer.type.dims != node.type.dims ||
        dims.back() != node.type.dims.back() || Count(parameter) != dims.back().size) {
      return std::nullopt;
    }
    const auto kind = node.As<op::Binary>()->kind;
    std::vector<NodeId>& in = layer.operands;
    const bool lacks_bias =
        layer.As<op::LayerNorm>() ? IsFilled(in[2], 0) : layer.As<op::Linear>() && in.size() == 2;
    const bool scales = kind == kMul && layer.As<op::LayerNorm>() && IsFilled(in[1], 1);
    if (!lacks_bias || (kind != kAdd && !scales)) return std::nullopt;
    in.resize(3);
    in[scales ? 1 : 2] = writer_.Reshape(parameter, {dims.back()});
    return writer_.Add(layer.op, in);
  }

  Found OfMatMul(const Node& node) {
    const NodeId right = node.operands[1];
    if (writer_.NeedsInput(right) || writer_.DimsOf(right).size() != 2) return OfAttention(node);
    const NodeId weight = writer_[right].As<op::Transpose>()
                              ? writer_[right].operands[0]
                              : writer_.Add(op::Transpose{{1, 0}}, {right});
    return writer_.Add(op::Linear{}, {node.operands[0], weight});
  }

  // softmax(scale · q k) v, for q [..., heads, queries, size].
  Found OfAttention(const Node& node) {
    const Node& weights = writer_[node.operands[0]];
    const int64_t rank = std::ssize(weights.type.dims);
    const auto* softmax = weights.As<op::Softmax>();
    if (softmax == nullptr || softmax->axis != rank - 1) return std::nullopt;
    const auto [scores, factor] = PeelFactor(writer_.graph, weights.operands[0]);
    if (!writer_[scores].As<op::MatMul>()) return std::nullopt;
    const NodeId q = writer_[scores].operands[0];
    const NodeId k = writer_[scores].operands[1];
    const NodeId v = node.operands[1];
    const Shape shape = writer_.ShapeOf(q);
    const int64_t size = shape.back();
    const int64_t keys = writer_.ShapeOf(k).back();
    const auto ending = [&](int64_t rows, int64_t columns) {
      Shape other(shape.begin(), shape.end() - 2);
      other.insert(other.end(), {rows, columns});
      return other;
    };
    if (writer_.ShapeOf(k) != ending(size, keys) || writer_.ShapeOf(v) != ending(keys, size)) {
      return std::nullopt;
    }
    const int64_t queries = shape[rank - 2];
    const int64_t heads = rank > 2 ? shape[rank - 3] : 1;
    const int64_t rows = Count(q) / (heads * queries * size);
    double scale = factor;
    const std::vector<NodeId> tokens = {
        views_.AsTokens(q, {rows, heads, queries, size}, {0, 2, 1, 3}, &scale),
        views_.AsTokens(k, {rows, heads, size, keys}, {0, 3, 1, 2}, &scale),
        views_.AsTokens(v, {rows, heads, keys, size}, {0, 2, 1, 3}, nullptr)};
    if (!std::isnormal(static_cast<float>(scale))) return std::nullopt;
    const NodeId mixed = writer_.Add(op::Attention{heads, static_cast<float>(scale)}, tokens);
    const NodeId split = writer_.Reshape(mixed, {rows, queries, heads, size});
    return writer_.Reshape(writer_.Add(op::Transpose{{0, 2, 1, 3}}, {split}), node.type.dims);
  }

  Found OfMovement(NodeId id, const Node& node) {
    const View view = views_.Of(id);
    if (view.base == id || view.scale != 1) return std::nullopt;
    const Shape base = writer_.ShapeOf(view.base);
    const bool is_direct = view.base == node.operands[0];
    const bool is_map = node.type.roles.kind != Roles::Kind::kNone;
    if (is_direct && is_map) return std::nullopt;
    if (view.IsWhole(base)) return writer_.Reshape(view.base, node.type.dims);
    // Patches become tokens by a reshape and a transpose. The other way round, no data moves, since
    // a map is stored channels-last.
    if (!is_direct && node.As<op::Transpose>() && writer_[view.base].As<op::Conv>()) {
      if (const std::optional<op::Transpose> transpose = view.AsTranspose(base)) {
        return writer_.Reshape(writer_.Add(*transpose, {view.base}), node.type.dims);
      }
    }
    return std::nullopt;
  }

  Writer writer_;
  Views views_{writer_};
};

}  // namespace

void Recognise(Stage& stage) { Recogniser().Run(stage); }

}  // namespace layertap::importer
