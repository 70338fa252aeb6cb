// Reading the weights of a checkpoint, whatever its format.
#ifndef LAYERTAP_MODELS_CHECKPOINT_CHECKPOINT_H_
#define LAYERTAP_MODELS_CHECKPOINT_CHECKPOINT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor_map.h"

namespace layertap {

struct Checkpoint {
  TensorMap tensors;
  // Choices that the reader made, such as which of several state dicts it took.
  std::vector<std::string> notes;
};

// Reads a safetensors file, a file from torch.save, or the `.index.json` of several of either. The
// content decides between the first two, and not the name. The state dict is at the file's top, or
// under a key such as `state_dict` or `model`. Tensors of unsupported types are left out, with a
// note. The rest stay mapped from the file, unless they are strided or not aligned. Nothing in a
// pickle is ever executed.
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::string& path);

// The files that an index names, each once. They lie in the index's own folder.
absl::StatusOr<std::vector<std::string>> ShardNames(const std::string& index_path);

}  // namespace layertap

#endif  // LAYERTAP_MODELS_CHECKPOINT_CHECKPOINT_H_
