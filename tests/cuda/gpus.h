// What the tests on simulated and on real GPUs share.
#ifndef LAYERTAP_TESTS_CUDA_GPUS_H_
#define LAYERTAP_TESTS_CUDA_GPUS_H_

#include <functional>
#include <memory>
#include <utility>

#include "layertap/kernels/backend.h"
#include "layertap/tests/support/backends.h"

namespace layertap::testing {

// Another backend, with a hook that runs before each Open.
class HookedBackend final : public Backend {
 public:
  HookedBackend(std::shared_ptr<Backend> inner, std::function<void(OpenOptions&)> hook)
      : inner_(std::move(inner)), hook_(std::move(hook)) {}

  std::string_view name() const override { return inner_->name(); }
  std::vector<std::string> Libraries() override { return inner_->Libraries(); }
  absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(const OpenOptions& options) override {
    OpenOptions changed = options;
    hook_(changed);
    return inner_->Open(changed);
  }
  absl::StatusOr<std::vector<Buffer>> Replicate(int64_t bytes,
                                                const std::function<absl::Status(std::byte*)>& fill,
                                                std::span<const Device* const> devices) override {
    return inner_->Replicate(bytes, fill, devices);
  }
  std::vector<std::string> TakeNotes() override { return inner_->TakeNotes(); }
  absl::StatusOr<uintptr_t> SharedStream(int ordinal) override {
    return inner_->SharedStream(ordinal);
  }
  absl::Status AwaitShared(int ordinal, bool all_streams) override {
    return inner_->AwaitShared(ordinal, all_streams);
  }

 private:
  std::shared_ptr<Backend> inner_;
  std::function<void(OpenOptions&)> hook_;
};

// The relative L2 error that rounding to the precision may give a short chain of ops: 8 half-steps.
inline double Tolerance(Precision precision) {
  return precision == Precision::kF32 ? 1e-5 : precision == Precision::kBF16 ? 0x1p-5 : 0x1p-8;
}

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_CUDA_GPUS_H_
