#include "layertap/extract/extract.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/extract/final_norm.h"
#include "layertap/extract/pools.h"
#include "layertap/extract/roles.h"
#include "layertap/extract/selection.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"
#include "layertap/graph/marks.h"
#include "layertap/graph/padding.h"
#include "layertap/graph/sizes.h"

namespace layertap {
namespace {

// The operands of an Attention that its probabilities depend on: all but the values.
std::vector<NodeId> OperandsOfMap(const Node& attention) {
  std::vector<NodeId> operands = attention.operands;
  operands.erase(operands.begin() + 2);
  return operands;
}

// Copies what the taps need into a new builder, and adds their pools.
class Extraction {
 public:
  Extraction(const Graph& source, std::vector<Selection> taps, StatedRoles roles)
      : source_(source),
        taps_(std::move(taps)),
        roles_(std::move(roles)),
        padding_(source),
        draft_(Draft::Of(builder_.root())),
        norm_(NormOfModel::Find(source)) {}

  absl::StatusOr<Model> Run(const std::vector<std::string>& inputs) && {
    for (const Selection& tap : taps_) {
      LAYERTAP_RETURN_IF_ERROR(WithContext(FindMasks(tap), "tap ", Quote(tap.name)));
    }
    std::vector<NodeId> wanted = Wanted();
    LAYERTAP_ASSIGN_OR_RETURN(const auto feeds, Cut(inputs, wanted));
    // A mask that only serves a check is not worth asking the user for.
    std::erase_if(class_token_masks_, [&](const PaddingMask& mask) { return !needed_[mask.node]; });
    for (const PaddingMask& mask : class_token_masks_) wanted.push_back(mask.node);
    const std::vector<NodeId> without_mask = InputsThatLoseTheirMask(feeds);
    wanted.insert(wanted.end(), without_mask.begin(), without_mask.end());
    const std::vector<Value> copies =
        draft_.Copy(builder_.root(), source_, feeds, wanted, Where::current());
    for (size_t i = 0; i < wanted.size(); ++i) copies_[wanted[i]] = copies[i];
    for (const NodeId id : without_mask) {
      draft_.AddAlias(MarkName(Mark::kLostMask), Naming::kCopied, copies_[id], false,
                      Where::current());
    }
    for (const auto& [node, form] : class_token_masks_) {
      const Mark mark =
          form == PaddingMask::Form::kFlags ? Mark::kFlagsOfClassToken : Mark::kBiasOfClassToken;
      const Value mask = form == PaddingMask::Form::kPenalty ? copies_[node] * -1 : copies_[node];
      draft_.AddAlias(MarkName(mark), Naming::kCopied, mask, false, Where::current());
    }
    for (const Selection& tap : taps_) {
      const absl::StatusOr<Value> value = Pooled(tap);
      if (!value.ok()) return WithContext(value.status(), "tap ", Quote(tap.name));
      builder_.Output(tap.name, *value);
    }
    draft_.Inherit(source_);
    if (!reads_own_input_) draft_.graph().recipes.clear();
    draft_.SkipImpliedScopes();
    return std::move(builder_).Build();
  }

