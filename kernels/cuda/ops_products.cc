#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/ops.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cuda {
namespace {

struct GemmRefs {
  Ref a, b, out, bias, residual;
  float scale = 1;
};

void AddGemm(Sequence& s, Gemm* gemm, const GemmRefs& refs) {
  s.Add([gemm, refs, workspace = s.Workspace(gemm->workspace_bytes())](const Call& call) {
    return gemm->Run(
        {call[refs.a].data, call[refs.b].data, call[refs.out].data, call[workspace].data,
         call[refs.bias].data, call[refs.residual].data, refs.scale},
        call.stream);
  });
}

absl::Status AddGemm(Sequence& s, const GemmShape& shape, const GemmRefs& refs) {
  LAYERTAP_ASSIGN_OR_RETURN(Gemm* gemm, s.context().Plan(shape));
  AddGemm(s, gemm, refs);
  return absl::OkStatus();
}

// Always in the products' type: a constant's form must not depend on which plan a batch size gets.
Ref Bias(const op::Epilogue& epilogue, Sequence& s) {
  return epilogue.HasBias(s.spec().operands.size()) ? s.Multiplicand(2) : Ref{};
}

Ref Residual(const op::Epilogue& epilogue, Sequence& s) {
  return epilogue.residual ? s.Multiplicand(static_cast<int>(s.spec().operands.size()) - 1) : Ref{};
}

// The activation is left to an own kernel: cuBLASLt's GELU is not the one with erf, and its ReLU
// does not promise to keep a NaN.
absl::Status AddLinear(const op::Epilogue& epilogue, Sequence& s, Ref x, Ref weight,
                       int64_t depth) {
  const int64_t columns = s.spec().result.shape.back();
  const Ref bias = Bias(epilogue, s);
  const Ref residual = Residual(epilogue, s);
  const Ref out = s.Product();
  GemmShape shape = {.in = s.dtype(),
                     .out = s.dtype(),
                     .m = ElementCount(s.spec().result.shape) / columns,
                     .n = columns,
                     .k = depth,
                     .b_transposed = true,
                     .bias = bias.present()};
  if (absl::IsUnimplemented(s.context().Plan(shape).status())) shape.bias = false;
  LAYERTAP_RETURN_IF_ERROR(
      AddGemm(s, shape, {x, weight, out, shape.bias ? bias : Ref{}, residual}));
  s.AddFinish(out, epilogue.activation, shape.bias ? Ref{} : bias);
  return absl::OkStatus();
}

// Whether the windows tile the map, as those of a patch embedding do.
bool TakesPatches(const op::Conv& op, const Shape& weight) {
  return op.groups == 1 && weight[2] * weight[3] > 1 && op.stride == Shape{weight[2], weight[3]} &&
         op.dilation == Shape{1, 1} && op.pad == Shape{0, 0, 0, 0};
}

absl::Status AddPatches(const op::Conv& op, Sequence& s) {
  const Shape& out = s.spec().result.shape;
  const Shape map = s.StridesOf(0);
  const int64_t row = op.stride[1] * map[2];
  const Shape patches = {out[0], out[1], out[2], op.stride[0], row};
  const Ref gathered = s.Temporary(s.dtype(), ElementCount(patches));
  s.AddMove(s.Operand(0), {map[0], op.stride[0] * map[1], row, map[1], 1}, gathered, patches);
  return AddLinear(op.epilogue, s, gathered, s.Filter(map[2]), op.stride[0] * row);
}

// The input as cuDNN takes it.
Ref PaddedInput(const op::Conv& op, const ConvShape& shape, Sequence& s) {
  const Shape& map = s.ShapeOf(0);
  const PadMaps pad = {.maps = map[0],
                       .from = {map[1], map[2], map[3]},
                       .to = {shape.x[2], shape.x[3], shape.x[1]},
                       .top = op.pad[0] - shape.pad[0],
                       .left = op.pad[1] - shape.pad[1]};
  const Shape padded = {map[0], pad.to.height, pad.to.width, pad.to.channels};
  if (padded == map) return s.Multiplicand(0);
  const Ref out = s.Temporary(s.dtype(), ElementCount(padded));
  s.Add([pad, out, x = s.Operand(0)](const Call& call) {
    return call.Start(PadMaps{call[x], call[out], pad.maps, pad.from, pad.to, pad.top, pad.left});
  });
  return out;
}

// Adds the bias to the scores [rows, heads, queries, pitch], and -inf where a key is hidden.
// Combine writes only dense arrays, so the sums are moved back.
absl::Status AddMasks(const op::Attention& op, Sequence& s, Ref scores, int64_t pitch) {
  const bool has_bias = s.spec().operands.size() > 3;
  if (!has_bias && !op.HidesKeys()) return absl::OkStatus();
  const int64_t turns = has_bias ? s.ShapeOf(3)[0] : 1;
  const int64_t queries = s.ShapeOf(0)[1];
  const int64_t keys = s.ShapeOf(1)[1];
  const Shape shape = {s.ShapeOf(0)[0] / turns, turns, op.heads, queries, keys};
  const Shape strides = DenseStrides({shape[0], turns, op.heads, queries, pitch});
  const Ref sums = s.Temporary(DType::kF32, ElementCount(shape));
  const auto add = [&](const Shape& steps, auto find) {
    s.Add([=, walk = MakeWalk(shape, strides, steps)](const Call& call) {
      return call.Start(Combine{call[scores], find(call), call[sums], walk, op::BinaryKind::kAdd});
    });
    s.AddMove(sums, {}, scores, shape, strides);
  };
  if (has_bias) {
    add(BroadcastStrides(s.ShapeOf(3), shape),
        [bias = s.Operand(3)](const Call& call) { return call[bias]; });
  }
  if (!op.HidesKeys()) return absl::OkStatus();
  // Only the distance counts, so each query reads one table from an earlier start.
  std::vector<float> by_distance(queries + keys - 1, -INFINITY);
  for (const int64_t query : {int64_t{0}, queries - 1}) {
    const auto [begin, end] = op.Visible(query, queries, keys);
    std::fill_n(by_distance.begin() + (queries - 1 - query + begin), end - begin, 0.0F);
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer table,
                            s.context().Upload(std::as_bytes(std::span(by_distance))));
  add({0, 0, 0, -1, 1},
      [=](const Call&) { return Array{table.get() + (queries - 1) * sizeof(float)}; });
  return absl::OkStatus();
}

// Two products with a softmax between them, on scores in f32.
absl::Status AddUnfusedAttention(const op::Attention& op, Sequence& s,
                                 const std::array<Ref, 3>& in) {
  const Shape& result = s.spec().result.shape;
  const int64_t size = result[2] / op.heads;
  const int64_t batch = result[0] * op.heads;
  const int64_t queries = result[1];
  const int64_t keys = s.ShapeOf(1)[1];
  std::array<Ref, 3> heads;
  for (int i = 0; i < 3; ++i) {
    const Shape strides = in[i] == s.Operand(i) ? s.StridesOf(i) : DenseStrides(s.ShapeOf(i));
    // Heads that share their keys each get a copy.
    const int64_t group = result[2] / s.ShapeOf(i)[2];
    heads[i] = s.Temporary(s.dtype(), ElementCount(s.ShapeOf(i)) * group);
    s.AddMove(in[i], {strides[0], size, 0, strides[1], 1}, heads[i],
              {result[0], op.heads / group, group, s.ShapeOf(i)[1], size});
  }
  // Rows of whole vectors let the products use tensor cores.
  const int64_t pitch = RoundUp(keys, 8);
  const Ref scores = s.Temporary(DType::kF32, batch * queries * pitch);
  const Ref weights = s.Temporary(s.dtype(), batch * queries * pitch);
  const Ref mixed = s.Temporary(s.dtype(), ElementCount(result));
  LAYERTAP_RETURN_IF_ERROR(
      AddGemm(s, {s.dtype(), DType::kF32, batch, queries, keys, size, true, 0, pitch},
              {.a = heads[0], .b = heads[1], .out = scores, .scale = op.scale}));
  LAYERTAP_RETURN_IF_ERROR(AddMasks(op, s, scores, pitch));
  s.Add([=](const Call& call) {
    return call.Start(SoftmaxLines{call[scores], call[weights], batch * queries, keys, 1, pitch});
  });
  LAYERTAP_RETURN_IF_ERROR(AddGemm(s,
                                   {s.dtype(), s.dtype(), batch, queries, size, keys, false, pitch},
                                   {.a = weights, .b = heads[2], .out = mixed}));
  s.AddMove(mixed, {}, s.Result(), {result[0], op.heads, queries, size},
            {queries * result[2], size, result[2], 1});
  return absl::OkStatus();
}

}  // namespace

