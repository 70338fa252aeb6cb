// ONNX's GridSample and AffineGrid, which follow PyTorch's definitions.
#include "layertap/core/text.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

// For each point of the grid, one element that it reads and that element's weight.
struct Sample {
  Value position;
  Value weight;
};

// What the points read along one axis of the input.
struct Sampler {
  Value Bounded(const Value& at) const {
    const double last = size - 1;
    if (padding != "reflection" || size == 1) return Clamp(at, 0, last);
    const double low = aligned ? 0 : -0.5;
    const double span = aligned ? last : size;
    const Value distance = Abs(at - low);
    const Value turn = distance - Floor(distance / (2 * span)) * (2 * span);
    return Clamp((low + span) - Abs(turn - span), 0, last);
  }

  // With zeros as padding, an element outside has no weight.
  Sample At(const Value& position, const Value& weight) const {
    if (padding != "zeros" && mode == "cubic") return {Bounded(position), weight};
    const Value inside = Clamp(position, 0, size - 1);
    return {inside, padding == "zeros" ? Mask(weight, Equal(inside, position)) : weight};
  }

  // `coordinates` run from -1 to 1.
  std::vector<Sample> Samples(const Value& coordinates) const {
    Value at = aligned ? (coordinates + 1) / 2 * (size - 1) : ((coordinates + 1) * size - 1) / 2;
    if (padding != "zeros" && mode != "cubic") at = Bounded(at);
    if (mode == "nearest") return {At(Round(at), DraftOf(at).Scalar(1))};
    const Value below = Floor(at);
    const Value t = at - below;
    if (mode == "linear") return {At(below, 1 - t), At(below + 1, t)};
    constexpr double kA = -0.75;
    const auto near = [](const Value& x) { return ((kA + 2) * x - (kA + 3)) * x * x + 1; };
    const auto far = [](const Value& x) { return (((x - 5) * x + 8) * x - 4) * kA; };
    return {At(below - 1, far(t + 1)), At(below, near(t)), At(below + 1, near(1 - t)),
            At(below + 2, far(2 - t))};
  }

  std::string mode;
  std::string padding;
  bool aligned;
  double size = 1;
};

Value GridSample(Call& c) {
  const Value x = c.In(0);
  const Value grid = AsFloats(c.In(1));
  Sampler sampler = {c.Text("mode", "linear"), c.Text("padding_mode", "zeros"),
                     c.Int("align_corners", 0) != 0};
  if (sampler.mode == "bilinear" || sampler.mode == "bicubic") sampler.mode.erase(0, 2);
  if (sampler.mode != "linear" && sampler.mode != "nearest" && sampler.mode != "cubic")
    return c.Unsupported(Quote(sampler.mode));
  if (sampler.padding != "zeros" && sampler.padding != "border" && sampler.padding != "reflection")
    return c.Unsupported(Quote(sampler.padding));
  if (!IsFloat(TermOf(x).dtype)) return c.Unsupported("sampling integers");
  const int64_t axes = x.rank() - 2;
  if (axes < 1 || axes > 3) return c.Unsupported("an input of other than one to three axes");
  if (grid.rank() != x.rank() || grid.size(-1) != axes || grid.size(0) != x.size(0))
    return c.Invalid("its grid does not fit its input");

  // Each combination of one sample for each axis is one position in the flattened input.
  const Value points = Reshape(grid, {x.size(0), 1, -1, axes});
  std::vector<Sample> samples;
  for (int64_t axis = 0; axis < axes; ++axis) {
    sampler.size = static_cast<double>(x.size(2 + axis));
    const std::vector<Sample> own = sampler.Samples(Select(points, 3, axes - 1 - axis));
    for (const Sample& outer : std::exchange(samples, axis == 0 ? own : std::vector<Sample>())) {
      const Value start = outer.position * sampler.size;
      for (const Sample& inner : own)
        samples.push_back({start + inner.position, outer.weight * inner.weight});
    }
  }
  const Value flat = JoinFrom(x, 2);
  std::optional<Value> sum;
  for (const auto& [position, weight] : samples) {
    // What stands in for an element outside must not bring an infinity along.
    const Value part = Mask(Take(flat, 2, position), weight) * weight;
    sum = sum ? *sum + part : part;
  }
  Dims dims = c.In(1).dims();
  dims.pop_back();
  dims.insert(dims.begin() + 1, x.size(1));
  return Reshape(*sum, dims);
}

Value AffineGrid(Call& c) {
  const Value matrices = c.In(0);
  const Shape size = ReadIntegers(c.In(1));
  const bool aligned = c.Int("align_corners", 0) != 0;
  const int64_t axes = std::ssize(size) - 2;
  if (axes < 2 || axes > 3 || matrices.shape() != Shape{size[0], axes, axes + 1})
    return c.Invalid("its matrices do not fit its size");
  Dims dims = ToDims({size.begin() + 2, size.end()});
  dims.emplace_back(1);
  // A point is (x, y, 1) or (x, y, z, 1), where x runs along the last axis.
  std::vector<Value> coordinates = {Broadcast(c.draft.Scalar(1), dims)};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const auto count = static_cast<double>(size[2 + axis]);
    if (aligned && count == 1) return c.Unsupported("align_corners with a size of 1");
    const Value line = c.draft.Vector(DType::kF32, size[2 + axis], [&](int64_t i) {
      return (aligned ? 2.0 * i / (count - 1) : (2.0 * i + 1) / count) - 1;
    });
    coordinates.insert(coordinates.begin(), Broadcast(Along(line, axis, axes + 1), dims));
  }
  const Value points = Reshape(Concat(coordinates, -1), {-1, axes + 1});
  dims.back() = axes;
  dims.insert(dims.begin(), size[0]);
  return Reshape(MatMul(points, Transpose(matrices, {0, 2, 1})), dims);
}

constexpr OpRule kSampleTable[] = {{"AffineGrid", AffineGrid}, {"GridSample", GridSample}};

}  // namespace

std::span<const OpRule> SampleOps() { return kSampleTable; }

}  // namespace layertap::onnx
