// Checking a file against its ETag. On the hub that is the SHA-256 of a large file, and for a small
// one the SHA-1 by which git knows it.
#ifndef LAYERTAP_MODELS_HUB_CHECKSUM_H_
#define LAYERTAP_MODELS_HUB_CHECKSUM_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace layertap::models {

// "SHA-256", "SHA-1", or "" for an ETag that says nothing about the content.
std::string_view ChecksumKind(std::string_view etag);

// Always true for an ETag that is no checksum. Fails if the file cannot be read.
absl::StatusOr<bool> MatchesEtag(const std::string& path, std::string_view etag);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_HUB_CHECKSUM_H_
