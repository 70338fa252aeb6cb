#ifndef LAYERTAP_KERNELS_CUDA_BENCH_H_
#define LAYERTAP_KERNELS_CUDA_BENCH_H_

#include <vector>

#include "layertap/kernels/cuda/card.h"

namespace layertap::cuda {

// Arrays for one problem, on which its plans can be tried. Each call waits for its work.
class Bench {
 public:
  // The start of a result that is read back.
  static constexpr int64_t kSampleBytes = 64 << 10;

  // `card` is the current device, and `sample` is kSampleBytes of pinned memory.
  Bench(const Problem& problem, Card& card, GpuStream& stream, std::byte* sample)
      : problem_(problem), card_(card), stream_(stream), sample_(sample) {}

  // Runs it once, with NaN all over its first array, and tells whether NaN comes out.
  absl::StatusOr<bool> KeepsNan(Plan& plan);
  // The seconds of one run on noise.
  absl::StatusOr<double> Time(Plan& plan);
  // The start of the latest result.
  absl::StatusOr<std::vector<float>> Sample();

 private:
  // Allocates what is still missing for `plan`.
  absl::Status Prepare(const Plan& plan);
  absl::Status Fill(int place, float scale);
  // Waits even if `queued` is an error. A lost GPU is the cause of whatever a library has said.
  absl::Status Finish(const absl::Status& queued);

  const Problem& problem_;
  Card& card_;
  GpuStream& stream_;
  std::byte* const sample_;
  Buffer arrays_, workspace_;
  int64_t workspace_bytes_ = 0;
  PlanArgs args_{};
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_BENCH_H_
