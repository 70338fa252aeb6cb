// Sizes here are those of one row. The batch, if there is one, is a factor of each first axis.
#include <algorithm>
#include <cmath>

#include "layertap/runtime/attention_pattern.h"
#include "layertap/runtime/passes.h"
#include "layertap/runtime/rewriter.h"
#include "layertap/runtime/view.h"

namespace layertap {
namespace {

using enum op::BinaryKind;

// Sees `full` as the four axes of `sizes`, and gives the sizes on those of an operand that
// broadcasts to it. `own` is the operand's shape, and grows where it must be repeated for that.
Shape Regroup(const Shape& full, const Shape& sizes, Shape& own) {
  Shape grouped;
  size_t end = 0;
  for (const int64_t size : sizes) {
    const size_t first = end;
    int64_t count = 1;
    // A bias has every key.
    bool varies = grouped.size() + 1 == sizes.size();
    for (; count < size; count *= full[end++]) varies |= own[end] > 1;
    if (count != size) {
      own = full;
      return sizes;
    }
    for (size_t axis = first; varies && axis < end; ++axis) own[axis] = full[axis];
    grouped.push_back(varies ? size : 1);
  }
  return grouped;
}

class AttentionPass {
 public:
  explicit AttentionPass(const Graph& graph)
      : graph_(graph), rewriter_(graph), writer_(rewriter_.writer()), views_(writer_) {}

  absl::StatusOr<Graph> Run() && {
    const std::vector<int> uses = graph_.UseCounts();
    const std::vector<bool> invariant = graph_.Invariant();
    for (NodeId id = 0; id < graph_.size() && writer_.status.ok(); ++id) {
      rewriter_.Keep(id);
      if (invariant[id] || !writer_.status.ok()) continue;
      if (const std::optional<AttentionPattern> pattern = FindAttention(graph_, uses, id)) {
        Fuse(id, *pattern);
      } else if (!results_.empty() && graph_.nodes[id].As<op::Transpose>()) {
        // Models put the heads side by side again, as the fused kernel has left them.
        const View view = views_.Of(rewriter_.New(id));
        if (std::ranges::binary_search(results_, view.base) && view.scale == 1 &&
            view.IsWhole(writer_.ShapeOf(view.base))) {
          rewriter_.Set(id, writer_.Reshape(view.base, DimsOf(id)));
        }
      }
    }
    return std::move(rewriter_).Finish();
  }

 private:
  const Dims& DimsOf(NodeId old) const { return graph_.nodes[old].type.dims; }
  NodeId Binary(op::BinaryKind kind, NodeId a, NodeId b) {
    return writer_.Add(op::Binary{kind}, {a, b});
  }
  NodeId Number(double number) { return writer_.Add(op::Literal{static_cast<float>(number)}, {}); }
  NodeId Repeat(NodeId x, const Dims& dims) {
    return writer_.DimsOf(x) == dims ? x : writer_.Add(op::Broadcast{dims}, {x});
  }

  // Operand `side` of the old `product`, with a matrix for each of the result's.
  NodeId Matrices(NodeId product, int side) {
    const NodeId operand = graph_.nodes[product].operands[side];
    Dims dims = DimsOf(product);
    std::copy(DimsOf(operand).end() - 2, DimsOf(operand).end(), dims.end() - 2);
    return Repeat(rewriter_.New(operand), dims);
  }

  // The operand of `step` as [batch, windows, heads, queries, keys], or 1 where it does not vary.
  NodeId Term(const ScoreStep& step, const Shape& sizes) {
    const Shape full = Resolve(DimsOf(step.node), 1);
    Dims dims = DimsOf(step.operand);
    dims.insert(dims.begin(), full.size() - dims.size(), 1);
    Shape own = Resolve(dims, 1);
    Dims grouped = ToDims(Regroup(full, sizes, own));
    Dims repeated = ToDims(own);
    repeated[0].batched = dims[0].batched;
    grouped.insert(grouped.begin(), Dim(1, dims[0].batched));
    return writer_.Reshape(Repeat(rewriter_.New(step.operand), repeated), grouped);
  }

