// Every tensor that a checkpoint holds, listed without being read.
#ifndef LAYERTAP_MODELS_CHECKPOINT_CONTENTS_H_
#define LAYERTAP_MODELS_CHECKPOINT_CONTENTS_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor_map.h"

namespace layertap::models {

struct StoredTensor {
  // Maps or copies the values. Call it from one thread at a time.
  absl::StatusOr<Tensor> Read() const;

  // The keys of the dicts and lists around it, each followed by a dot: "teacher.".
  std::string container;
  std::string name;
  // Or why it cannot be read, which matters only if it is needed. The shape is then empty.
  absl::StatusOr<DType> dtype;
  Shape shape;
  // If it is not null, the same for all names of one view of one storage.
  const void* view = nullptr;
  // Keeps the file alive.
  std::function<absl::StatusOr<Tensor>()> reader;
};

struct Contents {
  std::vector<StoredTensor> tensors;
  // The keys that hold a whole pickled torch.nn.Module, which is not looked into. "" is the top.
  std::vector<std::string> modules;
};

// Reads the files that ReadCheckpoint does, and fails if they hold no tensor.
absl::StatusOr<Contents> ReadContents(const std::string& path);

Contents ContentsOf(const TensorMap& tensors);

// A sentence that tells how to save the first of `contents.modules`, or "" if there are none.
std::string AdviceOnModules(const Contents& contents);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_CONTENTS_H_
