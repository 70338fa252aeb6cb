// What the families of texts share: their input, positions and end.
#ifndef LAYERTAP_MODELS_FAMILIES_TEXT_H_
#define LAYERTAP_MODELS_FAMILIES_TEXT_H_

#include "layertap/models/families/transformer.h"

namespace layertap::models {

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

// The bias of attention that hides the padding. Causal attention needs none.
Value PaddingBias(const Scope& root, const Value& ids);

enum class TextPool { kMean, kLast };
// Names @embedding: what sentence-transformers' files say, or else `pool` of the last states.
void SetTextEmbedding(const Architecture& architecture, GraphBuilder& builder, const Value& states,
                      const Value& ids, TextPool pool);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_TEXT_H_
