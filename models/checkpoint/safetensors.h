// The safetensors format.
#ifndef LAYERTAP_MODELS_CHECKPOINT_SAFETENSORS_H_
#define LAYERTAP_MODELS_CHECKPOINT_SAFETENSORS_H_

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "layertap/models/checkpoint/contents.h"

namespace layertap::models {

// The tensors of a whole file, as views of `file`, which `storage` keeps alive. Only the header is
// read. Fails unless the tensors cover the data exactly, as the format demands.
absl::StatusOr<Contents> ParseSafetensors(std::span<const std::byte> file,
                                          const std::shared_ptr<const Storage>& storage);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_SAFETENSORS_H_
