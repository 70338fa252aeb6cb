#include "layertap/data/digest.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "layertap/core/status_macros.h"
#include "layertap/data/file_io.h"

namespace layertap {

std::string Digest::ToHex() const {
  return absl::StrCat(absl::Hex(high, absl::kZeroPad16), absl::Hex(low, absl::kZeroPad16));
}

Digest Digest::FromHex(std::string_view text) {
  Digest digest;
  const bool valid = text.size() == 32 && absl::SimpleHexAtoi(text.substr(0, 16), &digest.high) &&
                     absl::SimpleHexAtoi(text.substr(16), &digest.low);
  return valid ? digest : Digest();
}

Digest DigestOf(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

Digest Combine(const Digest& first, const Digest& second) {
  const std::array both = {first, second};
  return DigestOf({reinterpret_cast<const char*>(both.data()), sizeof both});
}

absl::StatusOr<Digest> DigestOfFile(const std::string& path,
                                    const std::function<absl::Status()>& check_stop) {
  constexpr int64_t kBlockBytes = 1 << 20;
  LAYERTAP_ASSIGN_OR_RETURN(const File file, File::Open(path));
  LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  std::string block;
  for (int64_t offset = 0; offset < status.st_size; offset += kBlockBytes) {
    LAYERTAP_RETURN_IF_ERROR(check_stop());
    block.resize(std::min(kBlockBytes, status.st_size - offset));
    LAYERTAP_RETURN_IF_ERROR(file.ReadAt(offset, block));
    XXH3_128bits_update(&state, block.data(), block.size());
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return Digest{hash.high64, hash.low64};
}

}  // namespace layertap
