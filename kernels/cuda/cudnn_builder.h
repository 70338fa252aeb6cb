// Writes a graph of operations for cuDNN, and asks for the engines that can run it.
#ifndef LAYERTAP_KERNELS_CUDA_CUDNN_BUILDER_H_
#define LAYERTAP_KERNELS_CUDA_CUDNN_BUILDER_H_

#include <cudnn_graph.h>

#include <array>
#include <memory>
#include <vector>

#include "layertap/kernels/cuda/plan.h"

namespace layertap::cuda {

absl::Status Check(cudnnStatus_t status, std::string_view action);

using Four = std::array<int64_t, 4>;
using Two = std::array<int64_t, 2>;

// A live GPU, or else the description of one, for which plans can be made but not run.
struct CudnnTarget {
  cudnnHandle_t handle = nullptr;
  cudnnBackendDescriptor_t description = nullptr;
};

// Which engines are fit. None is that sums in less than f32, or in an order that varies.
struct EngineRules {
  // For f32, tensor cores mean TF32.
  bool tensor_cores = true;
  // Those that compile a kernel, which takes about a second.
  bool compiling = false;
};

// Errors are kept, and show when engines are asked for. Plans keep their builder alive.
class CudnnBuilder : public std::enable_shared_from_this<CudnnBuilder> {
 public:
  class Descriptor;
  struct Tensor {
    const Descriptor* descriptor;
    Four size, strides;
  };

  // With a rank of 3, every tensor loses its first axis, which must have a size of 1.
  explicit CudnnBuilder(CudnnTarget target, size_t rank = 4);
  CudnnBuilder(const CudnnBuilder&) = delete;
  CudnnBuilder& operator=(const CudnnBuilder&) = delete;
  ~CudnnBuilder();

  // An array in device memory, at `place` of PlanArgs.
  Tensor Stored(Place place, DType dtype, const Four& size, const Four& strides);
  // A value that never reaches memory.
  Tensor Virtual(const Four& size, const Four& strides, DType dtype = DType::kF32);
  // PlanArgs::scale.
  Tensor Scale();

  // Each of these computes in f32, and returns `y`.
  Tensor Convolve(const Tensor& x, const Tensor& filter, const Two& stride, const Two& pad,
                  const Two& dilation, const Tensor& y);
  Tensor Multiply(const Tensor& a, const Tensor& b, const Tensor& y);
  Tensor Combine(cudnnPointwiseMode_t mode, const Tensor& a, const Tensor& b, const Tensor& y);
  // `beta` is the factor inside CUDNN_POINTWISE_SWISH_FWD.
  Tensor Apply(cudnnPointwiseMode_t mode, const Tensor& x, const Tensor& y, double beta = 1);
  Tensor Reduce(cudnnReduceTensorOp_t mode, const Tensor& x, const Tensor& y);
  Tensor Attend(const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& y);

  // The stored tensors.
  const std::array<Problem::Extent, kPlaces>& arrays() const { return arrays_; }
  // Ends the graph. With `detailed`, the candidates' notes list their knobs.
  absl::StatusOr<std::vector<Candidate>> Ask(cudnnBackendHeurMode_t mode, EngineRules rules,
                                             bool detailed);

 private:
  class BuiltPlan;

  Descriptor& New(cudnnBackendDescriptorType_t type);
  Tensor AddTensor(int64_t id, DType dtype, const Four& size, const Four& strides);
  Tensor AddPointwise(cudnnPointwiseMode_t mode, const Tensor& x, const Tensor* other,
                      const Tensor& y, double beta);
  absl::StatusOr<const Descriptor*> Finish();
  absl::StatusOr<std::unique_ptr<Plan>> Build(const Descriptor& config);

  const CudnnTarget target_;
  const size_t rank_;
  std::vector<std::unique_ptr<Descriptor>> descriptors_;
  std::vector<const Descriptor*> operations_;
  const Descriptor* graph_ = nullptr;
  // Of the tensors that are not virtual.
  std::vector<int64_t> ids_;
  std::array<Problem::Extent, kPlaces> arrays_;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CUDNN_BUILDER_H_
