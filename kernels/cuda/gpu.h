// The CUDA runtime: errors, memory, streams and events.
#ifndef LAYERTAP_KERNELS_CUDA_GPU_H_
#define LAYERTAP_KERNELS_CUDA_GPU_H_

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <set>
#include <string_view>
#include <type_traits>

#include "layertap/kernels/backend.h"

namespace layertap::cuda {

// Owns a handle of one of NVIDIA's libraries. Destroying it cannot fail in a way that we could
// mend.
template <typename Handle, auto kDestroy>
struct Destroyer {
  void operator()(Handle handle) const { kDestroy(handle); }
};
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, kDestroy>>;

// "cannot ACTION: REASON". The code is kResourceExhausted for a lack of memory, and kAborted for an
// error after which the GPU cannot be used. It also clears the thread's last error.
absl::Status Check(cudaError_t error, std::string_view action);

// Runs `work` on a new thread whose current device is `gpu`, and waits for it. Callers' threads
// keep their own current device that way. Setting it back instead would make CUDA take memory on
// GPU 0.
absl::Status OnGpu(int gpu, const std::function<absl::Status()>& work);

// On the current device, which is `gpu`. It fails unless `spare` more bytes are free.
absl::StatusOr<Buffer> AllocateOnGpu(int gpu, int64_t bytes, int64_t spare = 0);
// Pinned for all GPUs. The current device is `gpu`.
absl::StatusOr<Buffer> AllocatePinned(int gpu, int64_t bytes);

// On the current device.
absl::StatusOr<std::unique_ptr<Event>> NewGpuEvent();

class GpuStream final : public Stream {
 public:
  // On the current device, which is `gpu`. The stream keeps `owner` alive.
  static absl::StatusOr<std::unique_ptr<GpuStream>> Create(int gpu,
                                                           std::shared_ptr<void> owner = nullptr);

  cudaStream_t get() const { return stream_.get(); }
  // Keeps the CUDA stream alive.
  std::shared_ptr<void> Share() const { return stream_; }

  absl::Status Upload(const std::byte* host, std::byte* device, int64_t bytes) override;
  absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes) override;
  absl::Status Copy(const std::byte* from, std::byte* to, int64_t bytes) override;
  absl::Status Record(Event& event) override;
  absl::Status Wait(Event& event) override;
  absl::Status Synchronize() override;

 private:
  // The GPU that holds `address`, after opening the direct path to it if there is one.
  absl::StatusOr<int> Reach(const std::byte* address);

  int gpu_ = 0;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<void> owner_;
  std::set<int> reached_;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_GPU_H_
