// The third stage of a tokenizer, which splits a word into tokens.
#ifndef LAYERTAP_DATA_TEXT_WORD_MODEL_H_
#define LAYERTAP_DATA_TEXT_WORD_MODEL_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "layertap/data/text/aligned_text.h"
#include "layertap/data/text/document.h"

namespace layertap::text {

struct Token {
  int32_t id;
  TokenSpan span;
  // Whether the model chose the tokens before this one without regard to those from here on.
  bool starts_afresh = false;
  // The blanks at its start and end, if it is an added token. Else the vocabulary tells.
  int32_t blanks_before = -1;
  int32_t blanks_after = -1;
  // Of a word's last token, for a Unigram model that sums on from word to word.
  std::optional<float> sum;
};

class WordModel {
 public:
  virtual ~WordModel() = default;
  // `word` is not empty.
  virtual absl::Status AddTokens(TextView word, std::vector<Token>& tokens) const = 0;
};

// Old files do not name it.
std::string ModelTypeOf(const Setting& model, const Document& document);

// The document's vocabulary must outlive the result, which is null only after an error.
std::unique_ptr<WordModel> ReadWordModel(const Setting& model, const Document& document);
std::unique_ptr<WordModel> ReadBpe(const Setting& model, const Document& document);
std::unique_ptr<WordModel> ReadUnigram(const Setting& model, const Document& document);

// The tokens <0x00> to <0xFF>, which spell a character that has none of its own.
class ByteTokens {
 public:
  // Without `byte_fallback` there are none.
  ByteTokens(const Setting& model, const Vocabulary& vocabulary);

  bool CanSpell(std::string_view text) const;
  int32_t IdOf(char byte) const { return ids_[static_cast<unsigned char>(byte)]; }

 private:
  std::array<int32_t, 256> ids_{};
};

absl::Status NoUnknownToken();

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_WORD_MODEL_H_
