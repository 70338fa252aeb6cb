// MPNet: BERT's blocks, with a bias of attention that is learned for each distance.
#include "layertap/models/families/text.h"

namespace layertap::models {
namespace {

// transformers takes neither from the config.
constexpr int64_t kPadId = 1;
constexpr int64_t kBuckets = 32;

// The row of the table for each query and key, as [tokens, tokens]. Each direction has 16 rows: one
// for each distance under 8, and then one for each factor of √2.
Value Buckets(const Scope& scope, int64_t tokens) {
  const Value keys = Range(scope, tokens);
  const Value ahead = keys - Unsqueeze(keys, {1});
  const Value distance = Abs(ahead);
  // The logarithm is written as its steps, so that no rounding can move one.
  Value bucket = Minimum(distance, 8) + Greater(ahead, 0) * (kBuckets / 2.0);
  for (const double step : {12, 16, 23, 32, 46, 64, 91}) {
    bucket = bucket + Greater(distance, step - 1);
  }
  return bucket;
}

struct MpNet final : TextTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<MpNet>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Scope root = builder.root();
    const Scope s = root / "embeddings";
    const Value ids = Texts(architecture, builder);
    Value x = s.Enter(EmbedTokens(s / "word_embeddings", ids, vocabulary, blocks.width, true));
    x = AddPositionsAfterPadId(s, "position_embeddings", x, positions, ids, kPadId);
    x = s.Output(blocks.Norm(s / "LayerNorm", x));

    const Scope encoder = root / "encoder";
    const Value learned = Embedding(encoder / "relative_attention_bias",
                                    Buckets(root / "distances", x.size(1)), buckets, blocks.heads);
    const Value bias = Transpose(learned, {2, 0, 1}) + PaddingBias(root, ids);
    x = encoder.Output(blocks.PostNormBlocks(builder, x, {bias}));
    SetTextEmbedding(architecture, builder, x, ids, TextPool::kMean);
  }

  int64_t buckets = kBuckets;
};

Architecture ReadMpNet(Config& config) {
  MpNet design;
  design.blocks = {.names = {.block = "encoder.layer.",
                             .norm1 = "attention.LayerNorm",
                             .attention = "attention.attn",
                             .qkv = {"q", "k", "v"},
                             .attention_out = "o",
                             .norm2 = "output.LayerNorm",
                             .fc1 = "intermediate.dense",
                             .activation = "intermediate.intermediate_act_fn",
                             .fc2 = "output.dense"},
                   .epsilon = 1e-12F};
  design.blocks.ReadFields(config);
  design.ReadSizes(config, 30527, 512);
  design.buckets = config.Integer("relative_attention_num_buckets", kBuckets, kBuckets);
  return ForTexts(design, design.positions - kPadId - 1);
}

constexpr ModelType kMpNetTypes[] = {{"mpnet", ReadMpNet}};

}  // namespace

extern const Family kMpNet = {.transformers = kMpNetTypes};

}  // namespace layertap::models
