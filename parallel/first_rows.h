// Checks a GPU against the CPU before it returns its first rows.
//
// A library chooses other kernels for each number of rows, and any one card may be faulty. So two
// rows of real data are computed on the CPU, and repeated over every row of each of a pipeline's
// batch sizes.
#ifndef LAYERTAP_PARALLEL_FIRST_ROWS_H_
#define LAYERTAP_PARALLEL_FIRST_ROWS_H_

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "layertap/parallel/executor.h"
#include "layertap/parallel/pipeline.h"

namespace layertap {

// Some rows on the host, and the CPU's outputs for them.
struct CpuAnswer {
  TensorMap inputs;
  TensorMap outputs;
  Shape size;
  int64_t rows = 0;
  // Whether the inputs vary. Rows of zeros, as in a warm-up, would hide many faults.
  bool telling = false;
  std::weak_ptr<const Snapshot> constants;
};

// Lets an executor's workers use one answer, so that the CPU loads the model once.
struct SharedCpuAnswer {
  std::mutex mutex;
  std::shared_ptr<const CpuAnswer> answer;
  // Kept only for a model of any size, which asks it again and again.
  std::optional<Executor> cpu;
  std::weak_ptr<const Snapshot> cpu_constants;
};

// It belongs to the pipeline's thread.
class FirstRowsCheck {
 public:
  FirstRowsCheck(Pipeline& pipeline, Precision precision, SharedCpuAnswer& shared)
      : pipeline_(pipeline), precision_(precision), shared_(shared) {}

  // `rows` are about to be returned, from a finished chunk of `chunk_rows`.
  bool Wants(const Batch& batch, RowRange rows, int64_t chunk_rows) const;
  // Needs an empty pipeline. A difference gives kDataLoss, or a note after a Jump::kChoice.
  absl::Status Run(const Batch& batch, RowRange rows, int64_t chunk_rows);
  std::vector<std::string> TakeNotes() { return std::exchange(notes_, {}); }

 private:
  absl::StatusOr<std::shared_ptr<const CpuAnswer>> Answer(const Batch& batch, RowRange rows);
  absl::StatusOr<TensorMap> AskCpu(const Batch& batch, const TensorMap& inputs);
  absl::StatusOr<Tensor> Sample(const Tensor& input, const std::vector<RowRange>& parts);
  absl::Status Compare(const Batch& repeated, const CpuAnswer& answer);

  Pipeline& pipeline_;
  const Precision precision_;
  SharedCpuAnswer& shared_;
  // The sizes and numbers of rows that have passed, and whether any rows were telling.
  std::set<std::pair<Shape, int64_t>> passed_;
  bool told_ = false;
  std::vector<std::string> notes_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::duration spent_{};
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_FIRST_ROWS_H_
