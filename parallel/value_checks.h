// The checks that a model's marks (graph/marks.h) ask of each batch. The devices compute a number
// for each check and row as one more output, which the host compares with a limit.
#ifndef LAYERTAP_PARALLEL_VALUE_CHECKS_H_
#define LAYERTAP_PARALLEL_VALUE_CHECKS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor_map.h"
#include "layertap/graph/model.h"

namespace layertap {

// Immutable once it is made, so any thread may call it.
class ValueChecks {
 public:
  // Finds the checks of `model`, and gives it their outputs after its own.
  static absl::StatusOr<ValueChecks> AddTo(Model& model);

  // The shapes of the added outputs, which are f32.
  std::vector<Dims> outputs() const;

  // Fails for an integer that f32 would round. Inputs on a GPU are left to CheckOutputs.
  absl::Status CheckInputs(const TensorMap& inputs) const;
  // `outputs` are the added ones, on the host.
  absl::Status CheckOutputs(std::span<const Tensor> outputs) const;

 private:
  struct Check {
    Dims dims;
    float most;
    std::string problem;
  };

  std::vector<std::string> integer_inputs_;
  std::vector<Check> checks_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_VALUE_CHECKS_H_
