#include "layertap/data/text/character_map.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/escaping.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::text {
namespace {

// A damaged trie may have a loop.
constexpr size_t kMaxRuleBytes = 64;
// A longer cluster is looked up one character at a time.
constexpr size_t kLongestCluster = 5;

size_t EndOfCluster(std::string_view text, size_t at) {
  int32_t state = 0;
  auto last = static_cast<int32_t>(NextCharacter(text, at));
  for (size_t next = at; next < text.size(); at = next) {
    const auto c = static_cast<int32_t>(NextCharacter(text, next));
    if (last < 0x80 && c < 0x80 ? last != '\r' || c != '\n'
                                : utf8proc_grapheme_break_stateful(last, c, &state))
      break;
    last = c;
  }
  return at;
}

// The new characters take the spans of the old ones in turn, and the last of those if they are
// more.
void Replace(TextView old, std::string_view replacement, AlignedText& out) {
  size_t from = 0;
  for (size_t at = 0; at < replacement.size();) {
    out.Add(NextCharacter(replacement, at), old.spans[std::min(from, old.size() - 1)]);
    if (from < old.size()) NextCharacter(old.bytes, from);
  }
}

}  // namespace

absl::StatusOr<CharacterMap> CharacterMap::FromBase64(std::string_view base64) {
  std::string bytes;
  uint32_t trie_bytes = 0;
  absl::Status damaged = InvalidArgument("the character map is damaged");
  if (!absl::Base64Unescape(base64, &bytes) || bytes.size() < sizeof trie_bytes) return damaged;
  std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
  if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > bytes.size() - sizeof trie_bytes)
    return damaged;
  CharacterMap map;
  map.units_.resize(trie_bytes / 4);
  std::memcpy(map.units_.data(), bytes.data() + sizeof trie_bytes, trie_bytes);
  map.replacements_ = bytes.substr(sizeof trie_bytes + trie_bytes);
  if (!IsUtf8(map.replacements_)) return damaged;
  return map;
}

std::optional<CharacterMap::Rule> CharacterMap::Find(std::string_view text, bool longest) const {
  const auto offset = [](uint32_t unit) { return (unit >> 10) << ((unit & 0x200) >> 6); };
  std::optional<Rule> rule;
  size_t place = offset(units_[0]);
  for (size_t i = 0; i < std::min(text.size(), kMaxRuleBytes) && text[i] != 0; ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    place ^= byte;
    if (place >= units_.size() || (units_[place] & 0x800000ff) != byte) break;
    const uint32_t unit = units_[place];
    place ^= offset(unit);
    const bool whole = i + 1 == text.size() || StartsCharacter(text[i + 1]);
    if ((unit & 0x100) == 0 || place >= units_.size() || !whole) continue;
    const size_t start = units_[place] & 0x7fffffff;
    if (start >= replacements_.size() || !StartsCharacter(replacements_[start])) break;
    rule = {i + 1, replacements_.c_str() + start};
    if (!longest) break;
  }
  return rule;
}

void CharacterMap::ApplyToClusters(TextView text, size_t max_bytes, AlignedText& out) const {
  const auto replace = [&](TextView part) {
    const std::optional<Rule> rule = Find(part.bytes, /*longest=*/false);
    if (rule) Replace(part, rule->replacement, out);
    return rule.has_value();
  };
  for (size_t at = 0; at < text.size() && out.size() <= max_bytes;) {
    const size_t end = EndOfCluster(text.bytes, at);
    if (end - at <= kLongestCluster && replace(text.Part(at, end))) at = end;
    while (at < end && out.size() <= max_bytes) {
      const size_t start = at;
      const char32_t c = NextCharacter(text.bytes, at);
      if (!replace(text.Part(start, at))) out.Add(c, text.spans[start]);
    }
  }
}

void CharacterMap::ApplyLongest(TextView text, size_t max_bytes, AlignedText& out) const {
  for (size_t at = 0; at < text.size() && out.size() <= max_bytes;) {
    if (const std::optional<Rule> rule = Find(text.bytes.substr(at), /*longest=*/true)) {
      Replace(text.Part(at, at + rule->length), rule->replacement, out);
      at += rule->length;
    } else {
      const TokenSpan span = text.spans[at];
      out.Add(NextCharacter(text.bytes, at), span);
    }
  }
}

}  // namespace layertap::text
