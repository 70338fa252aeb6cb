// The checks that a model's marks (graph/marks.h) ask of each batch. The devices compute a number
// for each check and row as one more output, which the host compares with a limit.
#ifndef LAYERTAP_PARALLEL_VALUE_CHECKS_H_
#define LAYERTAP_PARALLEL_VALUE_CHECKS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor_map.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/model.h"

namespace layertap {

// Immutable once it is made, so any thread may call it.
class ValueChecks {
 public:
  // What Overflowed looks at: nothing, a row's own outputs, or all of its batch's.
  enum class Overflow { kIgnored, kByRow, kByBatch };

  // Finds the checks of `model`, and gives it their outputs after its own. With `on_gpus`, its
  // inputs may lie where the host cannot read them.
  static absl::StatusOr<ValueChecks> AddTo(Model& model, Overflow overflow, bool on_gpus);

  bool operator==(const ValueChecks&) const = default;

  // The shapes of the added outputs, which are f32.
  std::vector<Dims> outputs() const;

  // Fails for an integer that f32 would round, an index out of range, and a token that follows
  // the padding. Inputs on a GPU are left to CheckOutputs.
  absl::Status CheckInputs(const TensorMap& inputs) const;
  // `outputs` are the added ones, on the host.
  absl::Status CheckOutputs(std::span<const Tensor> outputs) const;
  // Whether `row` of `rows` has an output that is not finite. `outputs` end with the added ones.
  bool Overflowed(std::span<const Tensor> outputs, int64_t rows, int64_t row) const;

 private:
  struct Check {
    bool operator==(const Check&) const = default;

    Dims dims;
    float most;
    std::string problem;
  };

  std::vector<std::string> integer_inputs_;
  std::vector<IndexedInput> indexed_inputs_;
  std::vector<std::string> text_inputs_;
  std::vector<Check> checks_;
  // After the checks come the sums of the model's outputs, which a NaN or an infinity reaches.
  std::vector<Dims> sums_;
  Overflow overflow_ = Overflow::kIgnored;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_VALUE_CHECKS_H_
