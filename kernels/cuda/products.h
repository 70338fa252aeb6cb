// What the ops that multiply share (ops_products.cc).
#ifndef LAYERTAP_KERNELS_CUDA_PRODUCTS_H_
#define LAYERTAP_KERNELS_CUDA_PRODUCTS_H_

#include "layertap/kernels/cuda/sequence.h"

namespace layertap::cuda {

// By cuBLASLt, or else by an own kernel. The shape's `bias`, `residual` and `tf32` are set here.
absl::Status AddGemm(Sequence& s, GemmShape shape, const PlanRefs& refs, float scale = 1);

// result = epilogue(x · weightᵀ), where both have rows of `depth` elements.
absl::Status AddLinear(const op::Epilogue& epilogue, Sequence& s, Ref x, Ref weight, int64_t depth);

// The epilogue's operands in `dtype`, or absent. A constant's form must not depend on which plan a
// batch size gets, so neither may `dtype`.
Ref Bias(const op::Epilogue& epilogue, Sequence& s, DType dtype);
Ref Residual(const op::Epilogue& epilogue, Sequence& s, DType dtype);

// Whether cuDNN is to be asked for a kernel that has the epilogue's GELU or SiLU.
bool CompilesActivation(const op::Epilogue& epilogue, const Sequence& s);
inline constexpr char kNoCompiledActivation[] =
    "some activations run apart from their layers, since cuDNN cannot fuse them";

// Whether a plan's operands need a scan, which it then says if that is news. `saturates` tells
// whether the plan, by its definition, gives a finite result for some infinite operand.
bool MayHideAFault(const Choice& choice, bool saturates, const Sequence& s);

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_PRODUCTS_H_
