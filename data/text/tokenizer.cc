#include "layertap/data/text/tokenizer.h"

#include "layertap/core/errors.h"

namespace layertap {

absl::StatusOr<Tokenizer> Tokenizer::Parse(std::string_view) {
  return Unimplemented("tokenizers are not implemented");
}
absl::StatusOr<Encoding> Tokenizer::Encode(std::string_view, const EncodeOptions&) const {
  return Unimplemented("tokenizers are not implemented");
}
int Tokenizer::added_count() const { return 0; }
int32_t Tokenizer::id_limit() const { return 0; }
bool Tokenizer::IsSpecial(int32_t) const { return false; }
std::optional<int32_t> Tokenizer::IdOf(std::string_view) const { return std::nullopt; }
std::string Tokenizer::TokenOf(int32_t) const { return ""; }

}  // namespace layertap
