#include "layertap/graph/padding.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/layers.h"
#include "layertap/graph/marks.h"

namespace layertap {
namespace {

using Form = PaddingMask::Form;

// A key with a bias below this gets no attention. Most models use -10,000 or less.
constexpr float kHiddenBias = -20;

enum class MaskName {
  kNone,
  kStandard,   // As transformers names it.
  kLikely,     // 0 means padding, unless the graph turns it round.
  kEitherWay,  // Libraries disagree on whether 1 or 0 means padding.
};

MaskName ReadName(const Node& input) {
  const Dims& dims = input.type.dims;
  const bool fits = dims.size() >= 2 && dims[0] == kBatch &&
                    std::ranges::count(dims, Dim(1)) + 2 >= std::ssize(dims);
  const std::string name = absl::AsciiStrToLower(input.name.substr(0, input.name.find(':')));
  const auto has = [&](std::string_view part) { return absl::StrContains(name, part); };
  // Longformer's marks the tokens that attend to all others.
  if (!fits || has("global_attention_mask")) return MaskName::kNone;
  if (has("attention_mask")) return MaskName::kStandard;
  if (has("input_mask") || has("attn_mask") || name == "mask" || name == "masks")
    return MaskName::kLikely;
  return has("padding_mask") || has("pad_mask") ? MaskName::kEitherWay : MaskName::kNone;
}

bool TakesTexts(const Graph& graph, const Node& input) {
  const auto recipe = graph.recipes.find(input.name);
  return recipe != graph.recipes.end() && std::holds_alternative<TextPreprocessing>(recipe->second);
}

bool IsForDecoder(const Node& input) { return absl::StrContainsIgnoreCase(input.name, "decoder"); }

bool IsBinary(const Node& node, op::Binary::Kind kind) {
  return node.As<op::Binary>() && node.As<op::Binary>()->kind == kind;
}

bool SlidesWindow(const Node& node) {
  return node.As<op::Conv>() || node.As<op::Pool>() || node.As<op::Resize>();
}

}  // namespace

Value RealTokens(const Value& mask, Form form) {
  if (form == Form::kFlags) return Greater(Abs(Flatten(ToFloat(mask))), 0);
  if (form == Form::kIds) return RealTokensOf(mask);
  if (form == Form::kPenalty) return RealTokens(mask * -1, Form::kBias);
  // A causal or a windowed bias hides a real token from some queries, and padding from all.
  return Greater(Max(Reshape(mask, {kBatch, -1, mask.size(-1)}), {.axes = {1}}), kHiddenBias);
}

PaddingFinder::PaddingFinder(const Graph& graph) : graph_(graph), needs_input_(graph.size()) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    needs_input_[id] = node.As<op::Input>() != nullptr;
    if (needs_input_[id])
      (ReadName(node) == MaskName::kNone ? other_inputs_ : masks_).push_back(id);
    if (needs_input_[id] && TakesTexts(graph, node)) texts_.push_back(id);
    for (const NodeId operand : node.operands) {
      if (needs_input_[operand]) needs_input_[id] = true;
    }
  }
  FindBiases();
  for (const auto& [name, alias] : graph.aliases) {
    if (MarkOf(name) == Mark::kLostMask) without_mask_.push_back(alias.node);
  }
  if (texts_.empty() && masks_.empty() && biases_.empty() && without_mask_.empty()) return;
  parents_.resize(IdOf(graph.size(), 0));
  std::iota(parents_.begin(), parents_.end(), 0);
  for (NodeId id = 0; id < graph.size(); ++id) FollowAxes(id);
}

