#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/device/helpers.h"
#include "layertap/kernels/cuda/ops.h"
#include "layertap/kernels/cuda/products.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cuda {
namespace {

// Batches above 65,535 have failed in cuBLAS. This multiple of 1024 keeps each piece aligned.
constexpr int64_t kLargestBatch = 63 * 1024;

absl::StatusOr<SharedChoice> PlanGemm(Sequence& s, const GemmShape& shape) {
  LAYERTAP_ASSIGN_OR_RETURN(SharedChoice choice, s.context().Plan(shape));
  if (!choice->keeps_nan) return Unimplemented("cuBLASLt's kernel turns NaN into a number");
  return choice;
}

void AddPlainProduct(Sequence& s, const GemmShape& shape, const PlanRefs& refs, float scale) {
  s.Add([=](const Call& call) {
    return call.Start(PlainProduct{call[refs[kX]], call[refs[kWeight]], call[refs[kResidual]],
                                   call[refs[kBias]], call[refs[kResult]], shape.batch, shape.m,
                                   shape.n, shape.k, shape.a_stride() / shape.m,
                                   shape.out_stride() / shape.m, shape.b_transposed, scale});
  });
}

GemmShape Completed(GemmShape shape, const PlanRefs& refs, const Sequence& s) {
  shape.bias = refs[kBias].present();
  shape.residual = refs[kResidual].present();
  shape.tf32 = s.precision() == Precision::kTF32;
  return shape;
}

// False if cuDNN has no kernel for it.
absl::StatusOr<bool> AddCompiledLinear(Sequence& s, const LinearShape& shape,
                                       const PlanRefs& refs) {
  const absl::StatusOr<SharedChoice> choice = s.context().Plan(shape);
  if (absl::IsUnimplemented(choice.status())) {
    s.context().notes().Add(kNoCompiledActivation, choice.status().message());
    return false;
  }
  LAYERTAP_RETURN_IF_ERROR(choice.status());
  if (MayHideAFault(**choice, /*saturates=*/true, s)) {
    s.AddScan({{0, refs[kX], shape.rows * shape.depth},
               {1, refs[kWeight], shape.columns * shape.depth},
               {2, refs[kBias], shape.columns}});
  }
  s.AddPlan(*choice, refs);
  return true;
}

}  // namespace

absl::Status AddGemm(Sequence& s, GemmShape shape, const PlanRefs& refs, float scale) {
  shape = Completed(shape, refs, s);
  for (int64_t done = 0; done < shape.batch; done += kLargestBatch) {
    GemmShape piece = shape;
    piece.batch = std::min(kLargestBatch, shape.batch - done);
    const PlanRefs own = {refs[kX] + done * shape.a_stride(),
                          refs[kWeight] + done * shape.b_stride(),
                          refs[kResidual] + done * shape.out_stride(), refs[kBias],
                          refs[kResult] + done * shape.out_stride()};
    const absl::StatusOr<SharedChoice> choice = PlanGemm(s, piece);
    if (choice.ok()) {
      s.AddPlan(*choice, own, scale);
      continue;
    }
    if (!absl::IsUnimplemented(choice.status())) return choice.status();
    s.context().notes().Add("some products run in a slow kernel of Layertap's own",
                            choice.status().message());
    AddPlainProduct(s, piece, own, scale);
  }
  return absl::OkStatus();
}

Ref Bias(const op::Epilogue& epilogue, Sequence& s, DType dtype) {
  return epilogue.HasBias(s.spec().operands.size()) ? s.As(2, dtype) : Ref{};
}

Ref Residual(const op::Epilogue& epilogue, Sequence& s, DType dtype) {
  return epilogue.residual ? s.As(s.LastOperand(), dtype) : Ref{};
}

bool CompilesActivation(const op::Epilogue& epilogue, const Sequence& s) {
  // Those kernels all use tensor cores.
  return s.switches().fused_activations && s.precision() != Precision::kF32 &&
         epilogue.activation && CanCompileInto(*epilogue.activation);
}

