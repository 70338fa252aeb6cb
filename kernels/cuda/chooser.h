#ifndef LAYERTAP_KERNELS_CUDA_CHOOSER_H_
#define LAYERTAP_KERNELS_CUDA_CHOOSER_H_

#include <functional>
#include <memory>

#include "layertap/kernels/cuda/bench.h"
#include "layertap/kernels/cuda/notes.h"
#include "layertap/kernels/cuda/tuning.h"

namespace layertap::cuda {

struct Choice {
  std::unique_ptr<Plan> plan;
  // As measured. NVIDIA promises it only for engines that use no tensor cores.
  bool keeps_nan = false;
};

struct ChooserOptions {
  // Null if nothing is to be timed.
  std::shared_ptr<Winners> winners;
  // These are as in CudaOptions.
  double min_tuned_flops = 0;
  std::function<void(const Trial&)> on_trial;
  bool try_all = false;
};

// Takes the first fit candidate that builds and runs, or for a large problem the fastest of the
// first eight. So a plan has run once, and has loaded its kernels, before memory is laid out for
// it.
//
// The error is kUnimplemented if no candidate works, kResourceExhausted, or kAborted.
absl::StatusOr<Choice> Choose(const Problem& problem, const ChooserOptions& options, Card& card,
                              Bench& bench, Notes& notes);

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CHOOSER_H_
