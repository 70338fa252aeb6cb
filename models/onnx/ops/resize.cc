// ONNX's Resize. PyTorch's forms are a primitive, and the others are gathered axis by axis.
#include <algorithm>
#include <bit>
#include <cmath>

#include "layertap/core/text.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

// One axis. As in ONNX Runtime the arithmetic is f32, which decides between two neighbours.
struct Stretch {
  bool exact() const { return static_cast<float>(out) / static_cast<float>(in) == scale; }
  bool changes() const { return in != out || scale != 1; }

  int64_t in;
  int64_t out;
  float scale;
  // The size of the result before it is rounded down.
  float length;
};

struct Settings {
  explicit Settings(Call& c)
      : mode(c.Text("mode", "nearest")),
        coordinates(
            c.Text("coordinate_transformation_mode", c.opset < 11 ? "asymmetric" : "half_pixel")),
        rounding(c.Text("nearest_mode", c.opset < 11 ? "floor" : "round_prefer_floor")),
        cubic_a(c.Float("cubic_coeff_a", -0.75F)),
        antialias(c.Int("antialias", 0) != 0),
        excludes_outside(c.Int("exclude_outside", 0) != 0),
        aligns_whole_size(c.from_pytorch) {
    c.Ignore({"extrapolation_value"});
    const auto expect = [&](const std::string& text,
                            std::initializer_list<std::string_view> known) {
      if (std::ranges::count(known, text) == 0) c.Unsupported(Quote(text));
    };
    expect(mode, {"nearest", "linear", "cubic"});
    expect(coordinates, {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric",
                         "half_pixel_symmetric", "tf_half_pixel_for_nn"});
    expect(rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    if (antialias && mode == "nearest") c.Unsupported("antialias with nearest");
    // PyTorch's exporter only sets the flag, but PyTorch's filter differs in these ways too.
    if (antialias && c.from_pytorch) {
      if (coordinates == "align_corners") c.Unsupported("antialias with align_corners");
      if (coordinates == "pytorch_half_pixel") coordinates = "half_pixel";
      excludes_outside = true;
      cubic_a = -0.5F;
    }
  }

  // Where position `i` of the result lies in the input.
  float Source(const Stretch& s, int64_t i) const {
    const auto x = static_cast<float>(i);
    if (coordinates == "asymmetric") return x / s.scale;
    if (coordinates == "tf_half_pixel_for_nn") return (x + 0.5F) / s.scale;
    if (coordinates == "half_pixel_symmetric") {
      const float shift = static_cast<float>(s.in) / 2 * (1 - static_cast<float>(s.out) / s.length);
      return shift + (x + 0.5F) / s.scale - 0.5F;
    }
    if (s.out == 1 && coordinates != "half_pixel") return 0;
    if (coordinates != "align_corners") return (x + 0.5F) / s.scale - 0.5F;
    const float length = aligns_whole_size ? static_cast<float>(s.out) : s.length;
    return x * static_cast<float>(s.in - 1) / (length - 1);
  }

  float Nearest(float x) const {
    if (rounding == "floor") return std::floor(x);
    if (rounding == "ceil") return std::ceil(x);
    return rounding == "round_prefer_ceil" ? std::floor(x + 0.5F) : std::ceil(x - 0.5F);
  }

  // How far the filter reaches to each side.
  int reach() const { return mode == "cubic" ? 2 : 1; }

  float Weight(float distance) const {
    const float x = std::abs(distance);
    if (x > static_cast<float>(reach())) return 0;
    if (mode == "linear") return 1 - x;
    if (x <= 1) return ((cubic_a + 2) * x - (cubic_a + 3)) * x * x + 1;
    return cubic_a * (((x - 5) * x + 8) * x - 4);
  }

  // Whether op::Resize computes the same along this axis.
  bool IsPrimitive(const Stretch& s) const {
    if (!s.exact() || s.out == 1 || coordinates == "tf_half_pixel_for_nn") return false;
    if (antialias) {
      return excludes_outside && coordinates.ends_with("half_pixel") &&
             (mode == "linear" || cubic_a == -0.5F);
    }
    if (excludes_outside && mode != "nearest") return false;
    if (mode == "nearest") {
      return coordinates == "asymmetric" && rounding == "floor" && s.out % s.in == 0 &&
             std::has_single_bit(static_cast<uint64_t>(s.out / s.in));
    }
    return coordinates != "asymmetric" && (mode == "linear" || cubic_a == -0.75F);
  }

  std::string mode, coordinates, rounding;
  float cubic_a;
  bool antialias;
  // Whether positions beyond the input have no weight. Otherwise they repeat its edge.
  bool excludes_outside;
  // With align_corners, the standard puts the last corner at the fractional size that a scale
  // gives. PyTorch puts it at the last position, and its exporters write the same op for that.
  bool aligns_whole_size;
};

// One scale for all of `axes`, so that the result fits into the given sizes or covers them.
void KeepAspectRatio(Call& c, const Value& x, const Shape& axes, std::vector<Stretch>& stretches) {
  const std::string policy = c.Text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || axes.empty()) return;
  if (policy != "not_larger" && policy != "not_smaller") c.Unsupported(Quote(policy));
  std::vector<float> scales;
  scales.reserve(axes.size());
  for (const int64_t axis : axes) scales.push_back(stretches[AxisOf(x, axis)].scale);
  const float scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (const int64_t axis : axes) {
    Stretch& s = stretches[AxisOf(x, axis)];
    const float length = scale * static_cast<float>(s.in);
    if (!(length >= 0.5F && length <= kMaxFolded)) {
      c.Invalid("a size of its result is out of range");
      return;
    }
    s = {s.in, std::llround(length), scale, length};
  }
}

