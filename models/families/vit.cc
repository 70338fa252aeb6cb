#include "layertap/models/families/vit.h"

#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "layertap/models/families/common.h"

namespace layertap::models {
namespace {

using Head = VitConfig::Head;

// The patches' position embeddings, [1, patches, width], for `grid`.
Value ResizePositions(const VitConfig& config, const Value& stored, Size2d grid) {
  const Size2d own = config.position_grid;
  if (own.height == grid.height && own.width == grid.width) return stored;
  Value map = Transpose(Reshape(stored, {1, own.height, own.width, config.width}), {0, 3, 1, 2});
  map = Resize(map, {.size = grid,
                     .mode = ResizeMode::kBicubic,
                     .align_corners = config.align_corners,
                     .antialias = config.antialias});
  return Reshape(Transpose(map, {0, 2, 3, 1}), {1, grid.height * grid.width, config.width});
}

// A weight of shape [1, tokens, width], which the library may store with the shape `squeezed`.
Value TokenParam(const VitConfig& config, const Scope& root, std::string_view name, int64_t tokens,
                 const Shape& squeezed) {
  const Shape shape = {1, tokens, config.width};
  return config.names.squeezed ? Reshape(root.Param(name, squeezed), ToDims(shape))
                               : root.Param(name, shape);
}

// Positions are added to the learned tokens and to the patches apart, so that the first sum is a
// constant, and tokens without a position need no special case.
Value Stem(const VitConfig& config, const Scope& root, const Value& images) {
  const VitNames& names = config.names;
  const int64_t width = config.width;
  const Value map = Conv2d(
      root / names.patch_conv, images,
      {.out = width, .kernel = config.patch, .stride = config.patch, .bias = config.patch_bias});
  const Size2d grid = {map.size(2), map.size(3)};
  const Value patches = Module(root, names.patches, MapToTokens(root.Enter(map)));

  const int64_t placed = config.prefix_positions;
  const int64_t stored = placed + config.position_grid.height * config.position_grid.width;
  const Value positions = TokenParam(config, root, names.positions, stored, {stored, width});
  std::vector<Value> tokens = {TokenParam(config, root, names.class_token, 1, {width})};
  if (config.extra_tokens > 0) {
    tokens.push_back(root.Param(names.extra_tokens, {1, config.extra_tokens, width}));
  }
  int64_t prefix = 0;
  for (Value& token : tokens) {
    const int64_t count = token.size(1);
    if (prefix < placed) token = token + Slice(positions, 1, prefix, prefix + count);
    token = Broadcast(token, {kBatch, count, width});
    prefix += count;
  }
  tokens.push_back(patches + ResizePositions(config, Slice(positions, 1, placed, stored), grid));

  const Value x =
      Module(root, names.tokens,
             AsTokens(Concat(tokens, 1), {.prefix = prefix, .class_token = true, .grid = grid}));
  return names.pre_norm.empty() ? x : LayerNorm(root / names.pre_norm, x, {config.epsilon});
}

std::vector<Value> QueriesKeysValues(const VitConfig& config, const Scope& s, const Value& x) {
  const VitNames& names = config.names;
  const int64_t width = config.width;
  std::vector<Value> parts;
  if (!names.qkv[1].empty()) {
    for (const std::string_view name : names.qkv) {
      parts.push_back(
          Beside(s, name, Linear(s / name, x, {.out = width, .bias = config.qkv_bias})));
    }
    return parts;
  }
  const std::string stem = absl::StrCat(names.qkv[0], names.qkv_separator);
  std::optional<Value> bias;
  if (config.qkv_bias) bias = s.Param(stem + "bias", {3 * width});
  const Value all =
      LinearWith(s / names.qkv[0], x, s.Param(stem + "weight", {3 * width, width}), bias);
  for (int i = 0; i < 3; ++i) parts.push_back(Slice(all, 2, i * width, (i + 1) * width));
  return parts;
}

Value Mlp(const VitConfig& config, const Scope& s, const Value& x) {
  const bool gated = config.gated;
  const auto [fc1, fc2] =
      gated ? config.names.gated : std::array{config.names.fc1, config.names.fc2};
  const int64_t half = config.mlp_width / 2;
  const Value wide = Linear(s / fc1, x, {.out = config.mlp_width});
  Value y = Activate(config.activation, gated ? Slice(wide, 2, 0, half) : Beside(s, fc1, wide));
  if (!config.names.activation.empty()) y = (s / config.names.activation).Output(y);
  if (gated) y = y * Slice(wide, 2, half, 2 * half);
  return Linear(s / fc2, y, {.out = config.width});
}

// x + branch, where `branch` is the block's first or second.
Value AddBranch(const VitConfig& config, const Scope& s, int which, const Value& x, Value branch) {
  if (config.layer_scale) {
    const Scope scale = s / config.names.scales[which];
    branch = scale.Enter(branch) * scale.Param(config.names.scale_weight, {config.width});
  }
  return x + s.Enter(branch);
}

Value Block(const VitConfig& config, GraphBuilder& builder, int64_t index, Value x) {
  const VitNames& names = config.names;
  const Scope s = builder.root() / absl::StrCat(names.block, index);
  const Scope attention = s / names.attention;
  const std::vector<Value> qkv =
      QueriesKeysValues(config, attention, LayerNorm(s / names.norm1, x, {config.epsilon}));
  const Value mixed = Attention(qkv[0], qkv[1], qkv[2], {.heads = config.heads});
  x = AddBranch(config, s, 0, x,
                Linear(attention / names.attention_out, mixed, {.out = config.width}));
  x = AddBranch(config, s, 1, x, Mlp(config, s, LayerNorm(s / names.norm2, x, {config.epsilon})));
  x = s.Output(Module(s, names.last_sum, x));
  builder.NameAttentionMap(absl::StrCat("@block.", index, ".attention"), mixed);
  builder.Name(absl::StrCat("@block.", index), x);
  return x;
}

Value PoolPatches(const VitConfig& config, const Value& x) {
  return PoolGlobally(config.pool, Slice(x, 1, 1 + config.extra_tokens, x.size(1)), {.axes = {1}});
}

void AddHead(const VitConfig& config, GraphBuilder& builder, Value x) {
  const Scope root = builder.root();
  const VitNames& names = config.names;
  const auto pool = [&](const Value& tokens) {
    return config.head == Head::kPatches ? PoolPatches(config, tokens) : Select(tokens, 1, 0);
  };
  const bool pool_first = config.norm_after_pool || config.head == Head::kProjection;
  if (pool_first) x = pool(x);
  const std::string_view norm = config.norm_after_pool ? names.norm_after_pool : names.norm;
  x = root.Enter(LayerNorm(root / norm, x, {config.epsilon}));
  builder.Name("@norm", x);
  const Value first = pool_first ? x : pool(x);
  if (config.pooler_width > 0) {
    (root / "pooler")
        .Output(Tanh(Linear(root / "pooler.dense", first, {.out = config.pooler_width})));
  }

  const LinearOptions head = {.out = config.classes, .bias = config.head != Head::kProjection};
  if (config.head == Head::kProjection) {
    SetEmbedding(builder, head.out > 0 ? Linear(root / names.head, first, head) : first);
  } else if (config.head == Head::kDistilled) {
    const Value second = Select(x, 1, 1);
    SetEmbedding(builder, (first + second) * 0.5);
    if (head.out == 0) return;
    SetLogits(builder, (Linear(root / names.head, first, head) +
                        Linear(root / names.second_head, second, head)) *
                           0.5);
  } else if (config.head == Head::kClassAndMean && head.out > 0) {
    SetEmbedding(builder, first);
    SetLogits(builder, Linear(root / names.head, Concat({first, PoolPatches(config, x)}, 1), head));
  } else {
    AddClassifier(builder, names.head, first, config.classes);
  }
}

}  // namespace

void Define(const VitConfig& config, GraphBuilder& builder, const Value& images) {
  Value x = Stem(config, builder.root(), images);
  builder.Name("@stem", x);
  for (int64_t i = 0; i < config.depth; ++i) x = Block(config, builder, i, x);
  AddHead(config, builder, builder.root().Enter(x));
}

}  // namespace layertap::models