// Scores come from matrix products. What is added to them, and comes from an input without any
// product, is a mask, whatever the input's name, type and convention.
void PaddingFinder::FindBiases() {
  std::vector<bool> multiplied(graph_.size());
  // For scores, the mask that has been added to them.
  std::vector<PaddingMask> added(graph_.size());
  std::vector<NodeId> all;
  const auto is_mask = [&](NodeId id) {
    const Dims& dims = graph_.nodes[id].type.dims;
    return needs_input_[id] && !multiplied[id] && dims.size() > 1 && dims[0] == kBatch;
  };
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const Node& node = graph_.nodes[id];
    const std::vector<NodeId>& in = node.operands;
    if (!needs_input_[id] || in.empty() || node.type.dims.empty()) continue;
    const bool is_product = node.As<op::MatMul>() || node.As<op::Linear>() || node.As<op::Conv>() ||
                            node.As<op::Attention>();
    multiplied[id] =
        is_product || std::ranges::any_of(in, [&](NodeId i) -> bool { return multiplied[i]; });
    const bool keeps_scores =
        node.As<op::Binary>() || node.As<op::Reshape>() || node.As<op::Softmax>();
    for (const NodeId operand : in) {
      const Dims& dims = graph_.nodes[operand].type.dims;
      if (!keeps_scores || !multiplied[id] || dims.empty() || dims.back() != node.type.dims.back())
        continue;
      const bool subtracted = IsBinary(node, op::Binary::Kind::kSub) && operand == in[1];
      const bool masks = (subtracted || IsBinary(node, op::Binary::Kind::kAdd)) && is_mask(operand);
      if (added[id].node != kNoNode) continue;
      added[id] =
          masks ? PaddingMask{operand, subtracted ? Form::kPenalty : Form::kBias} : added[operand];
    }
    const auto note = [&](AxisId keys, PaddingMask bias) {
      if (bias.node == kNoNode) return;
      biases_[keys] = bias;
      all.push_back(bias.node);
    };
    if (node.As<op::Attention>() && in.size() == 4) {
      note(IdOf(in[3], 3), is_mask(in[3]) ? PaddingMask{in[3], Form::kBias} : added[in[3]]);
    } else if (const auto* softmax = node.As<op::Softmax>()) {
      const PaddingMask bias = std::exchange(added[id], {});
      const int last = static_cast<int>(node.type.dims.size()) - 1;
      if (softmax->axis == last) note(IdOf(id, last), bias);
    }
  }
  feeds_bias_ = graph_.Needed(all);
}

void PaddingFinder::FollowAxes(NodeId id) {
  const Node& node = graph_.nodes[id];
  const Dims& dims = node.type.dims;
  const Types types = graph_.TypesOf(node.operands);
  std::vector<AxisId> regrouped;
  std::set<int> reached;
  for (int i = 0; i < std::ssize(types); ++i) {
    for (int axis = 0; needs_input_[node.operands[i]] && axis < std::ssize(types[i].dims); ++axis) {
      const Dim size = types[i].dims[axis];
      if (size.size == 1) continue;
      const AxisId source = IdOf(node.operands[i], axis);
      const bool in_window = i == 0 && axis >= 2 && SlidesWindow(node);
      int target = MapAxis(node.op, types, i, axis);
      if (node.As<op::Softmax>() || (in_window && dims[axis] == size)) target = axis;
      if (node.As<op::Attention>() && (i == 0 ? axis == 1 : i == 3 && axis == 2)) target = 1;
      if (target != kNoAxis) {
        parents_[Root(IdOf(id, target))] = Root(source);
        reached.insert(target);
      } else if (node.As<op::Attention>() && i == 3 && axis == 3) {
        parents_[Root(IdOf(node.operands[1], 1))] = Root(source);
      } else if (in_window || node.As<op::Slice>() || node.As<op::Concat>() ||
                 node.As<op::TakeAlongAxis>() || node.As<op::ArgSort>()) {
        target = axis;
      } else if (node.As<op::Reshape>() || node.As<op::Gather>()) {
        regrouped.push_back(source);
      }
      if (target != kNoAxis) sources_.emplace(IdOf(id, target), source);
    }
  }
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (reached.contains(axis)) continue;
    for (const AxisId source : regrouped) sources_.emplace(IdOf(id, axis), source);
  }
}

PaddingFinder::AxisId PaddingFinder::Root(AxisId axis) const {
  while (parents_[axis] != axis) axis = parents_[axis] = parents_[parents_[axis]];
  return axis;
}

PaddingFinder::AxisId PaddingFinder::TokensOf(NodeId mask) const {
  const Dims& dims = graph_.nodes[mask].type.dims;
  return IdOf(
      mask, std::ranges::max_element(dims.begin() + 1, dims.end(), {}, &Dim::size) - dims.begin());
}

bool PaddingFinder::MayBeInverted(NodeId mask) const {
  using enum op::Binary::Kind;
  std::set<NodeId> same = {mask};
  for (NodeId id = mask + 1; id < graph_.size(); ++id) {
    const Node& node = graph_.nodes[id];
    if (std::ranges::none_of(node.operands, [&](NodeId operand) { return same.contains(operand); }))
      continue;
    if (node.operands.size() == 1 && !node.As<op::Unary>()) {
      same.insert(id);
    } else if (!IsBinary(node, kMul) && !IsBinary(node, kDiv) && !IsBinary(node, kMax)) {
      return true;
    }
  }
  return false;
}

