// The zip files that torch.save writes: a pickle, and one member for each storage.
#ifndef LAYERTAP_MODELS_CHECKPOINT_TORCH_H_
#define LAYERTAP_MODELS_CHECKPOINT_TORCH_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/models/checkpoint/zip.h"

namespace layertap::models {

// The state dict in `file`, which `storage` keeps alive. It may be nested under a key such as
// `state_dict` or `model`. Names for one view of one storage get one tensor identity.
absl::StatusOr<Checkpoint> ParseTorchZip(std::string_view file,
                                         const std::shared_ptr<const Storage>& storage);

// The same, from the zip file's members.
absl::StatusOr<Checkpoint> ParseTorchMembers(const ZipMembers& members,
                                             const std::shared_ptr<const Storage>& storage);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_TORCH_H_
