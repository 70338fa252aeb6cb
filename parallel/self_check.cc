#include "layertap/parallel/self_check.h"

#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

double RelativeError(std::span<const float> actual, std::span<const float> expected,
                     const ErrorOptions& options) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!std::isfinite(actual[i]) && (options.skip_not_finite || !std::isfinite(expected[i]))) {
      continue;
    }
    const double difference = static_cast<double>(actual[i]) - expected[i];
    error += difference * difference;
    norm += static_cast<double>(expected[i]) * expected[i];
  }
  return error == 0 ? 0 : std::sqrt(error) / std::max(std::sqrt(norm), options.least_length);
}

absl::Status CompareWithCpu(const Model& model, const TensorMap& inputs, const TensorMap& outputs,
                            int64_t rows, double tolerance) {
  TensorMap first;
  for (const auto& [name, tensor] : inputs) {
    LAYERTAP_ASSIGN_OR_RETURN(Tensor part, tensor.Rows(0, rows));
    first.Set(name, std::move(part));
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Executor cpu,
                            Executor::Create(model, {.devices = "cpu:0", .batch_size = 1}));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap expected, cpu.Run(first));
  for (const auto& [name, tensor] : expected) {
    LAYERTAP_ASSIGN_OR_RETURN(const Tensor all, outputs.Get(name));
    LAYERTAP_ASSIGN_OR_RETURN(const Tensor actual, all.Rows(0, rows));
    const double error = RelativeError(actual.ToFloats(), tensor.ToFloats());
    if (error <= tolerance) continue;
    return DataLoss(Quote(name), " differs from the CPU's, with a relative L2 error of ", error,
                    " where ", tolerance, " is allowed");
  }
  return absl::OkStatus();
}

double ModelTolerance(Precision precision) {
  return precision == Precision::kF32 ? 1e-3 : precision == Precision::kBF16 ? 0.2 : 0.05;
}

}  // namespace layertap
