#include "layertap/models/families/towers.h"

#include "absl/strings/str_cat.h"

namespace layertap::models {

Value TextTower::States(GraphBuilder& builder, const Value& ids) const {
  const Scope root = builder.root();
  const Scope stem = root / "embeddings";
  Value x = EmbedTokens(stem / "token_embedding", ids, vocabulary, blocks.width);
  x = stem.Output(AddPositions(stem, "position_embedding", x, positions));
  AttentionContext context;
  if (!blocks.causal) context.bias = PaddingBias(root, ids);
  x = root.Enter(blocks.Norm(root / "final_layer_norm", blocks.PreNormBlocks(builder, x, context)));
  builder.Name("@norm", x);
  return x;
}

Architecture TextTower::Read(Config& config) {
  blocks.names = kTowerBlockNames;
  blocks.ReadFields(config);
  ReadSizes(config, vocabulary, positions);
  return ForTexts(*this, positions, "text_model.");
}

Config TowerOf(Config& top, std::string_view key,
               std::initializer_list<std::string_view> from_top) {
  top.Require("is_causal", {"false"});
  // In old files, this member overrides the other.
  const std::string old_key = absl::StrCat(key, "_dict");
  return top.Child(top.Has(old_key) ? old_key : key).Overridden(top.Only(from_top));
}

}  // namespace layertap::models
