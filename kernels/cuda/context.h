#ifndef LAYERTAP_KERNELS_CUDA_CONTEXT_H_
#define LAYERTAP_KERNELS_CUDA_CONTEXT_H_

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "layertap/kernels/cuda/cudnn.h"
#include "layertap/kernels/cuda/gemm.h"
#include "layertap/kernels/cuda/gpu.h"

namespace layertap::cuda {

struct Gpu {
  int ordinal;
  // 90 for compute capability 9.0.
  int capability;
  // What products read and write.
  DType dtype;
};

// One worker's library handles, and its plans, which layers of equal shapes share. Only that
// worker's thread uses it. A plan's error is kUnimplemented if the library has no fit kernel.
class Context {
 public:
  explicit Context(Gpu gpu) : gpu_(gpu) {}

  const Gpu& gpu() const { return gpu_; }
  // A library's handle remembers the last stream that it used, so that must outlive it.
  void Keep(const GpuStream& stream) { streams_.push_back(stream.Share()); }

  absl::StatusOr<Gemm*> Plan(const GemmShape& shape);
  absl::StatusOr<CudnnPlan*> Plan(const ConvShape& shape);
  absl::StatusOr<CudnnPlan*> Plan(const AttentionShape& shape);

  // A finished copy of a kernel's small table.
  absl::StatusOr<Buffer> Upload(std::span<const std::byte> table) const;

 private:
  template <typename Shape, typename Made>
  using Plans = std::map<Shape, absl::StatusOr<std::unique_ptr<Made>>>;

  absl::StatusOr<CudnnTarget> Cudnn();

  const Gpu gpu_;
  // Each of these ends after those below it.
  std::vector<std::shared_ptr<void>> streams_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Plans<GemmShape, Gemm> gemms_;
  Plans<ConvShape, CudnnPlan> convolutions_;
  Plans<AttentionShape, CudnnPlan> attentions_;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CONTEXT_H_
