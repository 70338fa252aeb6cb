// Checks what a GPU has computed against the CPU.
#ifndef LAYERTAP_PARALLEL_SELF_CHECK_H_
#define LAYERTAP_PARALLEL_SELF_CHECK_H_

#include <span>

#include "layertap/parallel/executor.h"

namespace layertap {

struct ErrorOptions {
  // The error is divided by the length of `expected`, or by this if that is shorter.
  double least_length = 0;
  // Whether to pass over what is not finite in `actual`.
  bool skip_not_finite = false;
};
// The relative L2 error. Where `expected` has no finite number, any such number agrees.
double RelativeError(std::span<const float> actual, std::span<const float> expected,
                     const ErrorOptions& options = {});

// Runs `model` on the CPU in f32, for the first `rows` rows of `inputs`. Fails with kDataLoss if
// those rows of one of `outputs` have a relative L2 error above `tolerance`. Every input and output
// must have the batch as its first axis, and be on the host.
absl::Status CompareWithCpu(const Model& model, const TensorMap& inputs, const TensorMap& outputs,
                            int64_t rows, double tolerance);

// For a whole model: far above what rounding does in this precision, and far below a wrong result.
double ModelTolerance(Precision precision);

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_SELF_CHECK_H_
