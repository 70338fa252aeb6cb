// XXH3 checksums. They detect damage and change, and are no defence against forgery.
#ifndef LAYERTAP_CORE_HASH_H_
#define LAYERTAP_CORE_HASH_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace layertap {

uint64_t Hash64(std::span<const std::byte> bytes);
uint64_t Hash64(std::string_view text);

// The 128-bit hash, as 32 hexadecimal digits.
std::string HexDigest(std::string_view text);

}  // namespace layertap

#endif  // LAYERTAP_CORE_HASH_H_
