#include "layertap/runtime/attention_pattern.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "layertap/runtime/view.h"

namespace layertap {
namespace {

using enum op::BinaryKind;
using Step = ScoreStep::Kind;

// In f32, a sum with this has nothing left of any score.
constexpr double kAbsorbing = -1e30;
// The least low of the numbers with which models hide a key.
constexpr double kHiding = -1e4;
// The steps and reshapes between the scores and the softmax.
constexpr int kMaxDepth = 12;

// Each function takes kNoNode, and gives it where the node is not of that form.
class Finder {
 public:
  Finder(const Graph& graph, const std::vector<int>& uses) : graph_(graph), uses_(uses) {}

  std::optional<AttentionPattern> Find(NodeId id) && {
    const NodeId weights = graph_.nodes[id].operands[0];
    const Dims& result = DimsOf(id);
    scores_ = DimsOf(weights);
    head_size_ = result.back();
    const bool has_matrices = result.size() >= 3 && scores_.size() == result.size() &&
                              std::equal(result.begin(), result.end() - 1, scores_.begin());
    if (!has_matrices || BatchAxis(result) > 0 || BatchAxis(scores_) > 0) return std::nullopt;

    std::set<NodeId> parts;
    const NodeId softmax = PastReshapes(PastGuard(PastReshapes(weights, parts), parts), parts);
    const auto* along = graph_.nodes[softmax].As<op::Softmax>();
    parts.insert(softmax);
    if (along == nullptr || along->axis != std::ssize(DimsOf(softmax)) - 1 ||
        DimsOf(softmax).back() != scores_.back() || BatchAxis(DimsOf(softmax)) > 0 ||
        !FindScores(graph_.nodes[softmax].operands[0], kMaxDepth) || !SettleSteps()) {
      return std::nullopt;
    }
    std::map<NodeId, int> inside = {{weights, 1}};
    for (const NodeId part : parts) {
      for (const NodeId operand : graph_.nodes[part].operands) ++inside[operand];
    }
    const auto is_private = [&](NodeId part) { return uses_[part] == inside[part]; };
    return std::ranges::all_of(parts, is_private) ? std::optional(found_) : std::nullopt;
  }

 private:
  using Pair = std::array<NodeId, 2>;

  const Dims& DimsOf(NodeId id) const { return graph_.nodes[id].type.dims; }

  Pair Sides(NodeId id, op::BinaryKind kind) const {
    const auto* binary = id == kNoNode ? nullptr : graph_.nodes[id].As<op::Binary>();
    if (binary == nullptr || binary->kind != kind) return {kNoNode, kNoNode};
    return {graph_.nodes[id].operands[0], graph_.nodes[id].operands[1]};
  }

  // NaN unless all its elements are one literal.
  double Number(NodeId id) const {
    const auto* literal =
        id == kNoNode ? nullptr : graph_.nodes[Unmoved(graph_, id)].As<op::Literal>();
    return literal != nullptr ? literal->value : NAN;
  }

  NodeId InsideNot(NodeId id) const {
    const auto [x, zero] = Sides(id, kEqual);
    return Number(zero) == 0 ? x : kNoNode;
  }

  // Whether one is 0 just where the other is not. A builder casts integer flags for each use.
  bool AreOpposite(NodeId a, NodeId b) const {
    const auto uncast = [&](NodeId id) {
      return id != kNoNode && graph_.nodes[id].As<op::Cast>() ? graph_.nodes[id].operands[0] : id;
    };
    return a != kNoNode && b != kNoNode &&
           (uncast(InsideNot(a)) == uncast(b) || uncast(InsideNot(b)) == uncast(a));
  }

  NodeId PastReshapes(NodeId id, std::set<NodeId>& parts) const {
    for (int left = kMaxDepth; left > 0 && graph_.nodes[id].As<op::Reshape>(); --left) {
      parts.insert(id);
      id = graph_.nodes[id].operands[0];
    }
    return id;
  }

  // The `w` of IfElse(Not(Equal(w, w)), 0, w), or else `id` itself.
  NodeId PastGuard(NodeId id, std::set<NodeId>& parts) {
    const auto [zeros, kept] = Sides(id, kAdd);
    const auto [zero, is_nan] = Sides(zeros, kMask);
    const auto [weights, is_number] = Sides(kept, kMask);
    const NodeId same = InsideNot(is_nan);
    if (same == kNoNode || weights == kNoNode || Number(zero) != 0 ||
        InsideNot(is_number) != is_nan || Sides(same, kEqual) != Pair{weights, weights} ||
        DimsOf(id) != DimsOf(weights)) {
      return id;
    }
    parts.insert({id, zeros, kept, is_nan, is_number, same});
    found_.guarded = true;
    return weights;
  }

  // Follows `id` back to the product of the queries and the keys, and notes the steps on the way.
  bool FindScores(NodeId id, int depth) {
    const Node& node = graph_.nodes[id];
    const Dims& dims = node.type.dims;
    if (depth == 0 || uses_[id] != 1 || BatchAxis(dims) != BatchAxis(scores_)) return false;
    if (node.As<op::MatMul>()) {
      found_.scores = id;
      return dims.size() >= 3 && std::equal(dims.end() - 2, dims.end(), scores_.end() - 2) &&
             DimsOf(node.operands[0]).back() == head_size_;
    }
    if (node.As<op::Reshape>()) return FindScores(node.operands[0], depth - 1);
    const auto comes_from = [&](NodeId before, const ScoreStep& step) {
      if (before == kNoNode || DimsOf(before) != dims || !FindScores(before, depth - 1))
        return false;
      found_.steps.push_back(step);
      return true;
    };
    if (const auto [before, factor] = PeelFactor(graph_, id); before != id) {
      return factor > 0 && comes_from(before, {Step::kScale, id, kNoNode, factor});
    }
    if (const auto [before, penalty] = Sides(id, kSub); before != kNoNode) {
      return comes_from(before, {Step::kSubtract, id, penalty});
    }
    const Pair sum = Sides(id, kAdd);
    return std::ranges::any_of(std::array{0, 1}, [&](int side) {
      const auto [before, shown] = Sides(sum[side], kMask);
      const auto [fill, hidden] = Sides(sum[1 - side], kMask);
      if (before == kNoNode) return comes_from(sum[side], {Step::kAdd, id, sum[1 - side]});
      return uses_[sum[side]] == 1 && Number(fill) <= kHiding && AreOpposite(shown, hidden) &&
             comes_from(before, {Step::kHide, id, hidden, Number(fill)});
    });
  }

  // Whether the steps are worth fusing, and a bias can do them.
  bool SettleSteps() {
    std::vector<ScoreStep>& steps = found_.steps;
    const auto biases = std::ranges::count_if(
        steps, [](const ScoreStep& step) { return step.kind != Step::kScale; });
    for (ScoreStep& step : steps) {
      if (step.kind != Step::kHide || step.number <= kAbsorbing) continue;
      // If nothing else is added, any number that hides a key gives the same weights.
      if (biases > 1 || &step != &steps.back()) return false;
      step.number = kAbsorbing;
    }
    return biases > 0 || found_.guarded;
  }

  const Graph& graph_;
  const std::vector<int>& uses_;
  // As the second product reads them.
  Dims scores_;
  Dim head_size_ = 1;
  AttentionPattern found_;
};

}  // namespace

std::optional<AttentionPattern> FindAttention(const Graph& graph, const std::vector<int>& uses,
                                              NodeId id) {
  return graph.nodes[id].As<op::MatMul>() ? Finder(graph, uses).Find(id) : std::nullopt;
}

}  // namespace layertap
