#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/device/helpers.h"
#include "layertap/kernels/cuda/ops.h"
#include "layertap/kernels/cuda/products.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cuda {
namespace {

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
  const auto add = [&](const Shape& steps, const auto& find) {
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
              {heads[0], heads[1], {}, {}, scores}, op.scale));
  LAYERTAP_RETURN_IF_ERROR(AddMasks(op, s, scores, pitch));
  s.Add([=](const Call& call) {
    return call.Start(SoftmaxLines{call[scores], call[weights], batch * queries, keys, 1, pitch});
  });
  LAYERTAP_RETURN_IF_ERROR(AddGemm(s,
                                   {s.dtype(), s.dtype(), batch, queries, size, keys, false, pitch},
                                   {weights, heads[2], {}, {}, mixed}));
  s.AddMove(mixed, {}, s.Result(), {result[0], op.heads, queries, size},
            {queries * result[2], size, result[2], 1});
  return absl::OkStatus();
}

// The bias and the hidden keys as one array, as the fused kernel takes them.
Ref SpreadOut(const op::Attention& op, const Four& to, Sequence& s) {
  const bool has_bias = s.spec().operands.size() > 3;
  const int64_t queries = to[2];
  const int64_t keys = s.ShapeOf(1)[1];
  const Shape from = has_bias ? s.ShapeOf(3) : Shape{1, 1, 1, keys};
  const Ref out = s.Temporary(DType::kF32, to[0] * to[1] * to[2] * to[3]);
  // Only the distance counts. The last query sees furthest back, and the first furthest ahead.
  s.Add([=, x = has_bias ? s.Operand(3) : Ref{},
         begin = op.Visible(queries - 1, queries, keys).begin - (queries - 1),
         end = op.Visible(0, queries, keys).end](const Call& call) {
    return call.Start(SpreadBias{call[x],
                                 call[out],
                                 {from[0], from[1], from[2], from[3]},
                                 {to[0], to[1], to[2], to[3]},
                                 begin,
                                 end});
  });
  return out;
}

}  // namespace

absl::Status Lower(const op::Attention& op, Sequence& s) {
  const std::array<Ref, 3> in = {s.Multiplicand(0), s.Multiplicand(1), s.Multiplicand(2)};
  // A score of minus infinity only gets a weight of 0. No weight makes an infinite value finite.
  const auto scan = [&] {
    s.AddScan({{0, in[0], ElementCount(s.ShapeOf(0))}, {1, in[1], ElementCount(s.ShapeOf(1))}});
  };
  if (s.dtype() != DType::kF32 && s.switches().fused_attention) {
    const absl::StatusOr<AttentionShape> shape =
        AttentionShape::Of(s.spec(), s.precision(), s.context().gpu().card->capability());
    const absl::StatusOr<SharedChoice> choice =
        shape.ok() ? s.context().Plan(*shape) : shape.status();
    if (choice.ok()) {
      if (MayHideAFault(**choice, /*saturates=*/true, s)) scan();
      const Ref bias = shape->bias ? SpreadOut(op, *shape->bias, s) : Ref{};
      const Ref out = s.Product();
      s.AddPlan(*choice, {in[0], in[1], in[2], bias, out}, op.scale);
      s.AddFinish(out);
      return absl::OkStatus();
    }
    if (!absl::IsUnimplemented(choice.status())) return choice.status();
    s.context().notes().Add(
        "some attention layers run without cuDNN's fused kernel, and so are slower",
        choice.status().message());
  }
  if (s.dtype() == DType::kF16) scan();
  return AddUnfusedAttention(op, s, in);
}

}  // namespace layertap::cuda
