// NVIDIA's GPUs as devices. docs/gpu.md has the design, and how far it has been tested.
#ifndef LAYERTAP_KERNELS_CUDA_CUDA_BACKEND_H_
#define LAYERTAP_KERNELS_CUDA_CUDA_BACKEND_H_

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "layertap/kernels/cuda/cudnn_libraries.h"
#include "layertap/kernels/cuda/nccl.h"
#include "layertap/kernels/cuda/tuning.h"

namespace layertap::cuda {

struct CudaOptions {
  // Called at most once, when several GPUs first need a constant.
  std::function<absl::StatusOr<Nccl>()> load_nccl = Nccl::Load;
  // Called before the first use of cuDNN.
  std::function<absl::Status()> load_cudnn = LoadCudnnParts;
  // For connecting the GPUs, and for each broadcast.
  std::chrono::milliseconds collective_timeout = std::chrono::minutes(2);
  // Left free on each GPU, since the libraries load their kernels only when they first run.
  int64_t spare_bytes = 256 << 20;
  // The limit of the batch size that is chosen when the user gives none.
  int64_t max_batch_size = 256;
  // A GPU with less is taken to be full. See OpenOptions::only_free.
  int64_t min_free_bytes = 1'000'000'000;

  // Without them, each Open reads LAYERTAP_CUDA_SWITCHES.
  std::optional<Switches> switches;
  // For Winners. Without it, its default folder.
  std::optional<std::string> cache_folder;
  // Smaller problems take a library's first candidate. This is some 15 µs of an H100.
  double min_tuned_flops = 8e9;
  // Called inside Device::Compile, for each candidate that was tried.
  std::function<void(const Trial&)> on_trial;
  // Whether all candidates are tried and timed, unfit ones too. It changes no choice.
  bool try_all = false;
};

std::unique_ptr<Backend> NewCudaBackend(const CudaOptions& options = {});

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CUDA_BACKEND_H_
