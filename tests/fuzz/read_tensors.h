#ifndef LAYERTAP_TESTS_FUZZ_READ_TENSORS_H_
#define LAYERTAP_TESTS_FUZZ_READ_TENSORS_H_

#include <cstddef>

#include "layertap/core/tensor_map.h"

namespace layertap::testing {

// Touches both ends of each tensor, so that ASan sees a view that leaves its file.
inline void ReadTensors(const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.bytes().empty()) continue;
    [[maybe_unused]] const volatile std::byte first = tensor.bytes().front();
    [[maybe_unused]] const volatile std::byte last = tensor.bytes().back();
  }
}

// The same for those of a checkpoint that can be read.
template <typename Contents>
void ReadStoredTensors(const absl::StatusOr<Contents>& contents) {
  if (!contents.ok()) return;
  for (const auto& stored : contents->tensors) {
    if (const auto tensor = stored.Read(); tensor.ok()) ReadTensors({{stored.name, *tensor}});
  }
}

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_FUZZ_READ_TENSORS_H_
