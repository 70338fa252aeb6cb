// Checks a GPU against the CPU before it returns its first rows.
//
// A library chooses other kernels for each number of rows, and any one card may be faulty. So two
// rows of real data are computed on the CPU, and repeated over every row of each of a pipeline's
// batch sizes.
#ifndef LAYERTAP_PARALLEL_FIRST_ROWS_H_
#define LAYERTAP_PARALLEL_FIRST_ROWS_H_

#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "layertap/parallel/pipeline.h"

namespace layertap {

// Some rows on the host, and the CPU's outputs for them.
struct CpuAnswer {
  TensorMap inputs;
  TensorMap outputs;
  int64_t rows = 0;
  // Whether the inputs vary. Rows of zeros, as in a warm-up, would hide many faults.
  bool telling = false;
  std::weak_ptr<const Snapshot> constants;
};

// Lets an executor's workers use one answer, so that the CPU loads the model once.
struct SharedCpuAnswer {
  std::mutex mutex;
  std::shared_ptr<const CpuAnswer> answer;
};

// It belongs to the pipeline's thread.
class FirstRowsCheck {
 public:
  FirstRowsCheck(Pipeline& pipeline, Precision precision, SharedCpuAnswer& shared)
      : pipeline_(pipeline), precision_(precision), shared_(shared) {}

  // `rows` are those of a finished chunk that the pipeline is about to return.
  bool Wants(const Batch& batch, RowRange rows) const;
  // Needs an empty pipeline. A difference gives kDataLoss.
  absl::Status Run(const Batch& batch, RowRange rows, Pipeline::Constants constants);

 private:
  absl::StatusOr<std::shared_ptr<const CpuAnswer>> Answer(const Batch& batch, RowRange rows);
  absl::StatusOr<Tensor> Sample(const Tensor& input, const std::vector<RowRange>& parts);
  absl::Status Compare(const Batch& repeated, const CpuAnswer& answer) const;

  Pipeline& pipeline_;
  const Precision precision_;
  SharedCpuAnswer& shared_;
  // The batch sizes that have passed, and whether the rows were telling.
  std::set<int64_t> passed_;
  bool told_ = false;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_FIRST_ROWS_H_
