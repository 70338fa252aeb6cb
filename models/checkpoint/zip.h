// Finding the members of a zip file in place. An archive library would copy or checksum each one,
// which reads weights that no tap needs.
#ifndef LAYERTAP_MODELS_CHECKPOINT_ZIP_H_
#define LAYERTAP_MODELS_CHECKPOINT_ZIP_H_

#include <map>
#include <string_view>

#include "absl/status/statusor.h"

namespace layertap::models {

struct ZipMember {
  std::string_view bytes;  // As stored.
  bool compressed = false;
};

using ZipMembers = std::map<std::string_view, ZipMember>;

// Names and bytes are views of `file`. Zip64 is understood.
absl::StatusOr<ZipMembers> ListZip(std::string_view file);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_ZIP_H_
