// Finds the tokens that a text starts with.
#ifndef LAYERTAP_DATA_TEXT_TRIE_H_
#define LAYERTAP_DATA_TEXT_TRIE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "layertap/data/text/unicode.h"

namespace layertap::text {

class Trie {
 public:
  void Reserve(size_t nodes) { edges_.reserve(nodes); }

  // `value` is not negative. It replaces that of an equal token.
  void Add(std::string_view token, int32_t value) {
    uint32_t node = 0;
    for (size_t at = 0; at < token.size();) {
      const uint32_t unused = edges_.size() + 1;
      const auto edge = edges_.try_emplace(Key(node, NextCharacter(token, at)), Node{unused}).first;
      node = edge->second.number;
      if (at == token.size()) edge->second.value = value;
    }
  }

  // Calls `visit(end, value)` for each token that starts at `at`, the shortest first.
  template <typename Visit>
  void ForEachAt(std::string_view text, size_t at, const Visit& visit) const {
    for (uint32_t node = 0; at < text.size();) {
      const auto edge = edges_.find(Key(node, NextCharacter(text, at)));
      if (edge == edges_.end()) return;
      node = edge->second.number;
      if (edge->second.value >= 0) visit(at, edge->second.value);
    }
  }

  struct Match {
    size_t end = 0;
    // -1 if there is none.
    int32_t value = -1;
  };
  Match LongestAt(std::string_view text, size_t at) const {
    Match longest;
    ForEachAt(text, at, [&](size_t end, int32_t value) { longest = {end, value}; });
    return longest;
  }

 private:
  struct Node {
    uint32_t number;
    int32_t value = -1;
  };

  static uint64_t Key(uint32_t node, char32_t c) { return uint64_t{node} << 32 | c; }

  absl::flat_hash_map<uint64_t, Node> edges_;
};

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_TRIE_H_
