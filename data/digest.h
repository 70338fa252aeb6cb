// 128-bit XXH3 hashes, which stand for the content that they were made from.
#ifndef LAYERTAP_DATA_DIGEST_H_
#define LAYERTAP_DATA_DIGEST_H_

#include <compare>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace layertap {

struct Digest {
  auto operator<=>(const Digest&) const = default;
  // All zeros stand for content that has not been hashed.
  bool known() const { return high != 0 || low != 0; }
  // As xxh128sum prints it.
  std::string ToHex() const;
  // Unknown for any other text.
  static Digest FromHex(std::string_view text);

  template <typename State>
  friend State AbslHashValue(State state, const Digest& digest) {
    return State::combine(std::move(state), digest.low);
  }

  uint64_t high = 0;
  uint64_t low = 0;
};

Digest DigestOf(std::string_view bytes);

// Of `first` followed by `second`.
Digest Combine(const Digest& first, const Digest& second);

// `check_stop` is called between blocks, and its error ends the reading.
absl::StatusOr<Digest> DigestOfFile(const std::string& path,
                                    const std::function<absl::Status()>& check_stop);

}  // namespace layertap

#endif  // LAYERTAP_DATA_DIGEST_H_
