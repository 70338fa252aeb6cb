#include "layertap/models/families/text.h"

#include <algorithm>
#include <utility>

namespace layertap::models {
namespace {

// Finite, so that a text without any token gives no NaN.
constexpr double kHidden = 1e30;

// As files from TensorFlow's time have them.
constexpr Rename kOldNorms[] = {{"LayerNorm.weight", "LayerNorm.gamma"},
                                {"LayerNorm.bias", "LayerNorm.beta"}};

}  // namespace

WeightLayout TextTransformer::Layout(const Architecture& /*architecture*/) const {
  return {.spellings = {kOldNorms},
          .ignored = {"pooler.", "cls.", "lm_head.", "vocab_", "head.", "decoder."}};
}

absl::Status TextTransformer::Adapt(Evidence& /*evidence*/) { return absl::OkStatus(); }

absl::StatusOr<std::string> TextTransformer::CheckSizes(
    const Architecture& /*architecture*/) const {
  LAYERTAP_RETURN_IF_ERROR(blocks.CheckHeads());
  return "";
}

void TextTransformer::ReadSizes(Config& config, int64_t usual_vocabulary, int64_t usual_positions) {
  vocabulary = config.Integer("vocab_size", usual_vocabulary, 1, kMaxPositions);
  positions = config.Integer("max_position_embeddings", usual_positions, 1, kMaxPositions);
}

int64_t ReadAliased(Config& config, std::string_view usual, std::string_view own, int64_t fallback,
                    int64_t most) {
  return config.Integer(usual, config.Integer(own, fallback, 1, most), 1, most);
}

Architecture ForTexts(const Design& design, int64_t positions, std::string key_prefix) {
  return {.design = design.Clone(),
          .text = TextArchitecture{.positions = std::min<int64_t>(positions, kMaxTokens)},
          .key_prefix = std::move(key_prefix)};
}

Value Texts(const Architecture& architecture, GraphBuilder& builder) {
  return builder.Input("input_ids", DType::kI32, {kBatch, architecture.text->tokens});
}

Value EmbedTokens(const Scope& scope, const Value& ids, int64_t vocabulary, int64_t width,
                  bool class_token) {
  const Value rows = Gather(scope.Param("weight", {vocabulary, width}), 0, scope.Enter(ids));
  return scope.Output(AsTokens(rows, {.class_token = class_token}));
}

Value AddPositions(const Scope& scope, std::string_view name, const Value& x, int64_t rows,
                   int64_t first) {
  const Value table = (scope / name).Param("weight", {rows, x.size(2)});
  return x + Module(scope, name, Slice(table, 0, first, first + x.size(1)));
}

Value AddPositionsAfterPadId(const Scope& scope, std::string_view name, const Value& x,
                             int64_t rows, const Value& ids, int64_t pad_id) {
  const auto first = static_cast<double>(pad_id);
  const Value is_pad = Equal(ToFloat((scope / "position_ids").Enter(ids)), first);
  // The sort is stable, so a token's rank is the number of those before it that are no padding.
  const Value rank = ArgSort(ArgSort(is_pad, 1, false), 1, false);
  const Value positions = Mask(rank + 1, Not(is_pad)) + first;
  return x + Embedding(scope / name, positions, rows, x.size(2));
}

Value PaddingBias(const Scope& root, const Value& ids) {
  return Unsqueeze((RealTokensOf((root / "padding").Enter(ids)) - 1) * kHidden, {1, 2});
}

void SetTextEmbedding(const Architecture& architecture, GraphBuilder& builder, const Value& states,
                      const Value& ids, TextPool pool) {
  const Scope s = builder.root() / "pooling";
  const Value x = s.Enter(states);
  const Value real = RealTokensOf(s.Enter(ids));
  if (const auto& embed = architecture.text->embed) {
    SetEmbedding(builder, embed(builder.root(), x, real));
  } else if (pool == TextPool::kLast) {
    SetEmbedding(builder, s.Output(LastToken(x, real)));
  } else {
    const Value flags = Unsqueeze(real, {2});
    const Value sum = Sum(Mask(x, flags), {.axes = {1}});
    SetEmbedding(builder, s.Output(sum / Maximum(Sum(flags, {.axes = {1}}), 1)));
  }
}

}  // namespace layertap::models
