#ifndef LAYERTAP_PARALLEL_CREW_H_
#define LAYERTAP_PARALLEL_CREW_H_

#include <functional>
#include <memory>
#include <vector>

#include "layertap/parallel/devices.h"
#include "layertap/parallel/worker.h"

namespace layertap {

// The workers of one executor.
class Crew {
 public:
  // `shared` outlives it.
  explicit Crew(Shared& shared) : shared_(shared) {}

  // Gets a worker ready for each device, and gives the constants of `model` on all of them. If the
  // user did not name the GPUs, one that has no room for the weights and one row is left out.
  absl::StatusOr<std::shared_ptr<const Snapshot>> Start(OpenDevices devices, const Model& model);

  // The constants of `model` on all devices.
  absl::StatusOr<std::shared_ptr<const Snapshot>> Replicate(const Model& model);

  // In the order of a snapshot's devices.
  const std::vector<std::unique_ptr<Worker>>& workers() const { return workers_; }

 private:
  // Fails with the first error, unless leaving its worker out is allowed.
  absl::Status KeepThoseThatPass(const std::function<absl::Status(const Worker&)>& test);

  Shared& shared_;
  bool may_leave_out_ = false;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_CREW_H_
