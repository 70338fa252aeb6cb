// How a job tells its caller what is going on, and how the caller stops it.
#ifndef LAYERTAP_JOB_OBSERVER_H_
#define LAYERTAP_JOB_OBSERVER_H_

#include <cstdint>
#include <functional>
#include <string_view>

#include "absl/status/status.h"

namespace layertap {

struct JobProgress {
  enum class Phase { kListing, kExtracting, kMerging, kChecking };

  Phase phase = Phase::kListing;
  int64_t done = 0;
  // 0 while it is not known.
  int64_t total = 0;
};

// All are called on the thread that runs the job. The first two are called very often.
struct JobObserver {
  // When it returns true, the job saves its work and fails with kCancelled.
  std::function<bool()> should_stop = [] { return false; };
  std::function<void(const JobProgress&)> on_progress = [](const JobProgress&) {};
  // One line that is safe to print, without a line end.
  std::function<void(std::string_view)> on_message = [](std::string_view) {};
  // The same, for what the user should see even when asking for quiet.
  std::function<void(std::string_view)> on_warning = [](std::string_view) {};

  absl::Status CheckStop() const {
    return should_stop() ? absl::CancelledError("interrupted") : absl::OkStatus();
  }
  absl::Status Report(const JobProgress& progress) const {
    on_progress(progress);
    return CheckStop();
  }
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_OBSERVER_H_
