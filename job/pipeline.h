// The stream from items to committed rows. Reading, decoding, inference and writing all overlap,
// and each stage holds a bounded number of batches.
#ifndef LAYERTAP_JOB_PIPELINE_H_
#define LAYERTAP_JOB_PIPELINE_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "layertap/job/loader.h"
#include "layertap/job/observer.h"
#include "layertap/job/part_writer.h"
#include "layertap/job/plan.h"
#include "layertap/parallel/executor.h"

namespace layertap {

// The most batches that the executor has at once.
inline constexpr int kBatchesInFlight = 4;

struct PipelineOptions {
  LoaderOptions loading;
  // Whether the first item that would be skipped ends the stream with an error.
  bool fail_on_error = false;
};

// Computes the plan's items at the positions `todo`. What was computed is committed to `part` even
// when the stream fails or is stopped.
absl::StatusOr<JobTotals> RunPipeline(const Plan& plan, std::span<const int32_t> todo,
                                      const Executor& executor, const PipelineOptions& options,
                                      PartWriter& part, const JobObserver& observer);

}  // namespace layertap

#endif  // LAYERTAP_JOB_PIPELINE_H_
