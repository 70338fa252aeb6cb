#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/ops.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cuda {
namespace {

MapSize SizeOf(const Shape& map) { return {map[1], map[2], map[3]}; }

// Adds a kernel whose only arrays are `x`, the first operand, and `out`, the result.
template <typename Args>
absl::Status AddSimple(Sequence& s, const Args& args) {
  s.Add([args, x = s.Operand(0), out = s.Result()](const Call& call) {
    Args own = args;
    own.x = call[x];
    own.out = call[out];
    return call.Start(own);
  });
  return absl::OkStatus();
}

absl::Status AddPick(Sequence& s, int64_t axis, int64_t count, bool each) {
  const AxisSplit split(s.ShapeOf(0), axis, axis);
  s.Add([=, x = s.Operand(0), indices = s.Operand(1), out = s.Result()](const Call& call) {
    return call.Start(Pick{call[x], call[indices], call[out], split.outer, split.middle,
                           split.inner, count, each});
  });
  return absl::OkStatus();
}

// The device's enum repeats the graph's, whose header nvcc does not see.
static_assert(static_cast<int>(ReduceLines::Kind::kMean) ==
                  static_cast<int>(op::Reduce::Kind::kMean) &&
              static_cast<int>(ReduceLines::Kind::kMax) ==
                  static_cast<int>(op::Reduce::Kind::kMax));

}  // namespace

absl::Status Lower(const op::Cast&, Sequence& s) {
  const DType from = s.Operand(0).dtype;
  if (from == DType::kF64 || !IsFloat(from)) {
    return AddSimple(s, Convert{.count = ElementCount(s.ShapeOf(0))});
  }
  s.AddFinish(s.Operand(0));
  return absl::OkStatus();
}

absl::Status Lower(const op::Lookup&, Sequence& s) {
  s.Add([bytes = s.Operand(0), table = s.Operand(1), out = s.Result(),
         count = ElementCount(s.ShapeOf(0)), channels = s.ShapeOf(0).back()](const Call& call) {
    return call.Start(LookUp{call[bytes], call[table], call[out], count, channels});
  });
  return absl::OkStatus();
}

absl::Status Lower(const op::Unary& op, Sequence& s) {
  s.AddFinish(s.Operand(0), op.kind);
  return absl::OkStatus();
}

absl::Status Lower(const op::Binary& op, Sequence& s) {
  const Shape& shape = s.spec().result.shape;
  const Walk walk =
      MakeWalk(shape, BroadcastStrides(s.ShapeOf(0), shape), BroadcastStrides(s.ShapeOf(1), shape));
  s.Add([walk, a = s.Operand(0), b = s.Operand(1), out = s.Result(),
         kind = op.kind](const Call& call) {
    return call.Start(Combine{call[a], call[b], call[out], walk, kind});
  });
  return absl::OkStatus();
}

absl::Status Lower(const op::Pool& op, Sequence& s) {
  return AddSimple(s, PoolMaps{.maps = s.ShapeOf(0)[0],
                               .from = SizeOf(s.ShapeOf(0)),
                               .to = SizeOf(s.spec().result.shape),
                               .kernel = {op.kernel[0], op.kernel[1]},
                               .stride = {op.stride[0], op.stride[1]},
                               .pad = {op.pad[0], op.pad[1]},
                               .average = op.kind == op::Pool::Kind::kAverage,
                               .count_padding = op.count_padding});
}

absl::Status Lower(const op::Resize& op, Sequence& s) {
  const MapSize from = SizeOf(s.ShapeOf(0));
  const MapSize to = SizeOf(s.spec().result.shape);
  auto lists = ResizeTaps(op, from.height, to.height);
  for (auto& list : ResizeTaps(op, from.width, to.width)) lists.push_back(std::move(list));
  int64_t longest = 0;
  for (const auto& list : lists) longest = std::max<int64_t>(longest, std::ssize(list));
  std::vector<ResizeMaps::Tap> taps(lists.size() * longest, {-1, 0});
  for (size_t i = 0; i < lists.size(); ++i) {
    for (size_t j = 0; j < lists[i].size(); ++j) {
      taps[i * longest + j] = {lists[i][j].index, lists[i][j].weight};
    }
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer table, s.context().Upload(std::as_bytes(std::span(taps))));
  s.Add([=, x = s.Operand(0), out = s.Result(), maps = s.ShapeOf(0)[0]](const Call& call) {
    return call.Start(ResizeMaps{call[x], call[out], maps, from, to,
                                 reinterpret_cast<const ResizeMaps::Tap*>(table.get()), longest});
  });
  return absl::OkStatus();
}

