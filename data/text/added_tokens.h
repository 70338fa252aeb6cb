// The tokens that are cut out of a text before it is split into words, such as [MASK].
#ifndef LAYERTAP_DATA_TEXT_ADDED_TOKENS_H_
#define LAYERTAP_DATA_TEXT_ADDED_TOKENS_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "layertap/data/text/document.h"
#include "layertap/data/text/normalizer.h"
#include "layertap/data/text/pattern.h"
#include "layertap/data/text/trie.h"

namespace layertap::text {

struct AddedToken {
  // From a string, which is a special token, or from an object.
  static AddedToken Read(const Setting& setting);

  std::string content;
  bool special = false;
  // Whether it is looked for after normalisation.
  bool normalized = false;
  bool single_word = false;
  // Whether it takes in the blanks on that side.
  bool lstrip = false;
  bool rstrip = false;
  int32_t id = 0;
};

// Gives ids as `tokenizers` does, whatever a file says: that of the vocabulary, or else the next.
class AddedTokenList {
 public:
  explicit AddedTokenList(const Document& document);

  // A token that is there already keeps its id.
  void Add(AddedToken token);
  const std::vector<AddedToken>& tokens() const { return tokens_; }
  const AddedToken* Find(std::string_view content) const;
  // Of an added token, or of one in the vocabulary.
  std::optional<int32_t> IdOf(std::string_view content) const;

 private:
  const Vocabulary& vocabulary_;
  std::vector<AddedToken> tokens_;
  absl::flat_hash_map<std::string, size_t> places_;
  int32_t next_id_;
};

// Finds either those that are normalised, or the others.
class AddedTokenFinder {
 public:
  // `list` must outlive it. Errors go to `setting`.
  AddedTokenFinder(const AddedTokenList& list, const Normalizer* normalizer,
                   const Setting& setting);

  // Gives each part of the text in turn, with its token or null. None is empty.
  absl::Status Split(TextView text,
                     absl::FunctionRef<absl::Status(TextView, const AddedToken*)> on_part) const;
  size_t longest_bytes() const { return longest_bytes_; }

 private:
  bool IsWholeWord(std::string_view text, size_t begin, size_t end) const;

  const std::vector<AddedToken>& tokens_;
  Trie trie_;
  std::bitset<256> first_bytes_;
  size_t longest_bytes_ = 0;
  std::optional<Pattern> word_character_;
};

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_ADDED_TOKENS_H_
