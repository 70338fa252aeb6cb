// One overload for each op. It adds the op's launches to a sequence, which has the spec.
#ifndef LAYERTAP_KERNELS_CUDA_OPS_H_
#define LAYERTAP_KERNELS_CUDA_OPS_H_

#include "layertap/kernels/cuda/sequence.h"

namespace layertap::cuda {

// With own kernels (ops_own.cc)

absl::Status Lower(const op::Cast& op, Sequence& s);
absl::Status Lower(const op::Lookup& op, Sequence& s);
absl::Status Lower(const op::Unary& op, Sequence& s);
absl::Status Lower(const op::Binary& op, Sequence& s);
absl::Status Lower(const op::Pool& op, Sequence& s);
absl::Status Lower(const op::Resize& op, Sequence& s);
absl::Status Lower(const op::LayerNorm& op, Sequence& s);
absl::Status Lower(const op::Softmax& op, Sequence& s);
absl::Status Lower(const op::Reduce& op, Sequence& s);
absl::Status Lower(const op::Transpose& op, Sequence& s);
absl::Status Lower(const op::Slice& op, Sequence& s);
absl::Status Lower(const op::Concat& op, Sequence& s);
absl::Status Lower(const op::Broadcast& op, Sequence& s);
absl::Status Lower(const op::Gather& op, Sequence& s);
absl::Status Lower(const op::TakeAlongAxis& op, Sequence& s);
absl::Status Lower(const op::ArgSort& op, Sequence& s);

// With NVIDIA's libraries (ops_conv.cc, ops_products.cc and ops_attention.cc)

absl::Status Lower(const op::Conv& op, Sequence& s);
absl::Status Lower(const op::Linear& op, Sequence& s);
absl::Status Lower(const op::MatMul& op, Sequence& s);
absl::Status Lower(const op::Attention& op, Sequence& s);

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_OPS_H_
