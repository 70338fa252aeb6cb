// ONNX's pools. What the primitive lacks, such as a third axis or dilation, is done axis by axis.
#include <algorithm>
#include <cmath>

#include "layertap/models/onnx/ops/pieces.h"
#include "layertap/models/onnx/ops/window.h"

namespace layertap::onnx {
namespace {

using Over = op::Reduce::Kind;

struct Pooling {
  Over kind;
  // Whether a mean counts the padding, as zeros.
  bool count_padding;
  // Whether a last, partial window is kept.
  bool ceil;
};

// The padding that lets a last, partial window fit, unless that would start beyond the input.
int64_t Overhang(const Window& w, const Pooling& pooling, int i) {
  const int64_t more = (w.stride[i] - w.Room(i) % w.stride[i]) % w.stride[i];
  return pooling.ceil && w.Room(i) + more < w.Side(i) + w.Before(i) ? more : 0;
}

// Whether the primitive takes the window's last two axes.
bool FitsPrimitive(const Window& w, const Pooling& pooling) {
  const auto fits = [&](int i) {
    return w.dilation[i] == 1 && std::max(w.Before(i), w.After(i)) < w.kernel[i];
  };
  return pooling.kind != Over::kSum && fits(w.axes() - 2) && fits(w.axes() - 1);
}

Value PoolMap(const Window& w, const Pooling& pooling) {
  const auto kind = pooling.kind == Over::kMax ? op::Pool::Kind::kMax : op::Pool::Kind::kAverage;
  op::Pool pool = {kind, w.kernel, w.stride, w.pad, pooling.count_padding};
  const Shape overhang = {Overhang(w, pooling, 0), Overhang(w, pooling, 1)};
  Value x = w.x;
  if (pool.count_padding && overhang != Shape{0, 0}) {
    // The padding counts and the overhang does not, so the padding becomes part of the input.
    for (int i = 0; i < 2; ++i) x = PadWithZeros(x, 2 + i, w.Before(i), w.After(i));
    pool = {kind, w.kernel, w.stride, Shape(4, 0), false};
  }
  for (int i = 0; i < 2; ++i) pool.pad[i + 2] += overhang[i];
  return AddNameless(pool, {x});
}

// Pools `x` along axis `i` of the window.
Value PoolAxis(Call& c, const Window& w, const Pooling& pooling, const Value& x, int i) {
  const int64_t room = w.Room(i) + Overhang(w, pooling, i);
  if (room < 0) return c.Invalid("its window is larger than its input");
  const int64_t axis = 2 + i;
  const int64_t side = w.Side(i);
  const int64_t count = room / w.stride[i] + 1;
  const auto position = [&](int64_t window, int64_t k) {
    return window * w.stride[i] + k * w.dilation[i] - w.Before(i);
  };
  // One more position stands for all that lie outside.
  const bool is_max = pooling.kind == Over::kMax;
  const Value padded = Pad(x, axis, {.after = 1, .value = is_max ? -INFINITY : 0});
  const Value windows = PickWindows(padded, axis, count, w.kernel[i], [&](int64_t n, int64_t k) {
    return position(n, k) >= 0 ? std::min(position(n, k), side) : side;
  });
  Value y = ReduceAway(is_max ? Over::kMax : Over::kSum, windows, axis + 1);
  if (pooling.kind != Over::kMean) return y;
  const int64_t first = pooling.count_padding ? -w.Before(i) : 0;
  const int64_t end = pooling.count_padding ? side + w.After(i) : side;
  const Value counted = c.draft.Vector(DType::kF32, count, [&](int64_t n) {
    int64_t inside = 0;
    for (int64_t k = 0; k < w.kernel[i]; ++k)
      inside += position(n, k) >= first && position(n, k) < end ? 1 : 0;
    return std::max<int64_t>(inside, 1);
  });
  return y / Along(counted, axis, y.rank());
}

Value Pool(Call& c, Window w, const Pooling& pooling) {
  w.PadAutomatically();
  Value y = w.x;
  int left = w.axes();
  if (FitsPrimitive(w, pooling)) {
    if (left == 2) return FromMap(c, PoolMap(w, pooling));
    const Value maps =
        PoolMap(w.Plane(1, Reshape(y, {y.size(0), -1, w.Side(1), w.Side(2)})), pooling);
    y = Reshape(maps, {y.size(0), y.size(1), w.Side(0), maps.size(2), maps.size(3)});
    left = 1;
  }
  for (int i = 0; i < left; ++i) {
    if (!w.Skips(i)) y = PoolAxis(c, w, pooling, y, i);
  }
  return FromMap(c, y);
}

template <Over kKind>
Value PoolOp(Call& c) {
  c.Ignore({"storage_order"});
  return Pool(c, Window::Read(c, std::nullopt),
              {kKind, c.Int("count_include_pad", 0) != 0, c.Int("ceil_mode", 0) != 0});
}

Value LpPool(Call& c) {
  const auto p = static_cast<double>(c.Int("p", 2));
  Window w = Window::Read(c, std::nullopt);
  w.x = Pow(Abs(w.x), p);
  return Pow(Pool(c, w, {Over::kSum, false, c.Int("ceil_mode", 0) != 0}), 1 / p);
}

template <Over kKind>
Value GlobalPool(Call& c) {
  return AddReduce(kKind, c.In(0), Axes(2, c.In(0).rank()));
}

// Local response norm: a mean of squares over neighbouring channels.
Value Lrn(Call& c) {
  const Value x = c.In(0);
  const int64_t size = c.Int("size", 0);
  const Value squares = Reshape(x * x, {x.size(0), 1, x.size(1), -1});
  const op::Pool over_channels = {
      op::Pool::Kind::kAverage, {size, 1}, {1, 1}, {(size - 1) / 2, 0, size / 2, 0}};
  const Value mean = Reshape(AddNameless(over_channels, {squares}), x.dims());
  return x * Pow(mean * c.Float("alpha", 1e-4F) + c.Float("bias", 1), -c.Float("beta", 0.75F));
}

constexpr OpRule kPoolTable[] = {
    {"AveragePool", PoolOp<Over::kMean>},
    {"GlobalAveragePool", GlobalPool<Over::kMean>},
    {"GlobalMaxPool", GlobalPool<Over::kMax>},
    {"LpPool", LpPool},
    {"LRN", Lrn},
    {"MaxPool", PoolOp<Over::kMax>},
};

}  // namespace

std::span<const OpRule> PoolOps() { return kPoolTable; }

}  // namespace layertap::onnx
