#include "layertap/tools/gpu/probe/timeline.h"

#include <algorithm>
#include <utility>

#include "layertap/core/status_macros.h"
#include "layertap/stream/stopwatch.h"

namespace layertap::probe {

absl::Status Timeline::Mark() {
  if (marks_ == events_.size()) {
    cudaEvent_t event = nullptr;
    LAYERTAP_RETURN_IF_ERROR(
        cuda::Check(cudaEventCreateWithFlags(&event, cudaEventDefault), "create an event"));
    events_.emplace_back(event);
  }
  return cuda::Check(cudaEventRecord(events_[marks_++].get(), stream_), "record an event");
}

absl::StatusOr<std::vector<double>> Timeline::Take() {
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaStreamSynchronize(stream_), "finish the timed work"));
  const size_t marks = std::exchange(marks_, 0);
  std::vector<double> seconds;
  for (size_t i = 1; i < marks; ++i) {
    float milliseconds = 0;
    LAYERTAP_RETURN_IF_ERROR(
        cuda::Check(cudaEventElapsedTime(&milliseconds, events_[i - 1].get(), events_[i].get()),
                    "read a time"));
    seconds.push_back(milliseconds / 1e3);
  }
  return seconds;
}

absl::StatusOr<double> Timeline::Time(const std::function<absl::Status()>& queue, double seconds) {
  LAYERTAP_RETURN_IF_ERROR(queue());
  LAYERTAP_RETURN_IF_ERROR(Take().status());
  const Stopwatch stopwatch;
  std::vector<double> times;
  do {
    // Several in a row, so that the host can get ahead as it does in a job.
    for (int i = 0; i < 4; ++i) {
      LAYERTAP_RETURN_IF_ERROR(queue());
      LAYERTAP_RETURN_IF_ERROR(Mark());
    }
    LAYERTAP_ASSIGN_OR_RETURN(const std::vector<double> more, Take());
    times.insert(times.end(), more.begin(), more.end());
  } while (stopwatch.seconds() < seconds);
  return Median(times);
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace layertap::probe
