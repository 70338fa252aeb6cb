#include "layertap/models/onnx/ops/window.h"

#include <algorithm>

#include "layertap/graph/shape_rules.h"

namespace layertap::onnx {

Value ToMap(const Value& x) { return x.rank() == 3 ? Unsqueeze(x, {2}) : x; }

Value FromMap(Call& c, const Value& y) { return c.In(0).rank() == 3 ? Squeeze(y, {2}) : y; }

Shape PerAxis(Call& c, std::string_view name, int64_t neutral, int64_t lists) {
  const int64_t axes = std::clamp<int64_t>(c.In(0).rank() - 2, 1, 3);
  const Shape given = c.Ints(name, Shape(axes * lists, neutral));
  const absl::Status valid = op::ExpectWindow(name, given, axes * lists, neutral);
  if (!valid.ok()) c.draft.Fail(valid);
  Shape wide(std::max<int64_t>(axes, 2) * lists, neutral);
  for (int64_t i = 0; c.ok() && i < axes * lists; ++i) wide[axes == 1 ? 2 * i + 1 : i] = given[i];
  return wide;
}

Window Window::Read(Call& c, const std::optional<Value>& weight) {
  Window w = {ToMap(c.In(0))};
  if (w.x.rank() != 4 && w.x.rank() != 5) c.Unsupported("a window of other than one to three axes");
  w.kernel = PerAxis(c, "kernel_shape", 1);
  if (weight) {
    Shape kernel;
    for (int64_t axis = 2; axis < weight->rank(); ++axis) kernel.push_back(weight->size(axis));
    const absl::Status valid = op::ExpectWindow("kernel", kernel, w.axes(), 1);
    if (valid.ok()) {
      w.kernel = kernel;
    } else {
      c.draft.Fail(valid);
    }
  }
  w.stride = PerAxis(c, "strides", 1);
  w.dilation = PerAxis(c, "dilations", 1);
  w.pad = PerAxis(c, "pads", 0, 2);
  w.auto_pad = c.Text("auto_pad", "NOTSET");
  if (!w.same() && w.auto_pad != "NOTSET" && w.auto_pad != "VALID") c.Unsupported("its auto_pad");
  return w;
}

void Window::PadAutomatically() {
  for (int i = 0; same() && i < axes(); ++i) {
    const int64_t last = (Side(i) - 1) / stride[i] * stride[i];
    const int64_t total = std::max<int64_t>(0, last + Reach(i) - Side(i));
    pad[i] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    pad[axes() + i] = total - pad[i];
  }
}

Window Window::Plane(int first, const Value& map) const {
  const auto two = [&](const Shape& all) { return Shape{all[first], all[first + 1]}; };
  return {map, two(kernel), two(stride), two(dilation),
          Shape{Before(first), Before(first + 1), After(first), After(first + 1)}};
}

}  // namespace layertap::onnx
