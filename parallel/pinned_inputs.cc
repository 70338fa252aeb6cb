#include "layertap/parallel/pinned_inputs.h"

#include "layertap/core/status_macros.h"

namespace layertap {

absl::StatusOr<Buffer> PinnedInputs::Allocate(Device& device, int64_t bytes) {
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer staging, device.AllocateStaging(bytes));
  Buffer buffer(staging.get(), [staging, self = shared_from_this()](const std::byte* start) {
    const std::scoped_lock lock(self->mutex_);
    self->buffers_.erase(start);
  });
  const std::scoped_lock lock(mutex_);
  buffers_[buffer.get()] = buffer.get() + bytes;
  return buffer;
}

bool PinnedInputs::Holds(std::span<const std::byte> bytes) const {
  const std::scoped_lock lock(mutex_);
  const auto after = buffers_.upper_bound(bytes.data());
  return after != buffers_.begin() && bytes.data() + bytes.size() <= std::prev(after)->second;
}

}  // namespace layertap
