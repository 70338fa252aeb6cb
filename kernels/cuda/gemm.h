// Products of matrices, by cuBLASLt.
#ifndef LAYERTAP_KERNELS_CUDA_GEMM_H_
#define LAYERTAP_KERNELS_CUDA_GEMM_H_

#include <cublasLt.h>

#include <algorithm>
#include <compare>

#include "layertap/kernels/cuda/plan.h"

namespace layertap::cuda {

absl::Status Check(cublasStatus_t status, std::string_view action);

// out [m, n] = scale · a [m, k] · b [k, n] + residual [m, n] + bias [n], `batch` times. All are
// row-major and start at multiples of 256 bytes. Sums are f32. In PlanArgs, a is kX and b is
// kWeight.
struct GemmShape {
  auto operator<=>(const GemmShape&) const = default;
  // The elements from one matrix to the next.
  int64_t a_stride() const { return m * std::max(k, a_pitch); }
  int64_t b_stride() const { return k * n; }
  int64_t out_stride() const { return m * std::max(n, out_pitch); }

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
  bool residual = false;
  // Whether a and b, which are then f32, may be rounded to TF32.
  bool tf32 = false;
};

struct CublasTarget {
  cublasLtHandle_t handle;
  uint64_t max_workspace;
};

// With `all`, the problem also lists what cuBLASLt would choose without any restriction.
Problem Pose(CublasTarget target, const GemmShape& shape, bool all = false);

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_GEMM_H_
