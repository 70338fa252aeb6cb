// Convolution and attention, by cuDNN's graph API.
#ifndef LAYERTAP_KERNELS_CUDA_CUDNN_H_
#define LAYERTAP_KERNELS_CUDA_CUDNN_H_

#include <cudnn_graph.h>

#include <array>
#include <compare>
#include <memory>
#include <optional>
#include <vector>

#include "layertap/kernels/backend.h"

namespace layertap::cuda {

absl::Status Check(cudnnStatus_t status, std::string_view action);

// What cuDNN is asked for a Conv. Maps and filters are channels-last.
struct ConvShape {
  // The input may be larger than the spec's: cuDNN's fast kernels need even padding and whole
  // vectors of channels, so the caller pads it with zeros.
  static ConvShape Of(const KernelSpec& spec, DType dtype);
  auto operator<=>(const ConvShape&) const = default;

  DType dtype;
  // N, C, H, W, as cuDNN lists them in any layout.
  std::array<int64_t, 4> x, filter, out;
  std::array<int64_t, 2> stride, pad, dilation;
  bool residual, bias, relu;
};

// What cuDNN is asked for an Attention.
struct AttentionShape {
  // Nothing unless cuDNN's fused kernel takes it on a GPU of this compute capability.
  static std::optional<AttentionShape> Of(const KernelSpec& spec, DType dtype, int capability);
  auto operator<=>(const AttentionShape&) const = default;

  DType dtype;
  int64_t batch, heads, queries, keys, size;
  // The elements from one token to the next, in the queries, the keys and the values.
  std::array<int64_t, 3> pitch;
};

// A live GPU, or else the description of one, for which plans can be made but not run.
struct CudnnTarget {
  cudnnHandle_t handle = nullptr;
  cudnnBackendDescriptor_t description = nullptr;
};

// A graph with the engine that runs it. Sums are f32, and f32 is never rounded to TF32.
class CudnnPlan {
 public:
  // The places in Run's addresses. The scale is a float on the host.
  enum ConvTensor { kX = 0, kFilter = 1, kResidual = 2, kBias = 3, kResult = 4 };
  enum AttentionTensor { kQueries = 0, kKeys = 1, kValues = 2, kScale = 3, kMixed = 4 };
  using Addresses = std::array<void*, 5>;

  // Leaves out the whole epilogue if no precompiled engine has it: see `fused`.
  static absl::StatusOr<std::unique_ptr<CudnnPlan>> Create(CudnnTarget target,
                                                           const ConvShape& shape);
  static absl::StatusOr<std::unique_ptr<CudnnPlan>> Create(CudnnTarget target,
                                                           const AttentionShape& shape);
  virtual ~CudnnPlan() = default;

  // Whether it has the residual, the bias and the ReLU that the shape asked for.
  virtual bool fused() const = 0;
  virtual int64_t workspace_bytes() const = 0;
  // Addresses of tensors that the graph lacks are ignored.
  virtual absl::Status Run(const Addresses& addresses, void* workspace, cudaStream_t stream) = 0;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CUDNN_H_
