#include "layertap/models/families/transformer.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "layertap/core/errors.h"
#include "layertap/graph/draft.h"

namespace layertap::models {
namespace {

Value Project(const Transformer& t, const Scope& s, const Value& x, const LinearOptions& options) {
  if (!t.transposed) return Linear(s, x, options);
  const Value weight = Transpose(s.Param("weight", {x.size(-1), options.out}), {1, 0});
  std::optional<Value> bias;
  if (options.bias) bias = s.Param("bias", {options.out});
  return LinearWith(s, x, weight, bias);
}

std::vector<Value> QueriesKeysValues(const Transformer& t, const Scope& s, const Value& x) {
  const BlockNames& names = t.names;
  const int64_t width = t.heads * t.HeadWidth();
  std::vector<Value> parts;
  if (!names.qkv[1].empty()) {
    const int64_t shared = t.key_heads > 0 ? t.key_heads * t.HeadWidth() : width;
    for (int i = 0; i < 3; ++i) {
      const LinearOptions options = {.out = i == 0 ? width : shared,
                                     .bias = t.qkv_bias && (i != 1 || t.key_bias)};
      parts.push_back(Beside(s, names.qkv[i], Project(t, s / names.qkv[i], x, options)));
    }
    return parts;
  }
  const std::string stem = absl::StrCat(names.qkv[0], names.qkv_separator);
  std::optional<Value> bias;
  if (t.qkv_bias) bias = s.Param(stem + "bias", {3 * width});
  const Value weight = t.transposed
                           ? Transpose(s.Param(stem + "weight", {t.width, 3 * width}), {1, 0})
                           : s.Param(stem + "weight", {3 * width, t.width});
  const Value all = LinearWith(s / names.qkv[0], x, weight, bias);
  for (int i = 0; i < 3; ++i) parts.push_back(Slice(all, 2, i * width, (i + 1) * width));
  return parts;
}

// Queries or keys after the norm and the rotation of their heads, if there is either.
Value Positioned(const Transformer& t, const Scope& s, std::string_view norm, const Value& x,
                 const Rotary& rotary) {
  if (norm.empty() && !rotary) return x;
  Value heads = Reshape(s.Enter(x), {kBatch, x.size(1), -1, t.HeadWidth()});
  if (!norm.empty()) heads = s.Enter(t.Norm(s / norm, heads));
  if (rotary) heads = rotary(heads);
  const Roles roles = x.type().roles;
  return AsTokens(Reshape(heads, x.dims()), {.prefix = roles.prefix_tokens,
                                             .class_token = roles.class_token,
                                             .grid = {roles.grid_height, roles.grid_width}});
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

Rotary HalfRotary(const Value& angles, double amplitude) {
  const auto scaled = [&](const Value& x) {
    return Unsqueeze(amplitude == 1 ? x : x * amplitude, {1});
  };
  const Value cos = scaled(Cos(angles));
  const Value sin = scaled(Sin(angles));
  return [half = angles.size(1), own = Concat({cos, cos}, 2),
          other = Concat({-sin, sin}, 2)](const Value& x) {
    const Value swapped = Concat({Slice(x, 3, half, 2 * half), Slice(x, 3, 0, half)}, 3);
    const Scope home = Draft::HomeOf({x});
    const Value kept = x * home.Enter(own);
    return kept + swapped * home.Enter(other);
  };
}

Value Transformer::SelfAttention(GraphBuilder& builder, int64_t index, const Value& x,
                                 const AttentionContext& context) const {
  const Scope s = builder.root() / absl::StrCat(names.block, index) / names.attention;
  std::vector<Value> qkv = context.project ? context.project(s, x) : QueriesKeysValues(*this, s, x);
  for (int i = 0; i < 2; ++i) {
    qkv[i] = Positioned(*this, s, names.head_norms[i], qkv[i], context.rotary);
  }
  AttentionOptions options = {.heads = heads, .causal = causal, .window = context.window};
  if (context.bias) options.bias = Beside(s, names.qkv[0], *context.bias);
  const Value mixed = Attention(qkv[0], qkv[1], qkv[2], options);
  builder.NameAttentionMap(absl::StrCat("@block.", index, ".attention"), mixed);
  return Project(*this, s / names.attention_out, mixed, {.out = width, .bias = out_bias});
}

Value Transformer::Mlp(const Scope& block, const Value& x) const {
  const auto [fc1, fc2] = gated ? names.gated : std::array{names.fc1, names.fc2};
  const int64_t half = mlp_width / 2;
  const bool packed = gated && names.gated_up.empty();
  const LinearOptions up = {.out = gated && !packed ? half : mlp_width, .bias = mlp_bias};
  const Value wide = Project(*this, block / fc1, x, up);
  Value y = activation(packed ? Slice(wide, 2, 0, half) : Beside(block, fc1, wide));
  if (!names.activation.empty()) y = (block / names.activation).Output(y);
  if (packed) {
    y = y * Slice(wide, 2, half, 2 * half);
  } else if (gated) {
    y = y * Beside(block, names.gated_up, Project(*this, block / names.gated_up, x, up));
  }
  return Project(*this, block / fc2, y, {.out = width, .bias = mlp_bias});
}

Value Transformer::Norm(const Scope& scope, const Value& x) const {
  if (norm == NormKind::kRms) return RmsNorm(scope, x, {epsilon});
  return LayerNorm(scope, x, {.epsilon = epsilon, .bias = norm == NormKind::kLayer});
}

Value Transformer::PreNormBlock(GraphBuilder& builder, int64_t index, const Value& x,
                                const AttentionContext& context, bool first_norm) const {
  const Scope s = builder.root() / absl::StrCat(names.block, index);
  const Value normed = first_norm ? Norm(s / names.norm1, x) : x;
  Value y = AddBranch(*this, s, 0, x, SelfAttention(builder, index, normed, context));
  y = AddBranch(*this, s, 1, y, Mlp(s, Norm(s / names.norm2, y)));
  y = s.Output(Module(s, names.last_sum, y));
  builder.Name(absl::StrCat("@block.", index), y);
  return y;
}

Value Transformer::PreNormBlocks(GraphBuilder& builder, Value x,
                                 const AttentionContext& context) const {
  builder.Name("@stem", x);
  for (int64_t i = 0; i < depth; ++i) x = PreNormBlock(builder, i, x, context);
  return builder.root().Enter(x);
}

Value Transformer::PostNormBlocks(GraphBuilder& builder, Value x,
                                  const AttentionContext& context) const {
  builder.Name("@stem", x);
  for (int64_t i = 0; i < depth; ++i) {
    const Scope s = builder.root() / absl::StrCat(names.block, i);
    const auto add = [&](std::string_view name, const Value& branch) {
      return Norm(s / name, x + Beside(s, name, branch));
    };
    x = add(names.norm1, SelfAttention(builder, i, x, context));
    x = s.Output(add(names.norm2, Mlp(s, x)));
    builder.Name(absl::StrCat("@block.", i), x);
  }
  return builder.root().Enter(x);
}

void Transformer::ReadFields(Config& config) {
  width = config.Integer("hidden_size", width);
  depth = config.Integer("num_hidden_layers", depth, 1, kMaxConfigDepth);
  heads = config.Integer("num_attention_heads", heads);
  mlp_width = config.Integer("intermediate_size", mlp_width);
  activation = ReadActivation(config, "hidden_act", activation);
  epsilon = static_cast<float>(config.Real("layer_norm_eps", epsilon));
  config.Require("head_dim", {absl::StrCat(width / heads)});
  config.Require("is_causal", {causal ? "true" : "false"});
  config.Require("pruned_heads", {"{}"});
}

void Transformer::AdaptMlp(Evidence& evidence) {
  const auto size = [&](std::string_view layer, int axis) {
    return evidence.SizeOf(absl::StrCat(names.block, "0.", layer, ".weight"), 2, axis);
  };
  if (gated && !names.gated_up.empty()) return;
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
  if (key_heads > 0 && heads % key_heads != 0) {
    return InvalidArgument(heads, " heads cannot share ", key_heads, " heads of keys and values");
  }
  if (head_width > 0 || width % heads == 0) return absl::OkStatus();
  return InvalidArgument("the width ", width, " does not divide into ", heads, " heads");
}

}  // namespace layertap::models
