// The files that torch.save writes. Each holds a pickle, and apart from it the tensors' storages.
#ifndef LAYERTAP_MODELS_CHECKPOINT_TORCH_H_
#define LAYERTAP_MODELS_CHECKPOINT_TORCH_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/models/checkpoint/contents.h"
#include "layertap/models/checkpoint/zip.h"

namespace layertap::models {

// In each of these, `storage` keeps the bytes alive. Names for one view of one storage get one
// tensor identity.

// The zip file of PyTorch 1.6 and later.
absl::StatusOr<Contents> ParseTorchZip(std::string_view file,
                                       const std::shared_ptr<const Storage>& storage);
// The same, from the zip file's members.
absl::StatusOr<Contents> ParseTorchMembers(const ZipMembers& members,
                                           const std::shared_ptr<const Storage>& storage);

// The two earlier formats: a run of pickles and storages, and the tar file of PyTorch 0.1, in which
// torchvision's first ResNets were published.
bool IsOldTorchFile(std::string_view file);
absl::StatusOr<Contents> ParseOldTorchFile(std::string_view file,
                                           const std::shared_ptr<const Storage>& storage);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_TORCH_H_
