#include "layertap/core/hash.h"

#include <xxhash.h>

#include "absl/strings/str_cat.h"

namespace layertap {

uint64_t Hash64(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t Hash64(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

std::string HexDigest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

}  // namespace layertap
