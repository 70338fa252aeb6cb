#ifndef LAYERTAP_PARALLEL_PINNED_INPUTS_H_
#define LAYERTAP_PARALLEL_PINNED_INPUTS_H_

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "layertap/kernels/backend.h"

namespace layertap {

// The staging memory that an executor has handed out for inputs, and from which its devices upload
// directly. Any thread may call it.
class PinnedInputs : public std::enable_shared_from_this<PinnedInputs> {
 public:
  // The buffer may outlive the device and this object.
  absl::StatusOr<Buffer> Allocate(Device& device, int64_t bytes);
  bool Holds(std::span<const std::byte> bytes) const;

 private:
  mutable std::mutex mutex_;
  // From each buffer's start to its end.
  std::map<const std::byte*, const std::byte*> buffers_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_PINNED_INPUTS_H_
