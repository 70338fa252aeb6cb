// NCCL, which is loaded at run time and may be missing.
#ifndef LAYERTAP_KERNELS_CUDA_NCCL_H_
#define LAYERTAP_KERNELS_CUDA_NCCL_H_

#include <nccl.h>

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "layertap/kernels/cuda/gpu.h"

namespace layertap::cuda {

struct Nccl {
  // From LAYERTAP_NCCL_LIBRARY, or else libnccl.so.2. It is never unloaded.
  static absl::StatusOr<Nccl> Load();

  decltype(&ncclGetVersion) get_version;
  decltype(&ncclGetErrorString) get_error_string;
  decltype(&ncclGetUniqueId) get_unique_id;
  decltype(&ncclCommInitRankConfig) init_rank;
  decltype(&ncclCommGetAsyncError) get_async_error;
  decltype(&ncclCommAbort) abort;
  decltype(&ncclGroupStart) group_start;
  decltype(&ncclGroupEnd) group_end;
  decltype(&ncclBroadcast) broadcast;
};

// The communicators of a list of distinct GPUs, driven by one thread at a time. They never block,
// so that a step which stalls ends in kDeadlineExceeded. After any error, destroy the clique, which
// stops what it had queued. Its calls change the thread's current device.
class Clique {
 public:
  static absl::StatusOr<std::unique_ptr<Clique>> Create(const Nccl& nccl, std::vector<int> gpus,
                                                        std::chrono::milliseconds timeout);
  Clique(const Clique&) = delete;
  Clique& operator=(const Clique&) = delete;
  ~Clique();

  // Copies the first GPU's buffer to the others, and waits for that.
  absl::Status Broadcast(std::span<const Buffer> buffers, int64_t bytes,
                         std::span<GpuStream* const> streams);

 private:
  Clique(const Nccl& nccl, std::vector<int> gpus, std::chrono::milliseconds timeout)
      : nccl_(nccl), gpus_(std::move(gpus)), timeout_(timeout), ranks_(gpus_.size()) {}

  absl::Status Check(ncclResult_t result, std::string_view action) const;
  // Calls call(rank) for all ranks in one group. Then waits for NCCL and for `streams`, if any.
  absl::Status RunGroup(std::string_view action, const std::function<ncclResult_t(int)>& call,
                        std::span<GpuStream* const> streams);
  absl::StatusOr<bool> IsDone(std::string_view action, std::span<GpuStream* const> streams);

  const Nccl nccl_;
  const std::vector<int> gpus_;
  const std::chrono::milliseconds timeout_;
  std::vector<ncclComm_t> ranks_;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_NCCL_H_
