#ifndef LAYERTAP_KERNELS_CUDA_BROADCAST_H_
#define LAYERTAP_KERNELS_CUDA_BROADCAST_H_

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "layertap/kernels/cuda/cuda_backend.h"

namespace layertap::cuda {

// Uploads a constant once, and spreads it from GPU to GPU. Once NCCL has failed, it copies
// plainly. It has streams of its own, so batches may be running. Any thread may call it.
class Broadcaster {
 public:
  explicit Broadcaster(CudaOptions options) : options_(std::move(options)) {}
  Broadcaster(const Broadcaster&) = delete;
  Broadcaster& operator=(const Broadcaster&) = delete;
  ~Broadcaster();

  // A finished copy of `host` on each of `gpus`, which are distinct.
  absl::StatusOr<std::vector<Buffer>> Spread(std::span<const std::byte> host,
                                             const std::vector<int>& gpus);
  // "NCCL 2.28.9", or why it is not used.
  std::string DescribeNccl();
  // Why NCCL was not used, if plain copies were made since the last call. Else empty.
  std::string TakeFailure();

 private:
  const absl::StatusOr<Nccl>& nccl();
  // Makes `gpu` the current device.
  absl::StatusOr<GpuStream*> Use(int gpu);
  absl::Status Upload(std::span<const std::byte> host, int gpu, std::byte* to);
  // From the first GPU to the others.
  absl::Status PassOn(const std::vector<int>& gpus, std::span<const Buffer> copies, int64_t bytes);
  absl::Status CopyPlainly(const std::vector<int>& gpus, std::span<const Buffer> copies,
                           int64_t bytes);
  absl::Status Broadcast(const std::vector<int>& gpus, std::span<const Buffer> copies,
                         int64_t bytes);

  const CudaOptions options_;
  std::mutex mutex_;
  std::optional<absl::StatusOr<Nccl>> nccl_;
  std::string failure_;
  Buffer staging_;
  std::map<int, std::unique_ptr<GpuStream>> streams_;
  std::map<std::vector<int>, std::unique_ptr<Clique>> cliques_;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_BROADCAST_H_
