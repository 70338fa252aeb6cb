// Runs a model over files and writes a result folder. docs/jobs.md describes what it promises.
//
//   LAYERTAP_ASSIGN_OR_RETURN(Extractor extractor, MakeExtractor(model, {"layer4:mean"}, {}));
//   LAYERTAP_ASSIGN_OR_RETURN(JobReport report,
//                             RunJob(extractor, {.inputs = {"photos"}, .output = "features"}));
#ifndef LAYERTAP_JOB_JOB_H_
#define LAYERTAP_JOB_JOB_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/job/extractor.h"
#include "layertap/job/options.h"
#include "layertap/job/pipeline.h"
#include "layertap/job/plan.h"

namespace layertap {

// In bytes, for all shards together.
struct DiskSpace {
  // The finished files.
  int64_t output = 0;
  // The most that the job will add at any moment: its parts, and the files that it merges them
  // into.
  int64_t needed = 0;
  int64_t free = 0;
};

// Fails if more is needed than is free. `folder` is for the message.
absl::Status CheckSpace(const DiskSpace& disk, const std::string& folder);

struct JobReport {
  Settings settings;
  // Of the whole job, as this process last saw it.
  PlanCounts counts;
  bool complete = false;
  int64_t passed_over = 0;
  int64_t pruned = 0;
  DiskSpace disk;

  // This process's own work: how many items it had to do, and what became of them.
  int64_t assigned = 0;
  PipelineTotals totals;
  double seconds = 0;
  // Estimates, without the pictures that are being decoded.
  int64_t weight_bytes = 0;
  int64_t working_bytes = 0;
};

// Starts, resumes or updates the result, and merges it if no other shard has work left. With
// `dry_run`, it only reports what it would do, and writes nothing.
absl::StatusOr<JobReport> RunJob(const Extractor& extractor, const JobOptions& options);

}  // namespace layertap

#endif  // LAYERTAP_JOB_JOB_H_
