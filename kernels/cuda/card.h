#ifndef LAYERTAP_KERNELS_CUDA_CARD_H_
#define LAYERTAP_KERNELS_CUDA_CARD_H_

#include <memory>
#include <mutex>
#include <string>

#include "layertap/kernels/cuda/gpu.h"
#include "layertap/kernels/cuda/plan.h"

namespace layertap::cuda {

// What all workers on one GPU share. Any thread whose current device it is may call it.
class Card {
 public:
  Card(int ordinal, int capability, std::string kind)
      : ordinal_(ordinal), capability_(capability), kind_(std::move(kind)) {}

  int ordinal() const { return ordinal_; }
  // 90 for compute capability 9.0.
  int capability() const { return capability_; }
  // Equal for GPUs on which the same candidates win.
  const std::string& kind() const { return kind_; }
  // Held while candidates are timed, which another worker's trials would disturb.
  std::mutex& timing() { return timing_; }

  // Queues `plan`. On compute capability 10.x and 11.x, cuBLAS 13.1 can give wrong numbers beside
  // another kernel that uses tensor memory. There each plan waits for the one before, on any
  // stream.
  absl::Status Run(Plan& plan, const PlanArgs& args, cudaStream_t stream);

 private:
  const int ordinal_;
  const int capability_;
  const std::string kind_;
  std::mutex timing_;
  std::mutex turn_;
  // Null until a plan has been queued.
  Owned<cudaEvent_t, cudaEventDestroy> latest_;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CARD_H_
