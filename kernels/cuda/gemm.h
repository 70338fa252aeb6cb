// Products of matrices, by cuBLASLt.
#ifndef LAYERTAP_KERNELS_CUDA_GEMM_H_
#define LAYERTAP_KERNELS_CUDA_GEMM_H_

#include <cublasLt.h>

#include <compare>
#include <memory>

#include "layertap/kernels/cuda/gpu.h"

namespace layertap::cuda {

absl::Status Check(cublasStatus_t status, std::string_view action);

// out [m, n] = scale · a [m, k] · b [k, n] + residual [m, n] + bias [n], `batch` times. All are
// row-major and start at multiples of 256 bytes. Sums are f32, and f32 is never rounded to TF32.
struct GemmShape {
  auto operator<=>(const GemmShape&) const = default;

  // Of a and b, and of the rest.
  DType in, out;
  int64_t batch = 1;
  int64_t m, n, k;
  // Whether b is stored as [n, k].
  bool b_transposed = false;
  // The elements from one row to the next, if there are more than it has.
  int64_t a_pitch = 0;
  int64_t out_pitch = 0;
  bool bias = false;
};

struct GemmArgs {
  const void* a;
  const void* b;
  void* out;
  void* workspace;
  const void* bias = nullptr;
  const void* residual = nullptr;
  float scale = 1;
};

class Gemm {
 public:
  static absl::StatusOr<std::unique_ptr<Gemm>> Create(cublasLtHandle_t handle,
                                                      const GemmShape& shape,
                                                      int64_t max_workspace);

  int64_t workspace_bytes() const { return static_cast<int64_t>(choice_.workspaceSize); }
  absl::Status Run(const GemmArgs& args, cudaStream_t stream);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  template <typename T>
  absl::Status Set(cublasLtMatmulDescAttributes_t attribute, T value);
  absl::Status Describe(const GemmShape& shape);
  absl::Status Choose(uint64_t max_workspace);

  cublasLtHandle_t handle_ = nullptr;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout a_, b_, out_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_GEMM_H_
