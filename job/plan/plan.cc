#include "layertap/job/plan/plan.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "layertap/core/hash.h"

namespace layertap {

uint32_t RowChecksum(std::string_view row) { return static_cast<uint32_t>(Hash64(row)); }

JobCounts Count(const Plan& plan) {
  JobCounts counts;
  for (const Outcome& outcome : plan.outcomes) {
    if (outcome.superseded) continue;
    counts.pending += outcome.pending();
    counts.rows += outcome.done();
    counts.skipped += outcome.skipped();
    counts.vanished += outcome.vanished;
    counts.non_finite += outcome.non_finite;
    counts.cut += outcome.cut && outcome.done();
  }
  return counts;
}

FeatureExtent ExtentOf(const Plan& plan) {
  // By shape.
  std::vector<int64_t> counts;
  for (const Outcome& outcome : plan.outcomes) {
    if (!outcome.done() || outcome.superseded) continue;
    if (outcome.shape >= std::ssize(counts)) counts.resize(outcome.shape + 1);
    ++counts[outcome.shape];
  }
  FeatureExtent extent = {.column_bytes = std::vector<int64_t>(plan.spec.layout.columns.size())};
  for (int32_t shape = 0; shape < std::ssize(counts); ++shape) {
    extent.rows += counts[shape];
    for (size_t i = 0; i < extent.column_bytes.size(); ++i)
      extent.column_bytes[i] += counts[shape] * plan.shapes[shape].column_bytes[i];
  }
  return extent;
}

std::vector<WrittenFile> WrittenBy(const Plan& plan) {
  // A job that decodes no image leaves only its reasons.
  if (plan.finished.files.empty()) return {{std::string(kSkippedFile)}};
  return plan.finished.files;
}

bool FeaturesAreCurrent(const Plan& plan) {
  // Parquet holds the paths too, which may have changed where the features have not.
  if (plan.spec.layout.format == FeatureFormat::kParquet || plan.finished.files.empty() ||
      !plan.finished.files[0].content.known())
    return false;
  int64_t rows = 0;
  for (const Outcome& outcome : plan.outcomes) {
    if (outcome.skipped()) continue;
    if (!outcome.done() || outcome.part != kFinishedFiles || outcome.row != rows++) return false;
  }
  return rows == plan.finished.extent.rows;
}

std::string RandomName() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8));
}

}  // namespace layertap
