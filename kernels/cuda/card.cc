#include "layertap/kernels/cuda/card.h"

#include "layertap/core/errors.h"

namespace layertap::cuda {

absl::Status Card::Run(Plan& plan, const PlanArgs& args, cudaStream_t stream) {
  if (capability_ < 100 || capability_ >= 120) return plan.Run(args, stream);
  constexpr std::string_view kAction = "order two products";
  const std::scoped_lock lock(turn_);
  if (latest_ != nullptr) {
    LAYERTAP_RETURN_IF_ERROR(Check(cudaStreamWaitEvent(stream, latest_.get(), 0), kAction));
  } else {
    cudaEvent_t event = nullptr;
    LAYERTAP_RETURN_IF_ERROR(
        Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), kAction));
    latest_.reset(event);
  }
  absl::Status status = plan.Run(args, stream);
  // A plan that failed may have queued some of its kernels.
  status.Update(Check(cudaEventRecord(latest_.get(), stream), kAction));
  return status;
}

}  // namespace layertap::cuda
