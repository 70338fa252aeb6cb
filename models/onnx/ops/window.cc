// ONNX's convolutions and pools. One along a single axis runs on a map of height 1.
#include <algorithm>

#include "layertap/graph/shape_rules.h"
#include "layertap/models/onnx/ops/call.h"

namespace layertap::onnx {
namespace {

Value ToMap(const Value& x) { return x.rank() == 3 ? Unsqueeze(x, {2}) : x; }
Value FromMap(Call& c, const Value& y) { return c.In(0).rank() == 3 ? Squeeze(y, {2}) : y; }

Value PadWithZeros(const Value& x, int64_t axis, int64_t before, int64_t after) {
  return Pad(x, axis,
             {.before = before, .after = after, .value = DraftOf(x).Scalar(0, TermOf(x).dtype)});
}

// An attribute with `lists` numbers for each axis of the window, widened to two axes.
Shape PerAxis(Call& c, std::string_view name, int64_t neutral, int64_t lists = 1) {
  const int64_t axes = c.In(0).rank() == 3 ? 1 : 2;
  const Shape given = c.Ints(name, Shape(axes * lists, neutral));
  const absl::Status valid = op::ExpectWindow(name, given, axes * lists, neutral);
  if (!valid.ok()) c.draft.Fail(valid);
  Shape wide(2 * lists, neutral);
  for (int64_t i = 0; c.ok() && i < axes * lists; ++i) wide[axes == 1 ? 2 * i + 1 : i] = given[i];
  return wide;
}

struct Window {
  // `weight` gives the kernel of a convolution.
  Window(Call& c, const std::optional<Value>& weight) : x(ToMap(c.In(0))) {
    if (x.rank() != 4) c.Unsupported("a window of other than one or two axes");
    kernel = PerAxis(c, "kernel_shape", 1);
    if (weight) kernel = {weight->size(2), weight->size(3)};
    stride = PerAxis(c, "strides", 1);
    dilation = PerAxis(c, "dilations", 1);
    pad = PerAxis(c, "pads", 0, 2);
    auto_pad = c.Text("auto_pad", "NOTSET");
    if (!same() && auto_pad != "NOTSET" && auto_pad != "VALID") c.Unsupported("its auto_pad");
  }

  bool same() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }
  int64_t Side(int i) const { return x.size(2 + i); }
  int64_t Reach(int i) const { return (kernel[i] - 1) * dilation[i] + 1; }

  // Pads so that the result has one position for each stride.
  void PadAutomatically() {
    for (int i = 0; same() && i < 2; ++i) {
      const int64_t last = (Side(i) - 1) / stride[i] * stride[i];
      const int64_t total = std::max<int64_t>(0, last + Reach(i) - Side(i));
      pad[i] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      pad[i + 2] = total - pad[i];
    }
  }