 private:
  // Notes the masks that the pools of `tap` must heed.
  absl::Status FindMasks(const Selection& tap) {
    if (tap.pools.empty()) return absl::OkStatus();
    const Node& node = source_.nodes[tap.target.node];
    ValueType type = node.type;
    if (tap.target.attention_map) {
      type = {.dims = {type.dims[0], node.As<op::Attention>()->heads, type.dims[1],
                       source_.nodes[node.operands[1]].type.dims[1]}};
    }
    LAYERTAP_ASSIGN_OR_RETURN(const Roles roles, roles_.For(tap.target, type));
    if (FlattensPositions(tap.pools) && HasTokensOfTextInside(tap)) {
      return InvalidArgument(
          "`flat` would mix a text's tokens with its padding, since they are not only on the first "
          "axis of ",
          ToString(type.dims), ": tap it without that pool");
    }
    const bool combines = CombinesPositions(tap.pools);
    const bool splits_off_prefix = std::ranges::any_of(tap.pools, [](const std::string& pool) {
      return pool != "norm" && pool != "l2" && pool != "flat";
    });
    for (const int axis : PositionAxes(roles)) {
      if (tap.target.attention_map && axis < 2) continue;
      const absl::StatusOr<std::optional<PaddingMask>> mask =
          tap.target.attention_map ? padding_.Find(node.operands[axis - 2], 1)
                                   : padding_.Find(tap.target.node, axis);
      if (combines && !mask.ok()) {
        return InvalidArgument("its pool cannot leave out the padding, since ",
                               mask.status().message());
      }
      if (!mask.ok() || !*mask) continue;
      if (combines) masks_[tap.name].emplace(axis, **mask);
      // Texts are always padded at their ends.
      if ((*mask)->form == PaddingMask::Form::kIds) continue;
      if (splits_off_prefix && roles.prefix_tokens > 0) class_token_masks_.push_back(**mask);
    }
    return absl::OkStatus();
  }

  // Whether a text's padding lies along an axis after the first of a row.
  bool HasTokensOfTextInside(const Selection& tap) const {
    const auto is_of_text = [&](NodeId id, int axis) {
      const absl::StatusOr<std::optional<PaddingMask>> mask = padding_.Find(id, axis);
      return mask.ok() && *mask && (*mask)->form == PaddingMask::Form::kIds;
    };
    const Node& node = source_.nodes[tap.target.node];
    if (tap.target.attention_map) return is_of_text(node.operands[1], 1);
    for (int axis = 2; axis < std::ssize(node.type.dims); ++axis) {
      if (is_of_text(tap.target.node, axis)) return true;
    }
    return false;
  }

  // A later extraction must not pool their tokens as if they had no padding.
  std::vector<NodeId> InputsThatLoseTheirMask(const std::map<NodeId, Value>& feeds) const {
    std::vector<NodeId> inputs = source_.Inputs();
    for (const auto& feed : feeds) inputs.push_back(feed.first);
    std::erase_if(inputs, [&](NodeId id) {
      if (!needed_[id] || source_.nodes[id].type.dims.size() < 2) return true;
      const absl::StatusOr<std::optional<PaddingMask>> mask = padding_.Find(id, 1);
      return mask.ok() && (!*mask || needed_[(*mask)->node]);
    });
    return inputs;
  }

  // What ApplyPools takes as `real`, for a value of `rank` axes.
  std::optional<Value> RealPositions(const Selection& tap, const Scope& scope, size_t rank) {
    std::optional<Value> real;
    for (const auto& [axis, mask] : masks_[tap.name]) {
      const Value tokens = RealTokens(scope.Enter(copies_[mask.node]), mask.form);
      Dims dims(rank, 1);
      dims[0] = kBatch;
      dims[axis] = tokens.size(1);
      real = real ? *real * Reshape(tokens, dims) : Reshape(tokens, dims);
    }
    return real;
  }

  std::vector<NodeId> Wanted() const {
    std::vector<NodeId> wanted;
    for (const auto& [tap, by_axis] : masks_) {
      for (const auto& [axis, mask] : by_axis) wanted.push_back(mask.node);
    }
    for (const Selection& tap : taps_) {
      if (tap.target.attention_map) {
        for (const NodeId id : OperandsOfMap(source_.nodes[tap.target.node])) wanted.push_back(id);
      } else {
        wanted.push_back(tap.target.node);
      }
      if (norm_ && std::ranges::count(tap.pools, "norm") > 0) {
        wanted.insert(wanted.end(), norm_->weights.begin(), norm_->weights.end());
      }
    }
    return wanted;
  }

