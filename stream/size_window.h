// A pass over items whose sizes vary. They wait in a window, where the oldest one that has not run
// takes the others of its class along, and they leave it in their order.
#ifndef LAYERTAP_STREAM_SIZE_WINDOW_H_
#define LAYERTAP_STREAM_SIZE_WINDOW_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "layertap/stream/grouping.h"

namespace layertap {

// A window exceeds none of these, except that it has room for two items for each device.
struct WindowLimits {
  int64_t items = 1 << 15;
  int64_t input_bytes = 128 << 20;
  int64_t output_bytes = 256 << 20;
  // Of work, at the recent pace. Rows that wait for an earlier one are lost when the pass ends.
  double seconds = 6;
};

// As FeatureStream::Run. The executor must let two batches for each device and one more be pending.
absl::StatusOr<StreamWaits> RunInWindow(const Executor& executor, const Grouping& grouping,
                                        int threads, const WindowLimits& limits, Reader& reader,
                                        const StreamPass& pass);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_SIZE_WINDOW_H_
