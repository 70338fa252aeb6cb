// Matching a model's parameters with a checkpoint's tensors.
#ifndef LAYERTAP_GRAPH_WEIGHTS_H_
#define LAYERTAP_GRAPH_WEIGHTS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor_map.h"

namespace layertap {

// A constant that is bound by name when the model is built.
struct Parameter {
  std::string name;
  Shape shape;
};

// The run of "module.", "_orig_mod." and "model." that `key` starts with, which PyTorch's wrappers
// add. It may be empty.
std::string_view WrapperPrefix(std::string_view key);

struct BoundWeights {
  // One for each parameter, under the parameter's name.
  TensorMap tensors;
  // The wrapper prefix that the checkpoint's keys had, if any.
  std::string dropped_prefix;
};

// Finds each parameter in `weights`, under the one wrapper prefix that matches the most names.
// Every tensor that is missing, misshapen or not floating-point is listed in one error. Tensors
// that no parameter asks for are ignored.
absl::StatusOr<BoundWeights> BindWeights(const std::vector<Parameter>& parameters,
                                         const TensorMap& weights);

// Repeatable pseudo-random weights for tests and benchmarks, scaled so that activations stay near
// 1. Each tensor depends only on the seed, its name and its shape.
absl::StatusOr<TensorMap> SeededWeights(const std::vector<Parameter>& parameters, uint64_t seed);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_WEIGHTS_H_
