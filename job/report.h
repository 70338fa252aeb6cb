// What a job has done, or with `dry_run` would do.
#ifndef LAYERTAP_JOB_REPORT_H_
#define LAYERTAP_JOB_REPORT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "layertap/data/feature_layout.h"

namespace layertap {

// How many inputs are in each state. The last three are among the rows.
struct JobCounts {
  int64_t pending = 0;
  int64_t rows = 0;
  int64_t skipped = 0;
  int64_t vanished = 0;
  int64_t non_finite = 0;
  // Texts that had more tokens than the limit.
  int64_t cut = 0;
};

// How long the job was held up by each stage.
struct StageSeconds {
  double reading = 0;
  double decoding = 0;
  double inference = 0;
  double writing = 0;
};

struct JobTotals {
  int64_t rows = 0;
  int64_t skipped = 0;
  StageSeconds waits;
};

// In bytes, for all shards together.
struct DiskSpace {
  // The finished files.
  int64_t output = 0;
  // The most that the job will add at any moment: its parts, and the files that it merges them
  // into.
  int64_t needed = 0;
  int64_t free = 0;
  // The values of each column, once all rows are there.
  std::vector<int64_t> columns;
  // If taps vary in shape, the sizes above are estimates from this many of the pending inputs.
  int64_t sampled = 0;
};

struct JobReport {
  // The format, and a column for each tap.
  FeatureLayout layout;
  // In words: "224x224, crop from 256x256, bicubic, ...".
  std::string preprocessing;
  // Whether the inputs are texts.
  bool texts = false;
  // Of the whole job, as this process last saw it.
  JobCounts counts;
  bool complete = false;
  int64_t passed_over = 0;
  int64_t pruned = 0;
  DiskSpace disk;

  // This process's own work: how many items it had to do, and what became of them.
  int64_t assigned = 0;
  JobTotals totals;
  double seconds = 0;
  // Estimates, without the pictures that are being decoded.
  int64_t weight_bytes = 0;
  int64_t working_bytes = 0;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_REPORT_H_
