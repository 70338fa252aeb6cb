#include "layertap/kernels/cuda/context.h"

#include <algorithm>

#include "layertap/core/errors.h"

namespace layertap::cuda {
namespace {

template <typename Plans, typename Make>
auto FindOrMake(Plans& plans, const typename Plans::key_type& shape, Make make)
    -> absl::StatusOr<decltype(make()->get())> {
  auto found = plans.find(shape);
  if (found == plans.end()) found = plans.emplace(shape, make()).first;
  if (found->second.ok()) return found->second->get();
  // A lack of memory or of a kernel stays in the thread's last error, where a library may find it.
  cudaGetLastError();
  absl::Status status = found->second.status();
  if (!absl::IsUnimplemented(status)) plans.erase(found);
  return status;
}

}  // namespace

absl::StatusOr<Gemm*> Context::Plan(const GemmShape& shape) {
  if (cublas_ == nullptr) {
    cublasLtHandle_t handle = nullptr;
    LAYERTAP_RETURN_IF_ERROR(Check(cublasLtCreate(&handle), "start"));
    cublas_.reset(handle);
  }
  // NVIDIA's advice for Hopper and later, and for the others.
  const int64_t workspace = gpu_.capability >= 90 ? 32 << 20 : 4 << 20;
  return FindOrMake(gemms_, shape, [&] { return Gemm::Create(cublas_.get(), shape, workspace); });
}

absl::StatusOr<CudnnTarget> Context::Cudnn() {
  if (cudnn_ == nullptr) {
    cudnnHandle_t handle = nullptr;
    LAYERTAP_RETURN_IF_ERROR(Check(cudnnCreate(&handle), "start"));
    cudnn_.reset(handle);
  }
  return CudnnTarget{.handle = cudnn_.get()};
}

absl::StatusOr<CudnnPlan*> Context::Plan(const ConvShape& shape) {
  LAYERTAP_ASSIGN_OR_RETURN(const CudnnTarget target, Cudnn());
  return FindOrMake(convolutions_, shape, [&] { return CudnnPlan::Create(target, shape); });
}

absl::StatusOr<CudnnPlan*> Context::Plan(const AttentionShape& shape) {
  LAYERTAP_ASSIGN_OR_RETURN(const CudnnTarget target, Cudnn());
  return FindOrMake(attentions_, shape, [&] { return CudnnPlan::Create(target, shape); });
}

absl::StatusOr<Buffer> Context::Upload(std::span<const std::byte> table) const {
  const int64_t bytes = std::ssize(table);
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer pinned, AllocatePinned(gpu_.ordinal, bytes));
  LAYERTAP_ASSIGN_OR_RETURN(Buffer copy, AllocateOnGpu(gpu_.ordinal, bytes));
  LAYERTAP_ASSIGN_OR_RETURN(const auto stream, GpuStream::Create(gpu_.ordinal));
  std::ranges::copy(table, pinned.get());
  LAYERTAP_RETURN_IF_ERROR(stream->Upload(pinned.get(), copy.get(), bytes));
  LAYERTAP_RETURN_IF_ERROR(stream->Synchronize());
  return copy;
}

}  // namespace layertap::cuda