std::vector<NodeId> PaddingFinder::MasksUsedOn(AxisId root) const {
  std::vector<NodeId> used = masks_;
  std::erase_if(used, [&](NodeId mask) { return Root(TokensOf(mask)) != root; });
  return used;
}

std::vector<NodeId> PaddingFinder::SpareMasksFor(AxisId root) const {
  std::vector<NodeId> spare;
  for (const NodeId mask : masks_) {
    const Node& own = graph_.nodes[mask];
    const auto is_used_on = [&](NodeId input) {
      return Root(IdOf(input, 1)) == Root(TokensOf(mask));
    };
    const auto fits = [&](NodeId input) {
      const Node& other = graph_.nodes[input];
      return Root(IdOf(input, 1)) == root && other.type.dims.size() > 1 &&
             other.type.dims[1] == own.type.dims[TokensOf(mask) % kMaxRank] &&
             IsForDecoder(other) == IsForDecoder(own);
    };
    if (!feeds_bias_[mask] && std::ranges::none_of(other_inputs_, is_used_on) &&
        std::ranges::any_of(other_inputs_, fits)) {
      spare.push_back(mask);
    }
  }
  return spare;
}

absl::StatusOr<std::optional<PaddingMask>> PaddingFinder::MaskOf(AxisId root) const {
  for (const NodeId ids : texts_) {
    if (Root(IdOf(ids, 1)) == root) return PaddingMask{ids, Form::kIds};
  }
  std::vector<NodeId> named = MasksUsedOn(root);
  // Booleans and floats also come in PyTorch's own convention, where true or -inf means padding.
  const auto is_plain = [](const Node& input) {
    const DType dtype = input.type.dtype;
    return ReadName(input) == MaskName::kStandard && !IsFloat(dtype) && dtype != DType::kBool;
  };
  if (named.size() == 1 && is_plain(graph_.nodes[named[0]])) return PaddingMask{named[0]};
  for (const auto& [keys, bias] : biases_) {
    if (Root(keys) == root) return bias;
  }
  if (named.empty()) named = SpareMasksFor(root);
  const auto is_on_root = [&](NodeId id) { return Root(IdOf(id, 1)) == root; };
  if (named.empty() && std::ranges::any_of(without_mask_, is_on_root)) {
    return InvalidArgument(
        "this extractor has lost the mask, which none of its taps needed: put the pool in the taps "
        "of the whole model");
  }
  if (named.empty()) return std::nullopt;
  const Node& first = graph_.nodes[named[0]];
  if (named.size() > 1) {
    return InvalidArgument("both ", Quote(first.name), " and ", Quote(graph_.nodes[named[1]].name),
                           " may tell which tokens are padding: tap it without a pool");
  }
  const MaskName name = ReadName(first);
  if (name == MaskName::kEitherWay || (name == MaskName::kLikely && MayBeInverted(named[0]))) {
    return InvalidArgument("the model does not show whether 0 or 1 means padding in ",
                           Quote(first.name), ": tap it without a pool");
  }
  return PaddingMask{named[0]};
}

absl::StatusOr<std::optional<PaddingMask>> PaddingFinder::Find(NodeId node, int axis) const {
  if (parents_.empty() || graph_.nodes[node].type.dims[axis].size == 1) return std::nullopt;
  const AxisId own = IdOf(node, axis);
  LAYERTAP_ASSIGN_OR_RETURN(const std::optional<PaddingMask> mask, MaskOf(Root(own)));
  if (mask) return mask;
  std::set<AxisId> seen = {own};
  std::set<AxisId> roots = {Root(own)};
  for (std::vector<AxisId> left = {own}; !left.empty();) {
    const AxisId next = left.back();
    left.pop_back();
    if (roots.insert(Root(next)).second) {
      LAYERTAP_ASSIGN_OR_RETURN(const std::optional<PaddingMask> earlier, MaskOf(Root(next)));
      if (earlier) {
        return InvalidArgument(
            "the mask ", Quote(graph_.nodes[earlier->node].name), " tells the padding of ",
            Quote(graph_.nodes[next / kMaxRank].name),
            ", whose tokens have since been cut, joined or resampled: pool an earlier value");
      }
    }
    for (auto [each, end] = sources_.equal_range(next); each != end; ++each) {
      if (seen.insert(each->second).second) left.push_back(each->second);
    }
  }
  return std::nullopt;
}

}  // namespace layertap
