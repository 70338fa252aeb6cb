// Finding the tensors in the pickle of a PyTorch file.
#ifndef LAYERTAP_MODELS_CHECKPOINT_TORCH_PICKLE_H_
#define LAYERTAP_MODELS_CHECKPOINT_TORCH_PICKLE_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/models/checkpoint/contents.h"
#include "layertap/models/checkpoint/pickle.h"
#include "layertap/models/checkpoint/torch_storage.h"

namespace layertap::models {

inline constexpr size_t kMaxTensors = 200'000;
// Of a tensor's name together with the keys around it.
inline constexpr size_t kMaxKeyBytes = 1024;

// The tar format keeps whole tensors outside its pickle, which refers to them by these keys.
using OutsideTensors = std::map<std::string, absl::StatusOr<TorchView>, std::less<>>;

// The tensors in the dicts, lists and tuples under `root`, down to 16 levels. An object is looked
// into only if it was filled like a dict.
absl::StatusOr<Contents> ListPickledTensors(const PickleValue& root,
                                            const std::shared_ptr<TorchStorages>& storages,
                                            const OutsideTensors& outside = {});

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_TORCH_PICKLE_H_
