#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/parallel/executor.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/record.h"
#include "layertap/tools/gpu/probe/subject.h"

namespace layertap::probe {

absl::Status Rows(const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const Subject subject, Subject::Load(arguments));
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<float> expected, subject.Expected());
  const std::shared_ptr<Backend> backend = cuda::NewCudaBackend(MachineOptions());
  LAYERTAP_ASSIGN_OR_RETURN(const auto devices, backend->Open({.ordinals = {0}}));
  std::vector<int64_t> sizes = devices[0]->BatchSizes(1, arguments.batch);
  // Enough batches for every worker, and a last one that is padded.
  sizes.push_back(7 * arguments.batch - 1);
  LAYERTAP_ASSIGN_OR_RETURN(const Executor executor,
                            Executor::Create(subject.model, {.devices = arguments.devices,
                                                             .batch_size = arguments.batch,
                                                             .precision = arguments.precision,
                                                             .backends = {backend}}));
  double worst = 0;
  for (const int64_t rows : sizes) {
    LAYERTAP_ASSIGN_OR_RETURN(const Tensor pixels, subject.Batch(rows));
    LAYERTAP_ASSIGN_OR_RETURN(const TensorMap outputs, executor.Run({{"pixels", pixels}}));
    const std::vector<double> errors =
        subject.RowErrors(outputs.begin()->second.ToFloats(), expected);
    Record("rows", {{"rows", rows}, {"errors", errors}});
    worst = std::max(worst, std::ranges::max(errors));
  }
  int64_t redone = 0;
  for (const DeviceStats& stats : executor.stats()) {
    redone += stats.rows_in_f32;
    Record("worker", {{"device", stats.device},
                      {"rows", stats.rows},
                      {"rows_in_f32", stats.rows_in_f32},
                      {"batch_size", stats.batch_size},
                      {"arena_bytes", stats.arena_bytes}});
  }
  for (const std::string& note : executor.notes()) Record("note", {{"text", note}});
  // They are right, but say nothing about the precision that was to be checked.
  if (redone > 0) return DataLoss(redone, " rows were not finite, and were computed again in f32");
  return CheckError(worst, arguments.precision);
}

}  // namespace layertap::probe
