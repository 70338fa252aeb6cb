// How large the rows that a job has yet to compute will be.
#ifndef LAYERTAP_JOB_SAMPLE_H_
#define LAYERTAP_JOB_SAMPLE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/job/opening.h"
#include "layertap/job/start.h"

namespace layertap {

inline constexpr int64_t kSampleItems = 256;

struct PendingRows {
  // What one pending item adds to each column, on average.
  std::vector<double> column_bytes;
  // How many items were read to find that out.
  int64_t sampled = 0;
};

// Where taps vary in shape, it prepares up to kSampleItems items, and does not run the model. A
// shard that joins a stored plan reads none, and goes by the rows that are done.
absl::StatusOr<PendingRows> EstimatePendingRows(const Assignment& assignment,
                                                const Opening& opening);

}  // namespace layertap

#endif  // LAYERTAP_JOB_SAMPLE_H_
