#ifndef LAYERTAP_PARALLEL_VARIANT_H_
#define LAYERTAP_PARALLEL_VARIANT_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "layertap/graph/graph.h"
#include "layertap/kernels/backend.h"
#include "layertap/parallel/value_checks.h"

namespace layertap {

// A model at one size, ready to compile. It holds no constant's value.
struct Variant {
  struct Options {
    ValueChecks::Overflow overflow = ValueChecks::Overflow::kIgnored;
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
  Graph graph;
  ValueChecks checks;
  // With the outputs of `checks` after the model's.
  Graph lowered;
  // The largest value that one row has.
  int64_t row_bytes = 1;
  // The numbers of rows to compile for, ascending.
  std::vector<int64_t> row_counts;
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
  std::mutex mutex_;
  // The latest first.
  std::list<std::shared_ptr<const Variant>> variants_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_VARIANT_H_
