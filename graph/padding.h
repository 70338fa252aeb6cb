// Finds the mask that tells which of a value's tokens are padding. docs/taps.md has the rules.
#ifndef LAYERTAP_GRAPH_PADDING_H_
#define LAYERTAP_GRAPH_PADDING_H_

#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/builder.h"
#include "layertap/graph/graph.h"

namespace layertap {

struct PaddingMask {
  enum class Form {
    kFlags,    // An input [batch, tokens] that is 0 at padding.
    kBias,     // What attention adds to its scores, [batch, ..., tokens]: far below 0 at padding.
    kPenalty,  // What it subtracts from them: far above 0 at padding.
    kIds,      // The input of a model of texts, which is kPaddingId at padding.
  };

  NodeId node = kNoNode;
  Form form = Form::kFlags;
};

// [batch, tokens], which is 1 at real tokens and 0 at padding.
Value RealTokens(const Value& mask, PaddingMask::Form form);

// Follows each axis through the graph, so that a mask is used only for the tokens that it
// describes: not for a decoder's, or for an image's that happen to be as many.
class PaddingFinder {
 public:
  // `graph` must outlive it.
  explicit PaddingFinder(const Graph& graph);

  // Nothing if that axis has no padding. Fails if it has, but no mask tells where.
  absl::StatusOr<std::optional<PaddingMask>> Find(NodeId node, int axis) const;

 private:
  // One axis of one node.
  using AxisId = int;
  static AxisId IdOf(NodeId node, int axis) { return node * kMaxRank + axis; }

  // The axis of a mask input along which its tokens lie.
  AxisId TokensOf(NodeId mask) const;
  // Whether the graph does more with a mask input than multiply or divide by it.
  bool MayBeInverted(NodeId mask) const;
  void FindBiases();
  void FollowAxes(NodeId id);
  // The one axis that stands for all that have the same positions as `axis`.
  AxisId Root(AxisId axis) const;
  // The mask inputs that describe the positions of `root`, by the way that the graph uses them.
  std::vector<NodeId> MasksUsedOn(AxisId root) const;
  // The mask inputs that the graph uses on nothing, and that are as long as an input on `root`.
  std::vector<NodeId> SpareMasksFor(AxisId root) const;
  absl::StatusOr<std::optional<PaddingMask>> MaskOf(AxisId root) const;

  const Graph& graph_;
  std::vector<bool> needs_input_;
  // The inputs that are named as masks, and the others.
  std::vector<NodeId> masks_;
  std::vector<NodeId> other_inputs_;
  // The inputs that take texts.
  std::vector<NodeId> texts_;
  // The values that are marked kLostMask.
  std::vector<NodeId> without_mask_;
  // By the axis of the keys, in the softmax or the fused attention that it goes into.
  std::map<AxisId, PaddingMask> biases_;
  std::vector<bool> feeds_bias_;
  // A forest of the axes that have the same positions. Root shortens its paths.
  mutable std::vector<AxisId> parents_;
  // For each axis, the operands' axes that its positions are taken from, perhaps rearranged.
  std::multimap<AxisId, AxisId> sources_;
};

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_PADDING_H_
