#ifndef LAYERTAP_PARALLEL_VARIANT_H_
#define LAYERTAP_PARALLEL_VARIANT_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "layertap/graph/graph.h"
#include "layertap/kernels/backend.h"
#include "layertap/parallel/value_checks.h"

namespace layertap {

// A model at one size, ready to compile. It holds no constant's value.
struct Variant {
  struct Options {
    ValueChecks::Overflow overflow = ValueChecks::Overflow::kIgnored;
    bool on_gpus = false;
    // As in ExecutorOptions.
    bool optimize = true;
    int64_t batch_size = 0;
  };
  // `device` chooses the row counts.
  static absl::StatusOr<std::shared_ptr<const Variant>> Make(const Model& model, const Shape& size,
                                                             const Options& options,
                                                             const Device& device);

  // Empty for a model of one size.
  Shape size;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  ValueChecks checks;
  // With the outputs of `checks` after the model's.
  Graph lowered;
  // Null unless `lowered` comes from a LoweredForAnySize. All such variants of a model have the
  // same nodes, and this says which of them change with the size.
  std::shared_ptr<const std::vector<bool>> varies;
  // The largest value that one row has.
  int64_t row_bytes = 1;
  // The numbers of rows to compile for, ascending.
  std::vector<int64_t> row_counts;
};

// A model of any size, lowered once. Another size then costs only its shapes.
class LoweredForAnySize {
 public:
  // Nothing if the passes or the checks differ from size to size.
  static std::optional<LoweredForAnySize> Find(const Model& model, const Variant::Options& options);

  // Without its row counts. Nothing for a size at which the lowered graph does not hold.
  std::optional<Variant> At(const Shape& size) const;

 private:
  // After its own nodes comes an Input with the type that the model gives each of its outputs,
  // since the passes do not keep their roles.
  Graph graph_;
  int outputs_ = 0;
  ValueChecks checks_;
  std::shared_ptr<const std::vector<bool>> varies_;
};

// The variants that were used last. Any thread may call it.
class RecentVariants {
 public:
  absl::StatusOr<std::shared_ptr<const Variant>> Get(const Model& model, const Shape& size,
                                                     const Variant::Options& options,
                                                     const Device& device);
  // Spent in making them.
  double seconds() const { return seconds_; }

 private:
  std::atomic<double> seconds_ = 0;
  std::once_flag lower_once_;
  std::optional<LoweredForAnySize> any_size_;
  std::mutex mutex_;
  // The latest first.
  std::list<std::shared_ptr<const Variant>> variants_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_VARIANT_H_
