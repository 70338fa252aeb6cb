#ifndef LAYERTAP_JOB_OPTIONS_H_
#define LAYERTAP_JOB_OPTIONS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "layertap/data/feature_layout.h"
#include "layertap/job/observer.h"
#include "layertap/parallel/executor.h"

namespace layertap {

// One process's share of a job.
struct Shard {
  int index = 0;
  int count = 1;
  // Among the job's processes on this machine.
  int local_index = 0;
  int local_count = 1;
};

struct JobOptions {
  // Images, folders, path lists, tar archives and tables. For a model of texts: .txt files with one
  // on each line, tables and tar archives. Or else FILE.npy and NAME=FILE.npy.
  std::vector<std::string> inputs;
  std::string output;
  // For the manifest and for messages.
  std::string model_name;

  ExecutorOptions executor;
  FeatureFormat format = FeatureFormat::kNpy;
  // kF32 or kF16. Taps of other types than f32 keep their own.
  DType output_dtype = DType::kF32;
  bool apply_exif = true;
  int64_t max_pixels = 250'000'000;
  // Whether to stop at the first input that would be skipped.
  bool fail_on_error = false;
  Shard shard;

  // Whether to replace a finished result, or one with other settings or inputs.
  bool overwrite = false;
  // Whether to drop the rows whose content is no longer among the inputs.
  bool prune = false;
  bool dry_run = false;

  JobObserver observer;

  // Of each sample in a tar archive, only the picture with this ending, such as "jpg".
  std::string member;
  // What the model was read from (LoadOptions::on_file). The job refuses to replace one of these.
  std::vector<std::string> model_files;

  // The column of paths, encoded pictures or texts. With it, inputs that are named as tables are
  // read.
  std::string column;
  // Empty, or the columns with the left, top, right and bottom of the part of each row's picture.
  std::vector<std::string> box;
  // For a table that a program wrote for this job: what results and messages call it. Its relative
  // paths then start at the current folder.
  std::string table_name;

  // A job in another precision than f32 compares its first rows with f32, and fails if the cosine
  // of one is below this. With 0 it does not compare them.
  double min_cosine = 0.98;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_OPTIONS_H_
