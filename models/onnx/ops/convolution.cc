// ONNX's Conv and ConvTranspose. Each becomes one convolution of maps.
#include <algorithm>

#include "layertap/graph/shape_rules.h"
#include "layertap/models/onnx/ops/pieces.h"
#include "layertap/models/onnx/ops/window.h"

namespace layertap::onnx {
namespace {

struct Filters {
  Value weight;
  std::optional<Value> bias;
  int64_t groups;
};

Value ConvolveMap(const Window& w, const Filters& filters, const Dims& weight) {
  std::vector<Value> operands = {w.x, Reshape(filters.weight, weight)};
  if (filters.bias) operands.push_back(*filters.bias);
  return AddNameless(op::Conv{w.stride, w.pad, w.dilation, filters.groups}, operands);
}

// The window moves only along the depth, so the other two axes can be one.
Value ConvolveDepth(const Window& w, const Filters& filters) {
  const Value y = ConvolveMap(w.Plane(0, JoinFrom(w.x, 3)), filters,
                              {filters.weight.size(0), -1, w.kernel[0], 1});
  return Reshape(y, {y.size(0), y.size(1), y.size(2), w.Side(1), w.Side(2)});
}

// Each depth of the result is a map of its own, whose channels hold all depths under the window.
Value ConvolveVolume(Call& c, const Window& w, const Filters& filters) {
  if (w.Room(0) < 0) return c.Invalid("its window is larger than its input");
  const int64_t rows = w.x.size(0);
  const int64_t depth = w.Room(0) / w.stride[0] + 1;
  Value windows =
      PickWindows(PadWithZeros(w.x, 2, w.Before(0), w.After(0)), 2, depth, w.kernel[0],
                  [&](int64_t i, int64_t k) { return i * w.stride[0] + k * w.dilation[0]; });
  if (!c.ok()) return windows;
  // The channels go last, where the runtime wants them, so that the data is rearranged only once.
  const Value maps =
      Reshape(Transpose(windows, {0, 2, 4, 5, 1, 3}), {rows * depth, w.Side(1), w.Side(2), -1});
  const Value y = ConvolveMap(w.Plane(1, Transpose(maps, {0, 3, 1, 2})), filters,
                              {filters.weight.size(0), -1, w.kernel[1], w.kernel[2]});
  return Transpose(Reshape(y, {rows, depth, y.size(1), y.size(2), y.size(3)}), {0, 2, 1, 3, 4});
}

Value Convolve(Call& c, const Window& w, const Filters& filters) {
  if (w.axes() == 2) return ConvolveMap(w, filters, filters.weight.dims());
  return w.Skips(1) && w.Skips(2) ? ConvolveDepth(w, filters) : ConvolveVolume(c, w, filters);
}

Value Conv(Call& c) {
  Filters filters = {ToMap(c.In(1)), std::nullopt, c.Int("group", 1)};
  if (c.Has(2)) filters.bias = c.In(2);
  Window w = Window::Read(c, filters.weight);
  w.PadAutomatically();
  return FromMap(c, Convolve(c, w, filters));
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
Value SpreadConvTranspose(Call& c, const Window& w, Value weight, int64_t groups,
                          const Shape& extra) {
  Window spread = {w.x, w.kernel, Shape(w.axes(), 1), w.dilation, Shape(w.pad.size(), 0)};
  for (int i = 0; i < w.axes(); ++i) {
    const int64_t side = w.Side(i);
    const int64_t last = (side - 1) * w.stride[i];
    const int64_t before = w.Reach(i) - 1 - w.Before(i);
    const int64_t after = w.Reach(i) - 1 - w.After(i) + extra[i];
    spread.x =
        Pick(PadWithZeros(spread.x, 2 + i, 0, 1), 2 + i, before + last + 1 + after, [&](int64_t k) {
          k -= before;
          return k >= 0 && k <= last && k % w.stride[i] == 0 ? k / w.stride[i] : side;
        });
    weight = Flip(weight, 2 + i);
  }
  const auto with_kernel = [&](Dims dims) {
    dims.insert(dims.end(), w.kernel.begin(), w.kernel.end());
    return dims;
  };
  const Value grouped = Reshape(weight, with_kernel({groups, -1, weight.size(1)}));
  Shape order = Axes(0, 3 + w.axes());
  std::swap(order[1], order[2]);
  weight =
      Reshape(AddNameless(op::Transpose{order}, {grouped}), with_kernel({-1, grouped.size(1)}));
  return Convolve(c, spread, {weight, std::nullopt, groups});
}

// Works out the padding where `output_shape` or `auto_pad` gives the size of the result.
void PadToSize(Call& c, Window& w, const Shape& extra) {
  const bool is_given = c.Find<Shape>("output_shape") != nullptr;
  const Shape given = PerAxis(c, "output_shape", 1);
  for (int i = 0; (is_given || w.same()) && i < w.axes(); ++i) {
    const int64_t full = (w.Side(i) - 1) * w.stride[i] + w.Reach(i) + extra[i];
    const int64_t total = full - (is_given ? given[i] : w.Side(i) * w.stride[i]);
    if (total < 0 && !is_given) c.Unsupported("auto_pad with a stride beyond the kernel");
    w.pad[i] = total < 0 ? 0 : w.auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    w.pad[w.axes() + i] = total - w.pad[i];
  }
}

Value ConvTranspose(Call& c) {
  const Value weight = ToMap(c.In(1));
  Window w = Window::Read(c, weight);
  const int64_t groups = c.Int("group", 1);
  const Shape extra = PerAxis(c, "output_padding", 0);
  PadToSize(c, w, extra);
  const bool in_blocks = groups == 1 && w.kernel == w.stride && w.dilation == Shape{1, 1} &&
                         w.pad == Shape(4, 0) && extra == Shape{0, 0};
  const Value y =
      in_blocks ? BlockConvTranspose(w, weight) : SpreadConvTranspose(c, w, weight, groups, extra);
  return FromMap(c, c.Has(2) ? y + Along(c.In(2), 1, y.rank()) : y);
}

constexpr OpRule kConvolutionTable[] = {{"Conv", Conv}, {"ConvTranspose", ConvTranspose}};

}  // namespace

std::span<const OpRule> ConvolutionOps() { return kConvolutionTable; }

}  // namespace layertap::onnx
