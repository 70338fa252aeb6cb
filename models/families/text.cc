#include "layertap/models/families/text.h"

#include <algorithm>
#include <utility>

namespace layertap::models {
namespace {

// Finite, so that a text without any token gives no NaN.
constexpr double kHidden = 1e30;

}  // namespace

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
