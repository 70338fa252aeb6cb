// The model that a probe runs, its pictures, and what the CPU makes of them.
#ifndef LAYERTAP_TOOLS_GPU_PROBE_SUBJECT_H_
#define LAYERTAP_TOOLS_GPU_PROBE_SUBJECT_H_

#include <span>
#include <vector>

#include "layertap/graph/model.h"
#include "layertap/tools/gpu/probe/probes.h"

namespace layertap::probe {

struct Subject {
  static absl::StatusOr<Subject> Load(const Arguments& arguments);

  int64_t picture_count() const { return pictures.shape()[0]; }
  // The model's input. Row i has picture i modulo their number.
  absl::StatusOr<Tensor> Batch(int64_t rows) const;
  // The pictures' embeddings, by the CPU in f32.
  absl::StatusOr<std::vector<float>> Expected() const;
  // The relative L2 error of each row of a Batch's embeddings.
  std::vector<double> RowErrors(std::span<const float> actual,
                                std::span<const float> expected) const;

  // As a job runs it: from "pixels" to "embedding".
  Model model;
  Tensor pictures;
};

// The relative L2 error. It is infinite in place of NaN, so that it is the largest of any list.
double ErrorOf(std::span<const float> actual, std::span<const float> expected);

// Fails if `error` is above what the executor allows a whole model in this precision.
absl::Status CheckError(double error, Precision precision);

}  // namespace layertap::probe

#endif  // LAYERTAP_TOOLS_GPU_PROBE_SUBJECT_H_
