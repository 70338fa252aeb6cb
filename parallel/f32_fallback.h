#ifndef LAYERTAP_PARALLEL_F32_FALLBACK_H_
#define LAYERTAP_PARALLEL_F32_FALLBACK_H_

#include <memory>

#include "layertap/parallel/first_rows.h"

namespace layertap {

// The same card a second time, in f32, for rows that overflowed in f16. It belongs to the thread of
// the card's worker.
class F32Fallback {
 public:
  // `backend` and `workload` outlive it.
  static absl::StatusOr<std::unique_ptr<F32Fallback>> Open(Backend& backend, const Device& card,
                                                           const Workload& workload);
  F32Fallback(Backend& backend, std::unique_ptr<Device> device, const Workload& workload);

  // Overwrites the chunk's outputs. The weights in f32 are uploaded when they are first needed.
  absl::Status Run(const Chunk& chunk);
  Device& device() { return *device_; }

 private:
  Backend& backend_;
  const std::unique_ptr<Device> device_;
  ConstantTable table_;
  Pipeline pipeline_;
  SharedCpuAnswer answer_;
  FirstRowsCheck check_;
  // `constants_` has the values of this snapshot of the executor.
  std::weak_ptr<const Snapshot> source_;
  std::shared_ptr<const Snapshot> constants_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_F32_FALLBACK_H_
