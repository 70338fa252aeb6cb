#ifndef LAYERTAP_KERNELS_CUDA_CONTEXT_H_
#define LAYERTAP_KERNELS_CUDA_CONTEXT_H_

#include <map>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "layertap/kernels/cuda/chooser.h"
#include "layertap/kernels/cuda/cudnn.h"
#include "layertap/kernels/cuda/gemm.h"

namespace layertap::cuda {

// How one worker uses its GPU.
struct Gpu {
  std::shared_ptr<Card> card;
  Precision precision;
  Switches switches;
  ChooserOptions choosing;
};

using SharedChoice = std::shared_ptr<const Choice>;

// One worker's library handles, and its plans, which layers of equal shapes share. Only that
// worker's thread uses it.
class Context {
 public:
  using AnyShape = std::variant<GemmShape, ConvShape, LinearShape, AttentionShape>;

  Context(Gpu gpu, std::shared_ptr<Notes> notes) : gpu_(std::move(gpu)), notes_(std::move(notes)) {}

  const Gpu& gpu() const { return gpu_; }
  Notes& notes() const { return *notes_; }
  // A library's handle remembers the last stream that it used, so that must outlive it.
  void Keep(const GpuStream& stream) { streams_.push_back(stream.Share()); }

  // Fails as Choose does.
  absl::StatusOr<SharedChoice> Plan(const AnyShape& shape);

  // A finished copy of a kernel's small table.
  absl::StatusOr<Buffer> Upload(std::span<const std::byte> table) const;

 private:
  absl::StatusOr<CublasTarget> Cublas();
  absl::StatusOr<CudnnTarget> Cudnn();
  absl::StatusOr<SharedChoice> ChooseFor(const AnyShape& shape);

  const Gpu gpu_;
  const std::shared_ptr<Notes> notes_;
  // Each of these ends after those below it.
  std::vector<std::shared_ptr<void>> streams_;
  std::unique_ptr<GpuStream> trial_stream_;
  Buffer trial_sample_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  std::map<AnyShape, absl::StatusOr<SharedChoice>> plans_;
  // At this many plans, those that no kernel uses are dropped.
  size_t sweep_at_ = 0;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CONTEXT_H_
