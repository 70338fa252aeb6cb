#include "layertap/models/families/image_transformer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "layertap/core/errors.h"

namespace layertap::models {
namespace {

// The patches' position embeddings, [1, patches, width], for `grid`. A model of any size needs the
// same ops at every size, and a resize to the stored grid changes no bit.
Value ResizePositions(const ImageTransformer& t, const Value& stored, Size2d grid, bool any_size) {
  const Size2d own = t.position_grid;
  if (!any_size && own.height == grid.height && own.width == grid.width) return stored;
  Value map = Transpose(Reshape(stored, {1, own.height, own.width, t.blocks.width}), {0, 3, 1, 2});
  map = Resize(map, {.size = grid,
                     .mode = ResizeMode::kBicubic,
                     .align_corners = t.align_corners,
                     .antialias = t.antialias});
  return Reshape(Transpose(map, {0, 2, 3, 1}), {1, grid.height * grid.width, t.blocks.width});
}

// A weight of shape [1, tokens, width], which the library may store with the shape `squeezed`.
Value TokenParam(const ImageTransformer& t, const Scope& root, std::string_view name,
                 int64_t tokens, const Shape& squeezed) {
  const Shape shape = {1, tokens, t.blocks.width};
  return t.names.squeezed ? Reshape(root.Param(name, squeezed), ToDims(shape))
                          : root.Param(name, shape);
}

// Positions are added to the learned tokens and to the patches apart, so that the first sum is a
// constant, and tokens without a position need no special case.
Value Stem(const ImageTransformer& t, const Scope& root, const Value& images, bool any_size) {
  const StemNames& names = t.names;
  const int64_t width = t.blocks.width;
  const Value map =
      Conv2d(root / names.patch_conv, images,
             {.out = width, .kernel = t.patch, .stride = t.patch, .bias = t.patch_bias});
  const Size2d grid = {map.size(2), map.size(3)};
  Value patches = Module(root, names.patches, MapToTokens(root.Enter(map)));

  const bool has_positions = !names.positions.empty();
  const int64_t placed = has_positions ? t.prefix_positions : 0;
  const int64_t stored = placed + t.position_grid.height * t.position_grid.width;
  const Value positions =
      has_positions ? TokenParam(t, root, names.positions, stored, {stored, width}) : Value();
  std::vector<Value> tokens;
  if (t.class_token) tokens.push_back(TokenParam(t, root, names.class_token, 1, {width}));
  if (t.extra_tokens > 0) {
    tokens.push_back(root.Param(names.extra_tokens, {1, t.extra_tokens, width}));
  }
  int64_t prefix = 0;
  for (Value& token : tokens) {
    const int64_t count = token.size(1);
    if (prefix < placed) token = token + Slice(positions, 1, prefix, prefix + count);
    token = Broadcast(token, {kBatch, count, width});
    prefix += count;
  }
  if (has_positions) {
    patches = patches + ResizePositions(t, Slice(positions, 1, placed, stored), grid, any_size);
  }
  tokens.push_back(patches);

  const Value x = Module(root, names.tokens,
                         AsTokens(prefix == 0 ? patches : Concat(tokens, 1),
                                  {.prefix = prefix, .class_token = t.class_token, .grid = grid}));
  return names.pre_norm.empty() ? x : LayerNorm(root / names.pre_norm, x, {t.blocks.epsilon});
}

std::string Shown(Size2d size) { return absl::StrCat(size.height, "x", size.width); }
Size2d InputSize(const Architecture& architecture) {
  return {architecture.preprocessing.height, architecture.preprocessing.width};
}

}  // namespace

absl::StatusOr<std::string> ImageTransformer::CheckSizes(const Architecture& architecture) const {
  LAYERTAP_RETURN_IF_ERROR(blocks.CheckHeads());
  const Size2d input = InputSize(architecture);
  if (input.height < patch.height || input.width < patch.width) {
    return InvalidArgument("the image size ", Shown(input), " is below the patch size ",
                           Shown(patch));
  }
  if (input.height % patch.height == 0 && input.width % patch.width == 0) return "";
  return absl::StrCat("the image size ", Shown(input), " is no multiple of the patch size ",
                      Shown(patch), ", so the last rows or columns are not seen");
}

absl::StatusOr<SideRange> ImageTransformer::Sides(const Architecture& /*architecture*/) const {
  const int64_t step = std::lcm(patch.height, patch.width);
  return SideRange{.least = step, .multiple = step};
}

Value ImageTransformer::Tokens(const Architecture& architecture, GraphBuilder& builder) const {
  const Scope root = builder.root();
  const Value x = Stem(*this, root, Images(architecture, builder), architecture.any_size);
  return blocks.PreNormBlocks(builder, x, ContextFor(root, GridAt(InputSize(architecture))));
}

void ImageTransformer::ReadFields(Config& config) {
  blocks.ReadFields(config);
  patch = config.Size("patch_size", patch);
  position_grid = GridAt(config.Size("image_size", 224));
}

// The positions are those of some leading tokens and of a grid, and only their sum is stored.
absl::Status ImageTransformer::AdaptPositions(Evidence& evidence,
                                              const std::vector<int64_t>& prefixes) {
  const int64_t count = names.squeezed ? evidence.SizeOf(names.positions, 2, 0)
                                       : evidence.SizeOf(names.positions, 3, 1);
  if (count == 0 || !evidence.IsOpen({})) return absl::OkStatus();
  Architecture& architecture = evidence.architecture;
  const Size2d own = position_grid;
  const Size2d asked = GridAt(InputSize(architecture));
  const auto pixels = [&](Size2d grid) {
    return Shown({grid.height * patch.height, grid.width * patch.width});
  };
  if (evidence.source == WeightSource::kSeparate && evidence.IsOpen({"img_size", "image_size"}) &&
      own.height != asked.height && own.height * own.width == asked.height * asked.width &&
      prefixes[0] + own.height * own.width == count) {
    return InvalidArgument(
        "the weights' positions suit training at ", pixels(own), " or at ",
        Shown(InputSize(architecture)), ": say which with options.model_args ",
        architecture.library == Library::kTransformers ? "image_size" : "img_size",
        "=[HEIGHT,WIDTH]");
  }
  const auto adopt = [&](int64_t prefix, Size2d grid) {
    if (grid.height < 1 || prefix + grid.height * grid.width != count) return false;
    if (grid.height != own.height || grid.width != own.width) {
      architecture.notes.push_back("the weights were trained at an image size of " + pixels(grid));
    }
    position_grid = grid;
    prefix_positions = prefix;
    return true;
  };
  const auto adopt_known = [&](int64_t prefix) {
    return adopt(prefix, own) || adopt(prefix, asked);
  };
  const auto adopt_square = [&](int64_t prefix) {
    return count > prefix && adopt(prefix, std::llround(std::sqrt(count - prefix)));
  };
  if (adopt_known(prefixes[0]) || adopt_square(prefixes[0])) return absl::OkStatus();
  // Without registers, one more or less would also make a square of a grid such as 6×8.
  if (std::ranges::none_of(prefixes, adopt_known) && extra_tokens > 0) {
    for (const int64_t prefix : prefixes) {
      if (adopt_square(prefix)) break;
    }
  }
  return absl::OkStatus();
}

Value AttentionPool(Transformer blocks, Library library, const Scope& scope, const Value& tokens) {
  const bool timm = library == Library::kTimm;
  const int64_t width = blocks.width;
  const Scope attention = scope / (timm ? "" : "attention");
  // transformers has one weight for the queries, keys and values.
  const auto project = [&](std::string_view name, const Value& x, int64_t start, int64_t stop) {
    if (timm) return Linear(attention / name, x, {.out = stop - start});
    const Value weight = attention.Param("in_proj_weight", {3 * width, width});
    const Value bias = attention.Param("in_proj_bias", {3 * width});
    return LinearWith(attention / name, x, Slice(weight, 0, start, stop),
                      Slice(bias, 0, start, stop));
  };
  const Value learned = scope.Param(timm ? "latent" : "probe", {1, 1, width});
  const Value query = project("q", Broadcast(learned, {kBatch, 1, width}), 0, width);
  const Value both = project("kv", tokens, width, 3 * width);
  Value x = Attention(query, Slice(both, 2, 0, width), Slice(both, 2, width, 2 * width),
                      {.heads = blocks.heads});
  x = Linear(attention / (timm ? "proj" : "out_proj"), x, {.out = width});
  blocks.gated = false;
  const Value normed = LayerNorm(scope / (timm ? "norm" : "layernorm"), x, {blocks.epsilon});
  return scope.Output(Squeeze(x + scope.Enter(blocks.Mlp(scope, normed)), {1}));
}

}  // namespace layertap::models
