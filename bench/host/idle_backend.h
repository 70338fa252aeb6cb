// Eight simulated cards that copy nothing and compute nothing, so that only the host takes time.
#ifndef LAYERTAP_BENCH_HOST_IDLE_BACKEND_H_
#define LAYERTAP_BENCH_HOST_IDLE_BACKEND_H_

#include <atomic>
#include <memory>
#include <vector>

#include "layertap/kernels/backend.h"

namespace layertap {

// Its devices are discrete, take 128 rows at once as a GPU does, and give features of zeros.
class IdleBackend final : public Backend {
 public:
  static constexpr int kCards = 8;
  static constexpr int64_t kBatchSize = 128;

  std::string_view name() const override { return "idle"; }
  absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(const OpenOptions& options) override;
  absl::StatusOr<std::vector<Buffer>> Replicate(int64_t bytes,
                                                const std::function<absl::Status(std::byte*)>& fill,
                                                std::span<const Device* const> devices) override;

  // The processor time that the devices' worker threads have spent on rows since the last call.
  double TakeWorkerSeconds() { return worker_seconds_.exchange(0); }

 private:
  std::atomic<double> worker_seconds_ = 0;
};

}  // namespace layertap

#endif  // LAYERTAP_BENCH_HOST_IDLE_BACKEND_H_