  // Makes the new inputs, by the node that each replaces.
  absl::StatusOr<std::map<NodeId, Value>> Cut(const std::vector<std::string>& inputs,
                                              std::vector<NodeId>& wanted) {
    std::map<NodeId, Value> feeds;
    std::vector<NodeId> cuts;
    for (const std::string& input : inputs) {
      LAYERTAP_ASSIGN_OR_RETURN(const Selection cut, SelectNode(source_, input));
      const ValueType& type = source_.nodes[cut.target.node].type;
      if (const absl::Status fits = op::Input{type}.Infer({}).status(); !fits.ok()) {
        return WithContext(fits, "cannot cut at ", Quote(input));
      }
      const Value value = builder_.Input(cut.name, type.dtype, type.dims, type.roles);
      // The node's own name goes on selecting the value.
      draft_.AddAlias(source_.nodes[cut.target.node].name, Naming::kCopied, value, false,
                      Where::current());
      if (!feeds.emplace(cut.target.node, value).second) {
        return InvalidArgument(Quote(input), " names the same value as an earlier input");
      }
      cuts.push_back(cut.target.node);
    }
    needed_ = source_.Needed(wanted, cuts);
    for (size_t i = 0; i < cuts.size(); ++i) {
      if (!needed_[cuts[i]]) return InvalidArgument("no tap depends on ", Quote(inputs[i]));
    }
    const std::vector<NodeId> own = source_.Inputs();
    for (const NodeId id : own) reads_own_input_ |= needed_[id];
    // A tap such as a repeated class token needs no input, except to learn the number of rows.
    const auto has_rows = [&](NodeId id) { return BatchAxis(source_.nodes[id].type.dims) == 0; };
    const auto gives_rows = [&](NodeId id) { return needed_[id] && has_rows(id); };
    const auto spare = std::ranges::find_if(own, has_rows);
    if (spare != own.end() && std::ranges::none_of(own, gives_rows) &&
        std::ranges::none_of(cuts, gives_rows)) {
      wanted.push_back(*spare);
      reads_own_input_ = true;
    }
    return feeds;
  }

  absl::StatusOr<Value> WithRoles(const Selection& tap, const Value& value) const {
    const auto reshape = [](const Value& x, const Dims& dims, const Roles& roles) {
      return AddNameless(op::Reshape{dims, roles}, {x}, Where::current());
    };
    const ValueType type = value.type();
    const Dims& dims = type.dims;
    const bool attention = tap.target.attention_map || IsAttention(source_, tap.target.node);
    if (!attention || !tap.pools.empty() || roles_.NamesAsMap(tap.target)) {
      LAYERTAP_ASSIGN_OR_RETURN(const Roles roles, roles_.For(tap.target, type));
      return roles == type.roles ? value : reshape(value, dims, roles);
    }
    // No roles describe attention, so it passes through a shape that can record its queries'.
    const ValueType queries = {.dims = {dims[0], dims[2], dims[1].size * dims[3].size},
                               .roles = RolesOfQueries(source_, tap.target.node, dims[2])};
    LAYERTAP_ASSIGN_OR_RETURN(const Roles roles, roles_.For(tap.target, queries));
    return roles == queries.roles ? value : reshape(reshape(value, queries.dims, roles), dims, {});
  }

  absl::StatusOr<Value> Pooled(const Selection& tap) {
    const Scope scope = builder_.root() / "taps" / std::string_view(tap.name).substr(0, 256);
    const auto copy = [&](NodeId id) { return scope.Enter(copies_[id]); };
    const FinalNorm final_norm = [&](const Value& x) -> absl::StatusOr<Value> {
      if (!norm_) {
        return InvalidArgument(
            "the model has no final layer norm (@norm). An extractor or exported file has lost it "
            "unless one of its taps needs that value: put `norm` in the taps of the whole model");
      }
      return norm_->Apply(x, copy);
    };

    // After an error, such as a map that is too large, values have no axes to work with.
    LAYERTAP_RETURN_IF_ERROR(draft_.writer.status);
    const Node& node = source_.nodes[tap.target.node];
    Value value;
    if (tap.target.attention_map) {
      std::vector<Value> operands;
      std::ranges::transform(OperandsOfMap(node), std::back_inserter(operands), copy);
      value = AttentionMap(*node.As<op::Attention>(), operands);
      LAYERTAP_RETURN_IF_ERROR(draft_.writer.status);
    } else {
      value = copy(tap.target.node);
    }
    LAYERTAP_ASSIGN_OR_RETURN(value, WithRoles(tap, value));
    return ApplyPools(tap.pools, value, RealPositions(tap, scope, value.dims().size()), final_norm);
  }

