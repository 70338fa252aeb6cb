// The sliding window that convolutions and pools share. One along a single axis runs on a map of
// height 1, so a window has two axes or three.
#ifndef LAYERTAP_MODELS_ONNX_OPS_WINDOW_H_
#define LAYERTAP_MODELS_ONNX_OPS_WINDOW_H_

#include <optional>
#include <string>
#include <string_view>

#include "layertap/models/onnx/ops/call.h"

namespace layertap::onnx {

Value ToMap(const Value& x);
// `y` with the rank of the op's first input.
Value FromMap(Call& c, const Value& y);

// An attribute with `lists` numbers for each axis of the window.
Shape PerAxis(Call& c, std::string_view name, int64_t neutral, int64_t lists = 1);

struct Window {
  // Of the op's first input. `weight` gives the kernel of a convolution. The lists have their
  // lengths and are within bounds, even after an error.
  static Window Read(Call& c, const std::optional<Value>& weight);

  int axes() const { return static_cast<int>(kernel.size()); }
  bool same() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }
  int64_t Side(int i) const { return x.size(2 + i); }
  int64_t Reach(int i) const { return (kernel[i] - 1) * dilation[i] + 1; }
  int64_t Before(int i) const { return pad[i]; }
  int64_t After(int i) const { return pad[axes() + i]; }
  // How far the window can move in the padded input. Negative if it does not fit.
  int64_t Room(int i) const { return Before(i) + Side(i) + After(i) - Reach(i); }
  // Whether each position of the result is that same position of the input.
  bool Skips(int i) const {
    return kernel[i] == 1 && stride[i] == 1 && Before(i) == 0 && After(i) == 0;
  }

  // Pads so that the result has one position for each stride, if `auto_pad` asks for that.
  void PadAutomatically();
  // Axes `first` and `first + 1` of the window, on `map`.
  Window Plane(int first, const Value& map) const;

  Value x;
  Shape kernel, stride, dilation;
  // The amounts before each axis, and then those after.
  Shape pad;
  std::string auto_pad;
};

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_OPS_WINDOW_H_
