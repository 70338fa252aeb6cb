#ifndef LAYERTAP_PARALLEL_WORKLOAD_H_
#define LAYERTAP_PARALLEL_WORKLOAD_H_

#include <cstdint>
#include <memory>

#include "layertap/core/precision.h"
#include "layertap/parallel/pinned_inputs.h"
#include "layertap/parallel/variant.h"

namespace layertap {

// What all the devices of an executor run. It does not change once they have started.
struct Workload {
  // For the size that the model shows.
  std::shared_ptr<const Variant> usual;
  // If not, one device takes each batch whole, with a program for exactly that many rows.
  bool splits_rows = true;
  // As in ExecutorOptions.
  int64_t batch_size = 0;
  Precision precision = Precision::kF32;
  bool check_gpus = true;
  // For packing constants, and for the CPU's answers.
  int threads = 1;
  std::shared_ptr<PinnedInputs> pinned = std::make_shared<PinnedInputs>();
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_WORKLOAD_H_
