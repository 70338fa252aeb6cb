// PyTorch's storages, which are flat arrays in a file, and tensors as strided views of them.
#ifndef LAYERTAP_MODELS_CHECKPOINT_TORCH_STORAGE_H_
#define LAYERTAP_MODELS_CHECKPOINT_TORCH_STORAGE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/models/checkpoint/contents.h"

namespace layertap::models {

// Offset and strides count elements.
struct TorchView {
  auto operator<=>(const TorchView&) const = default;

  std::string storage_key;
  DType dtype = DType::kF32;
  int64_t offset = 0;
  Shape shape;
  std::vector<int64_t> strides;
};

// `type` is a class such as "FloatStorage". The size of an element is known also for the types that
// are not supported, since the old formats can only be passed over with it.
absl::StatusOr<DType> StorageDType(std::string_view type);
absl::StatusOr<int64_t> StorageElementSize(std::string_view type);

// The storages of one file. The tensors that Describe gives keep it alive.
class TorchStorages : public std::enable_shared_from_this<TorchStorages> {
 public:
  explicit TorchStorages(std::shared_ptr<const Storage> file) : file_(std::move(file)) {}

  // An error in `bytes` is told when a tensor of this storage is read.
  void Add(std::string_view key, absl::StatusOr<std::string_view> bytes);

  // A tensor that has no name yet. An error or a bad number in `view` is kept in its dtype.
  StoredTensor Describe(absl::StatusOr<TorchView> view);

 private:
  absl::StatusOr<Tensor> Materialize(const TorchView& view);

  std::shared_ptr<const Storage> file_;
  std::map<std::string, absl::StatusOr<std::string_view>> storages_;
  // Each view's tensor, once it has been read.
  std::map<TorchView, std::optional<Tensor>> tensors_;
  // Strided tensors are copied, and a stride of 0 can make a vast one out of a few bytes. Together,
  // the copies may take 16 MiB more than twice the stored data.
  int64_t copy_budget_ = 16 << 20;
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_TORCH_STORAGE_H_
