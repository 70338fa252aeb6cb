// BERT, and RoBERTa and XLM-R, which differ from it only in how they number positions.
#include "layertap/models/families/text.h"

namespace layertap::models {
namespace {

struct Bert final : TextTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<Bert>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Scope root = builder.root();
    const Scope s = root / "embeddings";
    const Value ids = Texts(architecture, builder);
    Value x = s.Enter(EmbedTokens(s / "word_embeddings", ids, vocabulary, blocks.width, true));
    // A single text has the first type throughout.
    const Scope type = s / "token_type_embeddings";
    x = x + s.Enter(Slice(type.Param("weight", {token_types, blocks.width}), 0, 0, 1));
    x = pad_id ? AddPositionsAfterPadId(s, "position_embeddings", x, positions, ids, *pad_id)
               : AddPositions(s, "position_embeddings", x, positions);
    x = s.Output(blocks.Norm(s / "LayerNorm", x));
    x = (root / "encoder").Output(blocks.PostNormBlocks(builder, x, {PaddingBias(root, ids)}));
    SetTextEmbedding(architecture, builder, x, ids, TextPool::kMean);
  }

  int64_t token_types = 2;
  // Set if positions count on from it.
  std::optional<int64_t> pad_id;
};

Bert ReadBertFields(Config& config, int64_t vocabulary) {
  Bert bert;
  bert.blocks = {.names = {.block = "encoder.layer.",
                           .norm1 = "attention.output.LayerNorm",
                           .attention = "attention",
                           .qkv = {"self.query", "self.key", "self.value"},
                           .attention_out = "output.dense",
                           .norm2 = "output.LayerNorm",
                           .fc1 = "intermediate.dense",
                           .activation = "intermediate.intermediate_act_fn",
                           .fc2 = "output.dense"},
                 .epsilon = 1e-12F};
  bert.blocks.ReadFields(config);
  bert.ReadSizes(config, vocabulary, 512);
  bert.token_types = config.Integer("type_vocab_size", 2);
  config.Require("position_embedding_type", {"'absolute'"});
  config.Require("is_decoder", {"false"});
  return bert;
}

Architecture ReadBert(Config& config) {
  const Bert bert = ReadBertFields(config, 30522);
  return ForTexts(bert, bert.positions);
}

Architecture ReadRoberta(Config& config) {
  Bert bert = ReadBertFields(config, 50265);
  bert.pad_id = config.Integer("pad_token_id", 1, 0);
  return ForTexts(bert, bert.positions - *bert.pad_id - 1, "roberta.");
}

constexpr ModelType kBertTypes[] = {
    {"bert", ReadBert}, {"roberta", ReadRoberta}, {"xlm-roberta", ReadRoberta}};

}  // namespace

extern const Family kBert = {.transformers = kBertTypes};

}  // namespace layertap::models
