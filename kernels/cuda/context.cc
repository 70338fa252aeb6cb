#include "layertap/kernels/cuda/context.h"

#include <algorithm>

#include "layertap/core/errors.h"

namespace layertap::cuda {

absl::StatusOr<CublasTarget> Context::Cublas() {
  if (cublas_ == nullptr) {
    cublasLtHandle_t handle = nullptr;
    LAYERTAP_RETURN_IF_ERROR(Check(cublasLtCreate(&handle), "start"));
    cublas_.reset(handle);
  }
  // NVIDIA's advice for Hopper and later, and for the others.
  return CublasTarget{cublas_.get(), gpu_.card->capability() >= 90 ? 32U << 20 : 4U << 20};
}

absl::StatusOr<CudnnTarget> Context::Cudnn() {
  if (cudnn_ == nullptr) {
    cudnnHandle_t handle = nullptr;
    LAYERTAP_RETURN_IF_ERROR(Check(cudnnCreate(&handle), "start"));
    cudnn_.reset(handle);
  }
  return CudnnTarget{.handle = cudnn_.get()};
}

absl::StatusOr<SharedChoice> Context::ChooseFor(const AnyShape& shape) {
  Card& card = *gpu_.card;
  if (trial_stream_ == nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(trial_sample_, AllocatePinned(card.ordinal(), Bench::kSampleBytes));
    LAYERTAP_ASSIGN_OR_RETURN(trial_stream_, GpuStream::Create(card.ordinal()));
  }
  const auto pose = [&]<typename Own>(const Own& own) -> absl::StatusOr<Problem> {
    if constexpr (std::is_same_v<Own, GemmShape>) {
      LAYERTAP_ASSIGN_OR_RETURN(const CublasTarget target, Cublas());
      return Pose(target, own, gpu_.choosing.try_all);
    } else {
      LAYERTAP_ASSIGN_OR_RETURN(const CudnnTarget target, Cudnn());
      return Pose(target, own, gpu_.choosing.try_all);
    }
  };
  LAYERTAP_ASSIGN_OR_RETURN(const Problem problem, std::visit(pose, shape));
  Bench bench(problem, card, *trial_stream_, trial_sample_.get());
  LAYERTAP_ASSIGN_OR_RETURN(Choice choice, Choose(problem, gpu_.choosing, card, bench, *notes_));
  return std::make_shared<const Choice>(std::move(choice));
}

absl::StatusOr<SharedChoice> Context::Plan(const AnyShape& shape) {
  if (plans_.size() >= sweep_at_) {
    // Inputs of many sizes bring new plans without end.
    constexpr size_t kUnusedPlans = 1024;
    std::erase_if(plans_, [](const auto& entry) {
      return !entry.second.ok() || entry.second->use_count() == 1;
    });
    sweep_at_ = plans_.size() + kUnusedPlans;
  }
  auto found = plans_.find(shape);
  if (found == plans_.end()) found = plans_.emplace(shape, ChooseFor(shape)).first;
  if (found->second.ok()) return found->second;
  // A lack of memory or of a kernel stays in the thread's last error, where a library may find it.
  cudaGetLastError();
  absl::Status status = found->second.status();
  if (!absl::IsUnimplemented(status)) plans_.erase(found);
  return status;
}

absl::StatusOr<Buffer> Context::Upload(std::span<const std::byte> table) const {
  const int64_t bytes = std::ssize(table);
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer pinned, AllocatePinned(gpu_.card->ordinal(), bytes));
  LAYERTAP_ASSIGN_OR_RETURN(Buffer copy, AllocateOnGpu(gpu_.card->ordinal(), bytes));
  LAYERTAP_ASSIGN_OR_RETURN(const auto stream, GpuStream::Create(gpu_.card->ordinal()));
  std::ranges::copy(table, pinned.get());
  LAYERTAP_RETURN_IF_ERROR(stream->Upload(pinned.get(), copy.get(), bytes));
  LAYERTAP_RETURN_IF_ERROR(stream->Synchronize());
  return copy;
}

}  // namespace layertap::cuda