absl::Status Lower(const op::LayerNorm& op, Sequence& s) {
  const int64_t length = s.ShapeOf(0).back();
  const int64_t lines = ElementCount(s.ShapeOf(0)) / length;
  s.Add([=, x = s.Operand(0), scale = s.Operand(1), bias = s.Operand(2), out = s.Result(),
         residual = s.spec().sum ? s.Operand(3) : Ref{}, sum = s.Sum(),
         holds = s.switches().held_lines](const Call& call) {
    return call.Start(NormaliseLines{call[x], call[scale], call[bias], call[out], lines, length,
                                     op.epsilon, call[residual], call[sum], holds});
  });
  return absl::OkStatus();
}

absl::Status Lower(const op::Softmax& op, Sequence& s) {
  const AxisSplit split(s.ShapeOf(0), op.axis, op.axis);
  return AddSimple(s, SoftmaxLines{.outer = split.outer,
                                   .length = split.middle,
                                   .inner = split.inner,
                                   .pitch = split.middle});
}

absl::Status Lower(const op::Reduce& op, Sequence& s) {
  const AxisSplit split(s.ShapeOf(0), op.first_axis, op.last_axis);
  return AddSimple(s, ReduceLines{.outer = split.outer,
                                  .length = split.middle,
                                  .inner = split.inner,
                                  .kind = static_cast<ReduceLines::Kind>(op.kind)});
}

absl::Status Lower(const op::Transpose& op, Sequence& s) {
  const Shape dense = s.StridesOf(0);
  Shape strides;
  for (const int64_t axis : op.order) strides.push_back(dense[axis]);
  s.AddMove(s.Operand(0), strides, s.Result(), s.spec().result.shape);
  return absl::OkStatus();
}

absl::Status Lower(const op::Slice& op, Sequence& s) {
  const Shape strides = s.StridesOf(0);
  s.AddMove(s.Operand(0) + op.start * strides[op.axis], strides, s.Result(), s.spec().result.shape);
  return absl::OkStatus();
}

absl::Status Lower(const op::Concat& op, Sequence& s) {
  const Shape strides = DenseStrides(s.spec().result.shape);
  int64_t start = 0;
  for (int i = 0; i < std::ssize(s.spec().operands); ++i) {
    s.AddMove(s.Operand(i), {}, s.Result() + start * strides[op.axis], s.ShapeOf(i), strides);
    start += s.ShapeOf(i)[op.axis];
  }
  return absl::OkStatus();
}

absl::Status Lower(const op::Broadcast&, Sequence& s) {
  const Shape& shape = s.spec().result.shape;
  s.AddMove(s.Operand(0), BroadcastStrides(s.ShapeOf(0), shape), s.Result(), shape);
  return absl::OkStatus();
}

absl::Status Lower(const op::Gather& op, Sequence& s) {
  return AddPick(s, op.axis, ElementCount(s.ShapeOf(1)), false);
}

absl::Status Lower(const op::TakeAlongAxis& op, Sequence& s) {
  return AddPick(s, op.axis, s.ShapeOf(1)[op.axis], true);
}

absl::Status Lower(const op::ArgSort& op, Sequence& s) {
  const AxisSplit split(s.ShapeOf(0), op.axis, op.axis);
  Ref from = s.Temporary(DType::kF32, ElementCount(s.ShapeOf(0)));
  Ref to = s.Temporary(DType::kF32, ElementCount(s.ShapeOf(0)));
  for (int64_t run = 1; run == 1 || run < split.middle; run *= 2, std::swap(from, to)) {
    s.Add([=, x = s.Operand(0), out = 2 * run < split.middle ? to : s.Result()](const Call& call) {
      return call.Start(MergeRuns{call[x], call[from], call[out], split.outer, split.middle,
                                  split.inner, run, op.descending});
    });
  }
  return absl::OkStatus();
}

}  // namespace layertap::cuda
