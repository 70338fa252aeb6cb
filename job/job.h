// Runs a model over files and writes a result folder. docs/jobs.md describes what it promises.
//
//   LAYERTAP_ASSIGN_OR_RETURN(Extractor extractor, MakeExtractor(model, {"layer4:mean"}, {}));
//   LAYERTAP_ASSIGN_OR_RETURN(JobReport report,
//                             RunJob(extractor, {.inputs = {"photos"}, .output = "features"}));
#ifndef LAYERTAP_JOB_JOB_H_
#define LAYERTAP_JOB_JOB_H_

#include "absl/status/statusor.h"
#include "layertap/job/extractor.h"
#include "layertap/job/options.h"
#include "layertap/job/report.h"

namespace layertap {

// Starts, resumes or updates the result, and merges it if no other shard has work left. With
// `dry_run`, it only reports what it would do, and writes nothing.
absl::StatusOr<JobReport> RunJob(const Extractor& extractor, const JobOptions& options);

}  // namespace layertap

#endif  // LAYERTAP_JOB_JOB_H_
