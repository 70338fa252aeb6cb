#include "layertap/data/text/word_model.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_format.h"
#include "layertap/core/errors.h"
#include "layertap/data/text/trie.h"

namespace layertap::text {
namespace {

class WordPiece final : public WordModel {
 public:
  WordPiece(const Setting& model, const Vocabulary& vocabulary)
      : unknown_(vocabulary.IdOf(model["unk_token"].String("[UNK]"))) {
    if (const Setting limit = model["max_input_chars_per_word"]; limit.exists())
      max_characters_ = limit.Number();
    const std::string prefix = model["continuing_subword_prefix"].String("##");
    for (int32_t id = 0; id < vocabulary.id_limit(); ++id) {
      const std::string_view token = vocabulary.TokenOf(id);
      if (vocabulary.IdOf(token) != id) continue;
      first_.Add(token, id);
      if (token.starts_with(prefix)) later_.Add(token.substr(prefix.size()), id);
    }
  }

  absl::Status AddTokens(TextView word, std::vector<Token>& tokens) const override {
    const size_t before = tokens.size();
    size_t at = 0;
    const bool too_long = static_cast<double>(CountCharacters(word.bytes)) > max_characters_;
    while (!too_long && at < word.size()) {
      const auto [end, id] = (at == 0 ? first_ : later_).LongestAt(word.bytes, at);
      if (id < 0) break;
      tokens.push_back({id, word.SpanOf(at, end), at == 0});
      at = end;
    }
    if (at == word.size()) return absl::OkStatus();
    if (!unknown_) return NoUnknownToken();
    tokens.resize(before);
    tokens.push_back({*unknown_, word.SpanOf(0, word.size()), true});
    return absl::OkStatus();
  }

 private:
  std::optional<int32_t> unknown_;
  double max_characters_ = 100;
  Trie first_;
  // Without their prefix.
  Trie later_;
};

class WordLevel final : public WordModel {
 public:
  WordLevel(const Setting& model, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), unknown_(vocabulary.IdOf(model["unk_token"].String("<unk>"))) {}

  absl::Status AddTokens(TextView word, std::vector<Token>& tokens) const override {
    std::optional<int32_t> id = vocabulary_.IdOf(word.bytes);
    if (!id) id = unknown_;
    if (!id) return NoUnknownToken();
    tokens.push_back({*id, word.SpanOf(0, word.size()), true});
    return absl::OkStatus();
  }

 private:
  const Vocabulary& vocabulary_;
  std::optional<int32_t> unknown_;
};

}  // namespace

std::string ModelTypeOf(const Setting& model, const Document& document) {
  return model["type"].String(document.has_merges                           ? "BPE"
                              : document.scores.size() > 0                  ? "Unigram"
                              : model["continuing_subword_prefix"].exists() ? "WordPiece"
                                                                            : "WordLevel");
}

std::unique_ptr<WordModel> ReadWordModel(const Setting& model, const Document& document) {
  const std::string type = ModelTypeOf(model, document);
  if (type == "BPE") return ReadBpe(model, document);
  if (type == "Unigram") return ReadUnigram(model, document);
  if (type == "WordPiece") return std::make_unique<WordPiece>(model, document.vocabulary);
  if (type == "WordLevel") return std::make_unique<WordLevel>(model, document.vocabulary);
  model["type"].Refuse();
  return nullptr;
}

ByteTokens::ByteTokens(const Setting& model, const Vocabulary& vocabulary) {
  ids_.fill(-1);
  if (!model["byte_fallback"].Bool(false)) return;
  for (size_t byte = 0; byte < ids_.size(); ++byte)
    ids_[byte] = vocabulary.IdOf(absl::StrFormat("<0x%02X>", byte)).value_or(-1);
}

bool ByteTokens::CanSpell(std::string_view text) const {
  return std::ranges::all_of(text, [&](char byte) { return IdOf(byte) >= 0; });
}

absl::Status NoUnknownToken() {
  return InvalidArgument("the tokenizer has no token for a part of it, and none for the unknown");
}

}  // namespace layertap::text
