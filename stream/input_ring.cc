#include "layertap/stream/input_ring.h"

#include <algorithm>
#include <utility>

#include "layertap/core/status_macros.h"

namespace layertap {

InputRing::Lease::~Lease() {
  const std::shared_ptr<InputRing> ring = ring_.lock();
  if (ring == nullptr) return;
  const std::lock_guard lock(ring->mutex_);
  if (std::ssize(ring->idle_) < ring->buffers_) ring->idle_.push_back({std::move(memory_), bytes_});
}

InputRing::InputRing(Allocator allocate, int64_t buffers)
    : allocate_(std::move(allocate)), buffers_(buffers) {
  // So that a lease's destructor allocates nothing.
  idle_.reserve(buffers);
}

absl::StatusOr<std::shared_ptr<const InputRing::Lease>> InputRing::Take(int64_t bytes) {
  auto lease = std::make_shared<Lease>();
  {
    const std::lock_guard lock(mutex_);
    if (const auto largest = std::ranges::max_element(idle_, {}, &Idle::bytes);
        largest != idle_.end()) {
      lease->memory_ = std::move(largest->memory);
      lease->bytes_ = largest->bytes;
      idle_.erase(largest);
    }
  }
  if (lease->memory_ == nullptr || lease->bytes_ < bytes) {
    lease->memory_.reset();
    LAYERTAP_ASSIGN_OR_RETURN(lease->memory_, allocate_(bytes));
    lease->bytes_ = bytes;
  }
  lease->ring_ = weak_from_this();
  return lease;
}

}  // namespace layertap