// Opset 7 has the scales as an attribute.
Numbers ReadScales(Call& c) {
  const auto* scales = c.opset < 9 ? c.Find<std::vector<float>>("scales") : nullptr;
  if (scales == nullptr) return ReadNumbers(c.In(c.opset < 11 ? 1 : 2));
  return c.draft.Spend(std::ssize(*scales)) ? Numbers(scales->begin(), scales->end()) : Numbers();
}

std::vector<Stretch> ReadStretches(Call& c, const Value& x) {
  const bool by_size = c.Has(3) && c.In(3).count() > 0;
  const Numbers given = by_size ? ReadNumbers(c.In(3)) : ReadScales(c);
  const Shape axes = c.Ints("axes", Axes(0, x.rank()));
  if (given.size() != axes.size() || x.count() == 0)
    c.Invalid("it takes a size or a scale for each axis");
  std::vector<Stretch> stretches;
  for (const int64_t size : x.shape())
    stretches.push_back({size, size, 1, static_cast<float>(size)});
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto in = static_cast<float>(x.size(axes[i]));
    const auto number = static_cast<float>(given.empty() || !c.ok() ? 1 : given[i]);
    const float out = by_size ? number : std::floor(number * in);
    if (!(out >= 1 && out <= kMaxFolded)) c.Invalid("a size of its result is out of range");
    if (!c.ok()) return {};
    Stretch& s = stretches[AxisOf(x, axes[i])];
    s = {s.in, static_cast<int64_t>(out), by_size ? out / in : number, by_size ? out : number * in};
  }
  c.Ignore({"keep_aspect_ratio_policy"});
  if (by_size) KeepAspectRatio(c, x, axes, stretches);
  return stretches;
}

// With antialias the filter is widened by the factor by which the axis shrinks. Its weights are
// then scaled to a sum of 1, as they are when those outside are left out.
Value FilterAxis(const Settings& settings, const Value& x, int64_t axis, const Stretch& s) {
  const float squeeze = settings.antialias ? std::min(s.scale, 1.0F) : 1;
  const auto reach =
      static_cast<int64_t>(std::ceil(static_cast<float>(settings.reach()) / squeeze));
  const auto position = [&](int64_t i, int64_t tap) {
    return static_cast<int64_t>(std::floor(settings.Source(s, i))) + 1 - reach + tap;
  };
  Value windows = PickWindows(x, axis, s.out, 2 * reach, [&](int64_t i, int64_t tap) {
    return std::clamp<int64_t>(position(i, tap), 0, s.in - 1);
  });
  if (!DraftOf(x).ok()) return windows;
  const Value all = DraftOf(x).Vector(DType::kF32, s.out * 2 * reach, [&](int64_t k) {
    const int64_t i = k / (2 * reach);
    const int64_t at = position(i, k % (2 * reach));
    if (settings.excludes_outside && (at < 0 || at >= s.in)) return 0.0F;
    return settings.Weight((static_cast<float>(at) - settings.Source(s, i)) * squeeze);
  });
  Dims dims(windows.rank() - axis, 1);
  dims[0] = s.out;
  dims[1] = 2 * reach;
  const Value weights = Reshape(all, dims);
  constexpr auto kSum = op::Reduce::Kind::kSum;
  return ReduceAway(kSum, windows * (weights / AddReduce(kSum, weights, {1})), axis + 1);
}

Value ResizeAxis(const Settings& settings, const Value& x, int64_t axis, const Stretch& s) {
  const auto take = [&](auto position) {
    return Pick(x, axis, s.out, [&](int64_t i) {
      return std::clamp<double>(position(settings.Source(s, i)), 0, static_cast<double>(s.in - 1));
    });
  };
  if (settings.mode == "nearest") return take([&](float at) { return settings.Nearest(at); });
  if (settings.antialias || settings.excludes_outside) return FilterAxis(settings, x, axis, s);
  const int reach = settings.reach();
  std::optional<Value> sum;
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    const auto position = [&](float at) { return std::floor(at) + static_cast<float>(tap); };
    const Value weights = DraftOf(x).Vector(DType::kF32, s.out, [&](int64_t i) {
      const float at = settings.Source(s, i);
      return settings.Weight(position(at) - at);
    });
    const Value part = take(position) * Along(weights, axis, x.rank());
    sum = sum ? *sum + part : part;
  }
  return *sum;
}

Value Resize(Call& c) {
  using Mode = op::Resize::Mode;
  Value x = c.In(0);
  const Settings settings(c);
  const std::vector<Stretch> s = ReadStretches(c, x);
  if (!IsFloat(TermOf(x).dtype) && settings.mode != "nearest")
    return c.Unsupported("blending integers");
  if (s.size() == 4 && !s[0].changes() && !s[1].changes() && settings.IsPrimitive(s[2]) &&
      settings.IsPrimitive(s[3])) {
    const Mode smooth = settings.mode == "linear" ? Mode::kBilinear : Mode::kBicubic;
    return AddNameless(
        op::Resize{settings.mode == "nearest" ? Mode::kNearest : smooth, s[2].out, s[3].out,
                   settings.coordinates == "align_corners", settings.antialias},
        {x});
  }
  for (int64_t axis = 0; axis < std::ssize(s); ++axis) {
    // Runtimes disagree on which neighbour is the nearest then.
    if (c.opset < 11 && s[axis].scale < 1 && settings.mode == "nearest")
      return c.Unsupported("shrinking to the nearest before opset 11");
    if (s[axis].changes()) x = ResizeAxis(settings, x, axis, s[axis]);
  }
  return x;
}

constexpr OpRule kResizeTable[] = {{"Resize", Resize}, {"Upsample", Resize}};

}  // namespace

std::span<const OpRule> ResizeOps() { return kResizeTable; }

}  // namespace layertap::onnx
