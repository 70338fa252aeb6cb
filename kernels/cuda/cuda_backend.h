// NVIDIA's GPUs as devices. docs/gpu.md has the design, and how far it has been tested.
#ifndef LAYERTAP_KERNELS_CUDA_CUDA_BACKEND_H_
#define LAYERTAP_KERNELS_CUDA_CUDA_BACKEND_H_

#include <chrono>
#include <functional>
#include <memory>

#include "layertap/kernels/cuda/nccl.h"

namespace layertap::cuda {

struct CudaOptions {
  // Called at most once, when several GPUs first need a constant.
  std::function<absl::StatusOr<Nccl>()> load_nccl = Nccl::Load;
  // For connecting the GPUs, and for each broadcast.
  std::chrono::milliseconds collective_timeout = std::chrono::minutes(2);
  // Left free on each GPU, since the libraries load their kernels only when they first run.
  int64_t spare_bytes = 256 << 20;
  // The limit of the batch size that is chosen when the user gives none.
  int64_t max_batch_size = 256;
};

std::unique_ptr<Backend> NewCudaBackend(const CudaOptions& options = {});

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CUDA_BACKEND_H_
