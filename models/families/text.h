// What the families of texts share: their input, positions and end.
#ifndef LAYERTAP_MODELS_FAMILIES_TEXT_H_
#define LAYERTAP_MODELS_FAMILIES_TEXT_H_

#include "layertap/models/families/transformer.h"

namespace layertap::models {

// The most that a config may state. Texts are still cut to kMaxTokens.
inline constexpr int64_t kMaxPositions = int64_t{1} << 24;

// A design to derive from: a table of tokens, and blocks.
struct TextTransformer : Design {
  // It leaves out the heads that only training or generation uses.
  WeightLayout Layout(const Architecture& architecture) const override;
  absl::Status Adapt(Evidence& evidence) override;
  absl::StatusOr<std::string> CheckSizes(const Architecture& architecture) const override;
  // Reads vocab_size and max_position_embeddings, with these defaults.
  void ReadSizes(Config& config, int64_t usual_vocabulary, int64_t usual_positions);

  Transformer blocks;
  int64_t vocabulary = 0;
  int64_t positions = 0;
};

// A size that a config may call by transformers' usual name or by its model's own.
int64_t ReadAliased(Config& config, std::string_view usual, std::string_view own, int64_t fallback,
                    int64_t most = kMaxConfigSize);

// The architecture of a design of texts that takes up to `positions` tokens.
Architecture ForTexts(const Design& design, int64_t positions, std::string key_prefix = "");

// Declares the input "input_ids", i32 [batch, tokens]: each text's ids, and then kPaddingId.
Value Texts(const Architecture& architecture, GraphBuilder& builder);

// The rows of `scope`'s table [vocabulary, width], as tokens. Padding takes the last row.
Value EmbedTokens(const Scope& scope, const Value& ids, int64_t vocabulary, int64_t width,
                  bool class_token = false);
// `x` plus the rows of the table [rows, width] of `scope`'s module `name`, from the row `first` on.
Value AddPositions(const Scope& scope, std::string_view name, const Value& x, int64_t rows,
                   int64_t first = 0);

// The same as fairseq numbers positions: they count on from `pad_id`, and a text's own padding
// tokens, such as "<pad>", have that row and are not counted.
Value AddPositionsAfterPadId(const Scope& scope, std::string_view name, const Value& x,
                             int64_t rows, const Value& ids, int64_t pad_id);

// The bias of attention that hides the padding. Causal attention needs none.
Value PaddingBias(const Scope& root, const Value& ids);

enum class TextPool { kMean, kLast };
// Names @embedding: what sentence-transformers' files say, or else `pool` of the last states.
void SetTextEmbedding(const Architecture& architecture, GraphBuilder& builder, const Value& states,
                      const Value& ids, TextPool pool);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_TEXT_H_
