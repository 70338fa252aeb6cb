#ifndef LAYERTAP_TOOLS_GPU_PROBE_TIMELINE_H_
#define LAYERTAP_TOOLS_GPU_PROBE_TIMELINE_H_

#include <functional>
#include <vector>

#include "layertap/kernels/cuda/gpu.h"

namespace layertap::probe {

// Measures the work of a GPU's stream by the GPU's own clock.
class Timeline {
 public:
  explicit Timeline(Stream& stream) : stream_(static_cast<cuda::GpuStream&>(stream).get()) {}

  absl::Status Mark();
  // Waits, gives the seconds from each mark to the next, and forgets the marks.
  absl::StatusOr<std::vector<double>> Take();
  // The median seconds of what `queue` queues, over about `seconds`, after it has run once.
  absl::StatusOr<double> Time(const std::function<absl::Status()>& queue, double seconds);

 private:
  cudaStream_t stream_;
  std::vector<cuda::Owned<cudaEvent_t, cudaEventDestroy>> events_;
  size_t marks_ = 0;
};

// `values` must not be empty.
double Median(std::vector<double> values);

}  // namespace layertap::probe

#endif  // LAYERTAP_TOOLS_GPU_PROBE_TIMELINE_H_