  // What the steps make of scores of 0, in the form of a Term, or kNoNode for nothing.
  NodeId Bias(const std::vector<ScoreStep>& steps, const Shape& sizes) {
    using enum ScoreStep::Kind;
    NodeId bias = kNoNode;
    for (const ScoreStep& step : steps) {
      if (step.kind == kScale) {
        if (bias != kNoNode) bias = Binary(kMul, bias, Number(step.number));
        continue;
      }
      NodeId term = Term(step, sizes);
      if (step.kind == kSubtract) term = writer_.Add(op::Unary{op::UnaryKind::kNeg}, {term});
      if (step.kind == kHide) {
        if (bias != kNoNode) bias = Binary(kMask, bias, Binary(kEqual, term, Number(0)));
        term = Binary(kMask, Number(step.number), term);
      }
      bias = bias == kNoNode ? term : Binary(op::BinaryKind::kAdd, bias, term);
    }
    return bias;
  }

  // `mixed` [rows, queries, heads, size], with 0 for each query that sees no key.
  NodeId Guard(NodeId mixed, NodeId bias, const Dims& sizes) {
    const NodeId seen = writer_.Add(op::Reduce{op::Reduce::Kind::kSum, 4, 4},
                                    {Binary(kLess, Number(-HUGE_VAL), bias)});
    return Binary(kMask, writer_.Reshape(mixed, sizes),
                  writer_.Add(op::Transpose{{0, 1, 3, 2, 4}}, {seen}));
  }

  void Fuse(NodeId id, const AttentionPattern& pattern) {
    const Dims& dims = DimsOf(pattern.scores);
    const Shape shape = Resolve(dims, 1);
    const int64_t keys = shape.back();
    const int64_t queries = shape[shape.size() - 2];
    const int64_t heads = shape.size() > 3 ? shape[shape.size() - 3] : 1;
    const int64_t size = DimsOf(id).back().size;
    const Dim rows(ElementCount(shape) / (heads * queries * keys), dims[0].batched);
    double scale = 1;
    for (const ScoreStep& step : pattern.steps) {
      if (step.kind == ScoreStep::Kind::kScale) scale *= step.number;
    }
    std::vector<NodeId> operands = {
        views_.AsTokens(Matrices(pattern.scores, 0), {rows, heads, queries, size}, {0, 2, 1, 3},
                        &scale),
        views_.AsTokens(Matrices(pattern.scores, 1), {rows, heads, size, keys}, {0, 3, 1, 2},
                        &scale),
        views_.AsTokens(Matrices(id, 1), {rows, heads, keys, size}, {0, 2, 1, 3}, nullptr)};
    if (!std::isnormal(static_cast<float>(scale))) return;

    const NodeId bias = Bias(pattern.steps, {rows.size, heads, queries, keys});
    if (bias != kNoNode) {
      Dims own = writer_.DimsOf(bias);
      if (own[0].batched) own[1] = rows.size;
      operands.push_back(
          writer_.Reshape(Repeat(bias, own), {own[0] * own[1].size, own[2], own[3], own[4]}));
    }
    NodeId mixed = writer_.Add(op::Attention{heads, static_cast<float>(scale)}, operands);
    if (pattern.guarded && bias != kNoNode) {
      mixed = Guard(mixed, bias, {Dim(1, rows.batched), rows.size, queries, heads, size});
    }
    results_.push_back(mixed);
    const NodeId split = writer_.Reshape(mixed, {rows, queries, heads, size});
    rewriter_.Set(id,
                  writer_.Reshape(writer_.Add(op::Transpose{{0, 2, 1, 3}}, {split}), DimsOf(id)));
  }

  const Graph& graph_;
  Rewriter rewriter_;
  Writer& writer_;
  Views views_;
  // The new nodes that hold what a fused attention gives, ascending.
  std::vector<NodeId> results_;
};

}  // namespace

absl::StatusOr<Graph> FuseMaskedAttention(const Graph& graph) { return AttentionPass(graph).Run(); }

}  // namespace layertap