  const Graph& source_;
  std::vector<Selection> taps_;
  StatedRoles roles_;
  const PaddingFinder padding_;
  GraphBuilder builder_;
  Draft& draft_;
  const std::optional<NormOfModel> norm_;
  // By tap and axis.
  std::map<std::string, std::map<int, PaddingMask>> masks_;
  // The masks of tokens whose first one a pool takes for a class or prefix token.
  std::vector<PaddingMask> class_token_masks_;
  std::vector<bool> needed_;
  std::map<NodeId, Value> copies_;
  bool reads_own_input_ = false;
};

}  // namespace

absl::StatusOr<Model> Extract(const Model& model, const std::vector<std::string>& taps,
                              const ExtractOptions& options) try {
  if (taps.empty()) return InvalidArgument("at least one tap is needed");
  if (!SizeRanges(model).empty()) {
    return AtEverySize(model, [&](const Model& sized) { return Extract(sized, taps, options); });
  }
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<Selection> selections, Select(model.graph(), taps));
  LAYERTAP_ASSIGN_OR_RETURN(StatedRoles roles, StatedRoles::Read(model.graph(), options.roles));
  return Extraction(model.graph(), std::move(selections), std::move(roles)).Run(options.inputs);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Model> WithStatedRoles(const Model& model,
                                      const std::vector<std::string>& roles) try {
  if (roles.empty()) return model;
  if (!SizeRanges(model).empty()) {
    return AtEverySize(model, [&](const Model& sized) { return WithStatedRoles(sized, roles); });
  }
  const Graph& graph = model.graph();
  std::vector<Selection> outputs;
  outputs.reserve(graph.outputs.size());
  for (const auto& [name, node] : graph.outputs) outputs.push_back({name, {node}});
  LAYERTAP_ASSIGN_OR_RETURN(StatedRoles stated, StatedRoles::Read(graph, roles));
  return Extraction(graph, std::move(outputs), std::move(stated)).Run({});
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<std::vector<ResolvedTap>> ResolveTaps(const Model& model,
                                                     const std::vector<std::string>& taps) try {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Selection> selections, Select(model.graph(), taps));
  std::vector<ResolvedTap> resolved;
  resolved.reserve(selections.size());
  for (const auto& [name, target, pools] : selections) {
    resolved.push_back({name, model.graph().nodes[target.node].name, target.attention_map, pools});
  }
  return resolved;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<std::vector<std::string>> MatchNodes(const Model& model,
                                                    std::string_view pattern) try {
  const Graph& graph = model.graph();
  const absl::StatusOr<std::vector<Selection>> selections = SelectPattern(graph, pattern);
  std::vector<bool> selected(graph.size());
  if (selections.ok()) {
    for (const Selection& selection : *selections) selected[selection.target.node] = true;
  }
  // An imported node keeps its own name, and its module path is an alias.
  for (const auto& [name, alias] : graph.aliases) {
    if (!name.starts_with('@') && !MarkOf(name) && IsInScope(pattern, name))
      selected[alias.node] = true;
  }
  std::vector<std::string> names;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::string& name = graph.nodes[id].name;
    if (selected[id] || IsInScope(pattern, name)) names.push_back(name);
  }
  if (names.empty()) return selections.status();
  return names;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
