// What one of cuDNN's graphs asks for.
#ifndef LAYERTAP_TESTS_CUDA_SIM_CUDNN_PROBLEM_H_
#define LAYERTAP_TESTS_CUDA_SIM_CUDNN_PROBLEM_H_

#include <optional>
#include <vector>

#include "layertap/tests/cuda/sim/cudnn_descriptor.h"
#include "layertap/tests/cuda/sim/machine.h"

namespace layertap::sim::cudnn {

struct Tensor {
  explicit Tensor(const Descriptor& from)
      : id(from.Get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        alignment(from.Get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
        is_virtual(from.Get<bool>(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
        by_value(from.Get<bool>(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
    const auto type = from.Get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    span = {nullptr,
            type == CUDNN_DATA_FLOAT  ? CUDA_R_32F
            : type == CUDNN_DATA_HALF ? CUDA_R_16F
                                      : CUDA_R_16BF,
            1};
    const size_t missing = 4 - from.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS).size();
    for (size_t axis = missing; axis < 4; ++axis) {
      size[axis] = from.Get<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS, axis - missing);
      stride[axis] = from.Get<int64_t>(CUDNN_ATTR_TENSOR_STRIDES, axis - missing);
      span.count += (size[axis] - 1) * stride[axis];
    }
  }

  // An axis of size 1 repeats.
  int64_t Offset(int64_t a, int64_t b, int64_t c, int64_t d) const {
    return a % size[0] * stride[0] + b % size[1] * stride[1] + c % size[2] * stride[2] +
           d % size[3] * stride[3];
  }
  float At(int64_t a, int64_t b, int64_t c, int64_t d) const { return values[Offset(a, b, c, d)]; }

  int64_t id, alignment;
  bool is_virtual, by_value;
  // Plain arrays, which are fast with little optimisation.
  int64_t size[4] = {1, 1, 1, 1};
  int64_t stride[4] = {};
  Span span;
  std::vector<float> values;
};

// A graph as plain values, which queued work can keep.
struct Problem {
  enum class Kind { kConvolution, kProduct, kAttention };

  bool compiles() const {
    return kind != Kind::kConvolution || (activation && activation != CUDNN_POINTWISE_RELU_FWD);
  }

  Kind kind = Kind::kConvolution;
  // x, the weight, what is added and the result; or q, k, v, the scale, any bias and the result.
  std::vector<Tensor> tensors;
  int64_t stride[2], pad[2], dilation[2];
  std::optional<cudnnPointwiseMode_t> activation;
  float beta = 1;
};

// Nothing if the graph breaks a rule.
std::optional<Problem> ReadGraph(const Descriptor& graph);

// Reads the operands from the GPU's memory, and writes the result there.
void Solve(Problem problem, Engine engine, int gpu);

}  // namespace layertap::sim::cudnn

#endif  // LAYERTAP_TESTS_CUDA_SIM_CUDNN_PROBLEM_H_
