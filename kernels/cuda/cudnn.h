// The problems that cuDNN is given: convolution, attention, and a linear layer with its activation.
#ifndef LAYERTAP_KERNELS_CUDA_CUDNN_H_
#define LAYERTAP_KERNELS_CUDA_CUDNN_H_

#include <compare>
#include <optional>

#include "layertap/kernels/cuda/cudnn_builder.h"

namespace layertap::cuda {

// What products read in this precision.
DType StorageOf(Precision precision);

// Whether cuDNN has the activation, in engines that compile a kernel for it.
bool CanCompileInto(op::UnaryKind activation);

// A Conv. Maps and filters are channels-last.
struct ConvShape {
  // With the bias, the residual and a ReLU, if the spec has them. The input may be larger than the
  // spec's: cuDNN's fast kernels need even padding and whole vectors of channels, so the caller
  // pads it with zeros.
  static ConvShape Of(const KernelSpec& spec, Precision precision, bool may_fold);
  auto operator<=>(const ConvShape&) const = default;

  Precision precision;
  // N, C, H, W, as cuDNN lists them in any layout.
  Four x, filter, out;
  Two stride, pad, dilation;
  bool residual = false;
  bool bias = false;
  std::optional<op::UnaryKind> activation;
  // A stem of stride 2 on a few channels is folded: each square of 2 × 2 pixels becomes one pixel
  // of 16 channels, in the input and in the filter, and the stride becomes 1. See FoldMaps.
  bool folded = false;
};

// A Linear with an activation: [rows, depth] by the weight [columns, depth].
struct LinearShape {
  auto operator<=>(const LinearShape&) const = default;

  Precision precision;
  int64_t rows, columns, depth;
  bool bias;
  op::UnaryKind activation;
};

// An Attention.
struct AttentionShape {
  // Or the reason why cuDNN's fused kernel does not take it on a GPU of this compute capability.
  static absl::StatusOr<AttentionShape> Of(const KernelSpec& spec, Precision precision,
                                           int capability);
  auto operator<=>(const AttentionShape&) const = default;

  Precision precision;
  int64_t batch, heads, queries, keys, size;
  // The elements from one token to the next, in the queries, the keys and the values.
  std::array<int64_t, 3> pitch;
  // Of the keys and the values. It divides `heads`.
  int64_t key_heads;
  // With a bias or hidden keys: the sizes of one array for both,
  // in f32: [batch or 1, heads or 1, queries, keys and padding].
  std::optional<Four> bias;
};

// With `all`, the problem has every list of cuDNN's, and describes its candidates in full.
Problem Pose(CudnnTarget target, const ConvShape& shape, bool all = false);
Problem Pose(CudnnTarget target, const LinearShape& shape, bool all = false);
Problem Pose(CudnnTarget target, const AttentionShape& shape, bool all = false);

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CUDNN_H_