bool MayHideAFault(const Choice& choice, bool saturates, const Sequence& s) {
  if (s.precision() == Precision::kF32) return false;
  if (!choice.keeps_nan) {
    s.context().notes().Add(
        "some of cuDNN's kernels turn NaN into a number, so what they read is scanned first");
  }
  // Only in f16 does an infinity stand for a number that f32 would have held.
  return !choice.keeps_nan || (saturates && s.dtype() == DType::kF16);
}

// cuBLASLt is not given the activation: its GELU is not the one with erf, and its ReLU would hide
// an overflow. It writes f32 as readily as 16 bits, and then wants the bias and the residual so.
absl::Status AddLinear(const op::Epilogue& epilogue, Sequence& s, Ref x, Ref weight,
                       int64_t depth) {
  const Ref out = s.Result();
  const int64_t columns = s.spec().result.shape.back();
  const int64_t rows = ElementCount(s.spec().result.shape) / columns;
  PlanRefs refs = {x, weight, Residual(epilogue, s, out.dtype), Bias(epilogue, s, out.dtype), out};
  if (CompilesActivation(epilogue, s) && !epilogue.residual && out.dtype == s.dtype()) {
    const LinearShape whole = {s.precision(),       rows, columns, depth, refs[kBias].present(),
                               *epilogue.activation};
    LAYERTAP_ASSIGN_OR_RETURN(const bool added, AddCompiledLinear(s, whole, refs));
    if (added) return absl::OkStatus();
  }
  const GemmShape shape = {
      .in = s.dtype(), .out = out.dtype, .m = rows, .n = columns, .k = depth, .b_transposed = true};
  Ref later_bias;
  if (refs[kBias].present()) {
    const absl::Status planned = PlanGemm(s, Completed(shape, refs, s)).status();
    if (absl::IsUnimplemented(planned)) {
      s.context().notes().Add("some biases are added apart from their products", planned.message());
      std::swap(later_bias, refs[kBias]);
    } else {
      LAYERTAP_RETURN_IF_ERROR(planned);
    }
  }
  LAYERTAP_RETURN_IF_ERROR(AddGemm(s, shape, refs));
  s.AddEpilogue(out, epilogue.activation, later_bias);
  return absl::OkStatus();
}

absl::Status Lower(const op::Linear& op, Sequence& s) {
  const Ref x = s.Multiplicand(0);
  return AddLinear(op.epilogue, s, x, s.Multiplicand(1), s.ShapeOf(1)[1]);
}

absl::Status Lower(const op::MatMul&, Sequence& s) {
  const Shape& result = s.spec().result.shape;
  GemmShape shape = {.in = s.dtype(),
                     .out = s.Result().dtype,
                     .m = result[result.size() - 2],
                     .n = result.back(),
                     .k = s.ShapeOf(0).back()};
  shape.batch = ElementCount(result) / (shape.m * shape.n);
  std::array<Ref, 2> in = {s.Multiplicand(0), s.Multiplicand(1)};
  if (ElementCount(s.ShapeOf(1)) == shape.k * shape.n) {
    shape.m *= std::exchange(shape.batch, 1);
    return AddGemm(s, shape, {in[0], in[1], {}, {}, s.Result()});
  }
  for (int i = 0; i < 2; ++i) {
    // Matrices that repeat are written out, since a batch stride of 0 is unsafe on some GPUs.
    Shape whole = result;
    std::copy(s.ShapeOf(i).end() - 2, s.ShapeOf(i).end(), whole.end() - 2);
    if (ElementCount(whole) == ElementCount(s.ShapeOf(i))) continue;
    const Ref repeated = s.Temporary(s.dtype(), ElementCount(whole));
    s.AddMove(std::exchange(in[i], repeated), BroadcastStrides(s.ShapeOf(i), whole), repeated,
              whole);
  }
  return AddGemm(s, shape, {in[0], in[1], {}, {}, s.Result()});
}

}  // namespace layertap::cuda
