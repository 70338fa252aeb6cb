#include "layertap/models/families/transformer.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "layertap/core/errors.h"

namespace layertap::models {
namespace {

std::vector<Value> QueriesKeysValues(const Transformer& t, const Scope& s, const Value& x) {
  const BlockNames& names = t.names;
  const int64_t width = t.width;
  std::vector<Value> parts;
  if (!names.qkv[1].empty()) {
    for (const std::string_view name : names.qkv) {
      parts.push_back(Beside(s, name, Linear(s / name, x, {.out = width, .bias = t.qkv_bias})));
    }
    return parts;
  }
  const std::string stem = absl::StrCat(names.qkv[0], names.qkv_separator);
  std::optional<Value> bias;
  if (t.qkv_bias) bias = s.Param(stem + "bias", {3 * width});
  const Value all =
      LinearWith(s / names.qkv[0], x, s.Param(stem + "weight", {3 * width, width}), bias);
  for (int i = 0; i < 3; ++i) parts.push_back(Slice(all, 2, i * width, (i + 1) * width));
  return parts;
}

// x + branch, where `branch` is the block's first or second.
Value AddBranch(const Transformer& t, const Scope& s, int which, const Value& x, Value branch) {
  if (t.layer_scale) {
    const Scope scale = s / t.names.scales[which];
    branch = scale.Enter(branch) * scale.Param(t.names.scale_weight, {t.width});
  }
  return x + s.Enter(branch);
}

}  // namespace

Value Transformer::SelfAttention(GraphBuilder& builder, int64_t index, const Value& x) const {
  const Scope s = builder.root() / absl::StrCat(names.block, index) / names.attention;
  const std::vector<Value> qkv = QueriesKeysValues(*this, s, x);
  const Value mixed = Attention(qkv[0], qkv[1], qkv[2], {.heads = heads});
  builder.NameAttentionMap(absl::StrCat("@block.", index, ".attention"), mixed);
  return Linear(s / names.attention_out, mixed, {.out = width});
}

Value Transformer::Mlp(const Scope& block, const Value& x) const {
  const auto [fc1, fc2] = gated ? names.gated : std::array{names.fc1, names.fc2};
  const int64_t half = mlp_width / 2;
  const Value wide = Linear(block / fc1, x, {.out = mlp_width});
  Value y = activation(gated ? Slice(wide, 2, 0, half) : Beside(block, fc1, wide));
  if (!names.activation.empty()) y = (block / names.activation).Output(y);
  if (gated) y = y * Slice(wide, 2, half, 2 * half);
  return Linear(block / fc2, y, {.out = width});
}

Value Transformer::PreNormBlocks(GraphBuilder& builder, Value x) const {
  builder.Name("@stem", x);
  for (int64_t i = 0; i < depth; ++i) {
    const Scope s = builder.root() / absl::StrCat(names.block, i);
    x = AddBranch(*this, s, 0, x,
                  SelfAttention(builder, i, LayerNorm(s / names.norm1, x, {epsilon})));
    x = AddBranch(*this, s, 1, x, Mlp(s, LayerNorm(s / names.norm2, x, {epsilon})));
    x = s.Output(Module(s, names.last_sum, x));
    builder.Name(absl::StrCat("@block.", i), x);
  }
  return builder.root().Enter(x);
}

void Transformer::ReadFields(Config& config) {
  width = config.Integer("hidden_size", 768);
  depth = config.Integer("num_hidden_layers", 12, 1, kMaxConfigDepth);
  heads = config.Integer("num_attention_heads", 12);
  mlp_width = config.Integer("intermediate_size", 3072);
  activation = ReadActivation(config, "hidden_act", activation);
  epsilon = static_cast<float>(config.Real("layer_norm_eps", epsilon));
  config.Require("head_dim", {absl::StrCat(width / heads)});
  config.Require("is_causal", {"false"});
  config.Require("pruned_heads", {"{}"});
}

void Transformer::AdaptMlp(Evidence& evidence) {
  const auto size = [&](std::string_view layer, int axis) {
    return evidence.SizeOf(absl::StrCat(names.block, "0.", layer, ".weight"), 2, axis);
  };
  const int64_t both_halves = size(names.gated[0], 0);
  const bool packed = both_halves > 0 && both_halves == 2 * size(names.gated[1], 1);
  const int64_t stored = packed ? both_halves : size(names.fc1, 0);
  if (!packed && (stored == 0 || stored != size(names.fc2, 1))) return;
  if (evidence.IsOpen({"mlp_layer", "use_swiglu_ffn"}) &&
      evidence.Take(gated, packed, "packed SwiGLU") &&
      !evidence.architecture.stated.contains("act_layer") &&
      !evidence.architecture.configured.contains("act_layer")) {
    activation = packed ? kSilu : kGelu;
  }
  if (stored != mlp_width && evidence.IsOpen({"mlp_ratio", "intermediate_size"})) {
    mlp_width = stored;
    evidence.taken.push_back(absl::StrCat("an MLP width of ", stored));
  }
}

absl::Status Transformer::CheckHeads() const {
  if (width % heads == 0) return absl::OkStatus();
  return InvalidArgument("the width ", width, " does not divide into ", heads, " heads");
}

}  // namespace layertap::models
