// SentencePiece's compiled rules of normalisation: a double-array trie, and the replacements.
#ifndef LAYERTAP_DATA_TEXT_CHARACTER_MAP_H_
#define LAYERTAP_DATA_TEXT_CHARACTER_MAP_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/text/aligned_text.h"

namespace layertap::text {

class CharacterMap {
 public:
  static absl::StatusOr<CharacterMap> FromBase64(std::string_view base64);

  // Both stop early once `out` has more than `max_bytes`.
  // As `tokenizers` does, by grapheme cluster.
  void ApplyToClusters(TextView text, size_t max_bytes, AlignedText& out) const;
  // As SentencePiece itself does, by the longest rule at each place.
  void ApplyLongest(TextView text, size_t max_bytes, AlignedText& out) const;

 private:
  struct Rule {
    size_t length;
    std::string_view replacement;
  };

  // The shortest or the longest that `text` starts with.
  std::optional<Rule> Find(std::string_view text, bool longest) const;

  std::vector<uint32_t> units_;
  // Each ends in a zero.
  std::string replacements_;
};

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_CHARACTER_MAP_H_
