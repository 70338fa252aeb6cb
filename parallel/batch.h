#ifndef LAYERTAP_PARALLEL_BATCH_H_
#define LAYERTAP_PARALLEL_BATCH_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "layertap/core/tensor_map.h"
#include "layertap/parallel/replicas.h"
#include "layertap/parallel/variant.h"

namespace layertap {

// Rows [begin, begin + count) of a batch.
struct RowRange {
  int64_t begin;
  int64_t count;
};

// What a batch may assume about the devices that will run it.
struct BatchMemory {
  // "cuda". Inputs may be on any device of this kind.
  std::string kind;
  // The device that holds the outputs, or null for the host.
  Device* outputs = nullptr;
};

// One call's inputs and outputs, and how far the devices have got. Any thread may call it.
class Batch {
 public:
  // Checks `inputs` against the variant's, and allocates the outputs: the model's, and then those
  // of its checks.
  static absl::StatusOr<std::shared_ptr<Batch>> Create(std::shared_ptr<const Snapshot> snapshot,
                                                       std::shared_ptr<const Variant> variant,
                                                       const TensorMap& inputs,
                                                       const BatchMemory& memory);

  int64_t rows() const { return rows_; }
  const std::shared_ptr<const Variant>& variant() const { return variant_; }
  // Called once, on the thread that ends the batch. Set it before the batch is shared.
  void set_on_end(std::function<void()> on_end) { on_end_ = std::move(on_end); }

  // The next rows, or nothing if all are taken or the batch has failed. `how_many` is given the
  // number that are left. An empty batch has one empty range, for outputs that have no batch axis.
  std::optional<RowRange> Claim(const std::function<int64_t(int64_t)>& how_many);
  // Ends a claim. The first error fails the batch, which ends when no other claim is open.
  void Release(const absl::Status& status);
  void Cancel();
  // Drops the rows that are left, and ends with `status` unless the batch has failed before.
  void Fail(const absl::Status& status);

  // Only for the holder of a claim, who writes only its own rows.
  const std::shared_ptr<const Snapshot>& snapshot() const { return snapshot_; }
  const Tensor& input(size_t i) const { return inputs_[i]; }
  const Tensor& output(size_t i) const { return outputs_[i]; }
  // Whether a computed row has an output that is not finite, if the checks look for that.
  bool Overflowed(int64_t row) const { return variant_->checks.Overflowed(outputs_, rows_, row); }

  bool ended() const;
  absl::StatusOr<TensorMap> Wait() const;

 private:
  void EndIfIdle(std::unique_lock<std::mutex> lock);

  std::shared_ptr<const Snapshot> snapshot_;
  std::shared_ptr<const Variant> variant_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  int64_t rows_ = 0;
  std::function<void()> on_end_;

  mutable std::mutex mutex_;
  mutable std::condition_variable has_ended_;
  int64_t next_row_ = 0;
  bool all_claimed_ = false;
  int open_claims_ = 0;
  absl::Status status_;
  std::optional<absl::StatusOr<TensorMap>> result_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_BATCH_H_