  Value x;
  Shape kernel, stride, dilation, pad;
  std::string auto_pad;
};

Value Conv(Call& c) {
  std::vector<Value> operands = {ToMap(c.In(0)), ToMap(c.In(1))};
  if (c.Has(2)) operands.push_back(c.In(2));
  Window w(c, operands[1]);
  w.PadAutomatically();
  return FromMap(c,
                 AddNameless(op::Conv{w.stride, w.pad, w.dilation, c.Int("group", 1)}, operands));
}

// Where the windows neither overlap nor leave gaps, each input position makes one block of the
// result.
Value BlockConvTranspose(const Window& w, const Value& weight) {
  const int64_t rows = w.x.size(0);
  const Value flat = Reshape(Transpose(weight, {2, 3, 1, 0}), {-1, weight.size(0), 1, 1});
  const Value y = AddNameless(op::Conv{}, {w.x, flat});
  const Value blocks = Reshape(Transpose(y, {0, 2, 3, 1}),
                               {rows, w.Side(0), w.Side(1), w.kernel[0], w.kernel[1], -1});
  const Value map = Reshape(Transpose(blocks, {0, 1, 3, 2, 4, 5}),
                            {rows, w.Side(0) * w.kernel[0], w.Side(1) * w.kernel[1], -1});
  return Transpose(map, {0, 3, 1, 2});
}

// A convolution with the mirrored kernel, over the input with zeros between its positions.
Value SpreadConvTranspose(const Window& w, Value weight, int64_t groups, const Shape& extra) {
  Value x = w.x;
  for (int i = 0; i < 2; ++i) {
    const int64_t side = w.Side(i);
    const int64_t last = (side - 1) * w.stride[i];
    const int64_t before = w.Reach(i) - 1 - w.pad[i];
    const int64_t after = w.Reach(i) - 1 - w.pad[i + 2] + extra[i];
    x = Pick(PadWithZeros(x, 2 + i, 0, 1), 2 + i, before + last + 1 + after, [&](int64_t k) {
      k -= before;
      return k >= 0 && k <= last && k % w.stride[i] == 0 ? k / w.stride[i] : side;
    });
    weight = Pick(weight, 2 + i, w.kernel[i], [&](int64_t k) { return w.kernel[i] - 1 - k; });
  }
  const Value grouped = Reshape(weight, {groups, -1, weight.size(1), w.kernel[0], w.kernel[1]});
  weight =
      Reshape(Transpose(grouped, {0, 2, 1, 3, 4}), {-1, grouped.size(1), w.kernel[0], w.kernel[1]});
  return AddNameless(op::Conv{.dilation = w.dilation, .groups = groups}, {x, weight});
}

Value ConvTranspose(Call& c) {
  const Value weight = ToMap(c.In(1));
  const Window w(c, weight);
  const int64_t groups = c.Int("group", 1);
  const Shape extra = PerAxis(c, "output_padding", 0);
  if (w.same()) return c.Unsupported("its auto_pad");
  const bool in_blocks = groups == 1 && w.kernel == w.stride && w.dilation == Shape{1, 1} &&
                         w.pad == Shape(4, 0) && extra == Shape{0, 0};
  const Value y =
      in_blocks ? BlockConvTranspose(w, weight) : SpreadConvTranspose(w, weight, groups, extra);
  return FromMap(c, c.Has(2) ? y + Reshape(c.In(2), {-1, 1, 1}) : y);
}

// The padding that lets a last, partial window fit, unless that would start beyond the input.
int64_t Overhang(const Window& w, int i) {
  const int64_t room = w.Side(i) + w.pad[i] + w.pad[i + 2] - w.kernel[i];
  const int64_t more = (w.stride[i] - room % w.stride[i]) % w.stride[i];
  return room + more < w.Side(i) + w.pad[i] ? more : 0;
}

template <op::Pool::Kind kKind>
Value Pool(Call& c) {
  c.Ignore({"storage_order"});
  Window w(c, std::nullopt);
  w.PadAutomatically();
  if (w.dilation != Shape{1, 1}) return c.Unsupported("dilation");
  op::Pool pool = {kKind, w.kernel, w.stride, w.pad, c.Int("count_include_pad", 0) != 0};
  const bool ceil = c.Int("ceil_mode", 0) != 0;
  const Shape overhang = {ceil ? Overhang(w, 0) : 0, ceil ? Overhang(w, 1) : 0};
  Value x = w.x;
  if (pool.count_padding && overhang != Shape{0, 0}) {
    // The padding counts and the overhang does not, so the padding becomes part of the input.
    for (int i = 0; i < 2; ++i) x = PadWithZeros(x, 2 + i, w.pad[i], w.pad[i + 2]);
    pool = {kKind, w.kernel, w.stride, Shape(4, 0), false};
  }
  for (int i = 0; i < 2; ++i) pool.pad[i + 2] += overhang[i];
  return FromMap(c, AddNameless(pool, {x}));
}

template <op::Reduce::Kind kKind>
Value GlobalPool(Call& c) {
  return AddReduce(kKind, c.In(0), Axes(2, c.In(0).rank()));
}

constexpr OpRule kRules[] = {
    {"AveragePool", Pool<op::Pool::Kind::kAverage>},
    {"Conv", Conv},
    {"ConvTranspose", ConvTranspose},
    {"GlobalAveragePool", GlobalPool<op::Reduce::Kind::kMean>},
    {"GlobalMaxPool", GlobalPool<op::Reduce::Kind::kMax>},
    {"MaxPool", Pool<op::Pool::Kind::kMax>},
};

}  // namespace

std::span<const OpRule> WindowOps() { return kRules; }

}  // namespace layertap::onnx