absl::Status Lower(const op::Conv& op, Sequence& s) {
  if (TakesPatches(op, s.ShapeOf(1))) return AddPatches(op, s);
  const ConvShape shape = ConvShape::Of(s.spec(), s.dtype());
  LAYERTAP_ASSIGN_OR_RETURN(CudnnPlan* plan, s.context().Plan(shape));
  const Ref x = PaddedInput(op, shape, s);
  const Ref filter = s.Filter(shape.filter[1]);
  const Ref bias = Bias(op.epilogue, s);
  const Ref residual = Residual(op.epilogue, s);
  const Ref out = s.Product();
  s.Add([=, workspace = s.Workspace(plan->workspace_bytes())](const Call& call) {
    return plan->Run(
        {call[x].data, call[filter].data, call[residual].data, call[bias].data, call[out].data},
        call[workspace].data, call.stream);
  });
  if (plan->fused()) {
    s.AddFinish(out, shape.relu ? std::nullopt : op.epilogue.activation);
  } else {
    s.AddFinish(out, op.epilogue.activation, bias, residual);
  }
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
    return AddGemm(s, shape, {in[0], in[1], s.Result()});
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
  return AddGemm(s, shape, {in[0], in[1], s.Result()});
}

absl::Status Lower(const op::Attention& op, Sequence& s) {
  const std::array<Ref, 3> in = {s.Multiplicand(0), s.Multiplicand(1), s.Multiplicand(2)};
  const bool grouped = s.ShapeOf(1)[2] != s.ShapeOf(0)[2];
  if (s.spec().operands.size() > 3 || op.HidesKeys() || grouped)
    return AddUnfusedAttention(op, s, in);
  const auto shape = AttentionShape::Of(s.spec(), s.dtype(), s.context().gpu().capability);
  // The library that is loaded may be older than the header. Fused attention came with 9.13.1.
  if (!shape || cudnnGetVersion() < 91301) return AddUnfusedAttention(op, s, in);
  const absl::StatusOr<CudnnPlan*> plan = s.context().Plan(*shape);
  if (absl::IsUnimplemented(plan.status())) return AddUnfusedAttention(op, s, in);
  LAYERTAP_RETURN_IF_ERROR(plan.status());
  const Ref out = s.Product();
  s.Add([=, plan = *plan, workspace = s.Workspace((*plan)->workspace_bytes())](const Call& call) {
    alignas(16) float scale = op.scale;
    return plan->Run({call[in[0]].data, call[in[1]].data, call[in[2]].data, &scale, call[out].data},
                     call[workspace].data, call.stream);
  });
  s.AddFinish(out);
  return absl::OkStatus();
}

}  // namespace layertap::cuda
