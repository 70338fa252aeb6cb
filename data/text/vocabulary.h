// The large parts of a tokenizer.json, without an allocation for each token.
#ifndef LAYERTAP_DATA_TEXT_VOCABULARY_H_
#define LAYERTAP_DATA_TEXT_VOCABULARY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"

namespace layertap::text {

inline constexpr int32_t kMaxIds = 1 << 22;
inline constexpr size_t kMaxTokenBytes = 1 << 10;

class Strings {
 public:
  void Add(std::string_view text) {
    bytes_.insert(bytes_.end(), text.begin(), text.end());
    starts_.push_back(bytes_.size());
  }
  size_t size() const { return starts_.size() - 1; }
  // It stays valid when this object is moved.
  std::string_view operator[](size_t i) const {
    return {bytes_.data() + starts_[i], starts_[i + 1] - starts_[i]};
  }

 private:
  std::vector<char> bytes_;
  std::vector<uint32_t> starts_ = {0};
};

class Vocabulary {
 public:
  Vocabulary() = default;
  Vocabulary(Vocabulary&&) = default;
  Vocabulary& operator=(Vocabulary&&) = default;

  // `ids` has one for each token. Of a repeated token, the last counts.
  absl::Status Fill(Strings tokens, const std::vector<int32_t>& ids);

  std::optional<int32_t> IdOf(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }
  // Empty if no token has that id.
  std::string_view TokenOf(int32_t id) const {
    return id < 0 || id >= id_limit() || places_[id] < 0 ? "" : tokens_[places_[id]];
  }
  bool Has(int32_t id) const { return places_[id] >= 0; }
  int32_t id_limit() const { return places_.size(); }
  int32_t distinct_tokens() const { return ids_.size(); }
  size_t longest_bytes() const { return longest_bytes_; }

 private:
  Strings tokens_;
  // For each id, its index in `tokens_` or -1.
  std::vector<int32_t> places_;
  absl::flat_hash_map<std::string_view, int32_t> ids_;
  size_t longest_bytes_ = 0;
};

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_VOCABULARY_H_
