// The memory that batches are prepared in. It is pinned where the devices are GPUs, which makes it
// slow to get and to free, so a stream takes turns with the same few buffers.
#ifndef LAYERTAP_STREAM_INPUT_RING_H_
#define LAYERTAP_STREAM_INPUT_RING_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor.h"

namespace layertap {

// Any thread may use it. It must be owned by a shared_ptr.
class InputRing : public std::enable_shared_from_this<InputRing> {
 public:
  using Allocator = std::function<absl::StatusOr<std::shared_ptr<std::byte>>(int64_t bytes)>;

  // A buffer that returns to the ring when it is destroyed. It may outlive the ring.
  class Lease final : public Storage {
   public:
    Lease() = default;
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() override;

    std::byte* data() const { return memory_.get(); }

   private:
    friend class InputRing;

    std::weak_ptr<InputRing> ring_;
    std::shared_ptr<std::byte> memory_;
    int64_t bytes_ = 0;
  };

  // It keeps at most `buffers` that are not in use.
  InputRing(Allocator allocate, int64_t buffers);

  // At least `bytes` bytes, not cleared. It never waits: if all buffers are in use, it makes
  // another.
  absl::StatusOr<std::shared_ptr<const Lease>> Take(int64_t bytes);

 private:
  struct Idle {
    std::shared_ptr<std::byte> memory;
    int64_t bytes;
  };

  const Allocator allocate_;
  const int64_t buffers_;
  std::mutex mutex_;
  std::vector<Idle> idle_;
};

}  // namespace layertap

#endif  // LAYERTAP_STREAM_INPUT_RING_H_
