// ONNX's ops that make constants and move elements.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "layertap/core/text.h"
#include "layertap/graph/shape_rules.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

template <typename T>
Value List(Call& c, DType dtype, const std::vector<T>& values) {
  return c.draft.FromNumbers(dtype, {std::ssize(values)}, {values.begin(), values.end()});
}

Value Constant(Call& c) {
  if (const auto* tensor = c.Find<Tensor>("value")) return c.draft.FromTensor(*tensor);
  if (const auto* narrow = c.Find<NarrowTensor>("value"))
    return c.draft.WithRange(c.draft.FromTensor(narrow->tensor), narrow->range);
  if (const auto* one = c.Find<float>("value_float")) return c.draft.Scalar(*one);
  if (const auto* one = c.Find<int64_t>("value_int")) return c.draft.Scalar(*one, DType::kI64);
  if (const auto* all = c.Find<std::vector<float>>("value_floats"))
    return List(c, DType::kF32, *all);
  if (const auto* all = c.Find<Shape>("value_ints")) return List(c, DType::kI64, *all);
  return c.Unsupported("its type");
}

Value ConstantOfShape(Call& c) {
  const auto* value = c.Find<Tensor>("value");
  const Value number = value ? Reshape(c.draft.FromTensor(*value), {}) : c.draft.Scalar(0);
  return Broadcast(number, ToDims(ReadIntegers(c.In(0))));
}

Value Range(Call& c) {
  const double start = ReadScalar(c.In(0));
  const double step = ReadScalar(c.In(2));
  const double count = std::ceil((ReadScalar(c.In(1)) - start) / step);
  if (!(count <= kMaxFolded)) return c.Invalid(absl::StrCat("it has ", count, " elements"));
  return c.draft.Vector(TermOf(c.In(0)).dtype, static_cast<int64_t>(std::max(count, 0.0)),
                        [&](int64_t i) { return start + static_cast<double>(i) * step; });
}

// As Python reads one end of a slice.
int64_t Bound(int64_t position, int64_t size, int64_t least, int64_t most) {
  return std::max(least, std::min(position < 0 ? position + size : position, most));
}

Value ShapeOf(Call& c) {
  const Shape shape = c.In(0).shape();
  const int64_t rank = std::ssize(shape);
  const int64_t start = Bound(c.Int("start", 0), rank, 0, rank);
  const int64_t end = Bound(c.Int("end", rank), rank, start, rank);
  return List(c, DType::kI64, Shape(shape.begin() + start, shape.begin() + end));
}

Value ReshapeOp(Call& c) {
  const Value x = c.In(0);
  Shape shape = ReadIntegers(c.In(1));
  if (c.Int("allowzero", 0) == 0) {
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] == 0 ? x.size(i) : shape[i];
  }
  return Reshape(x, ToDims(shape));
}

Value Flatten(Call& c) {
  const Value x = c.In(0);
  int64_t axis = c.Int("axis", 1);
  if (axis != x.rank()) axis = AxisOf(x, axis);
  const Shape shape = x.shape();
  return Reshape(x, {ElementCount({shape.begin(), shape.begin() + axis}), -1});
}

Value SqueezeOp(Call& c) {
  const Shape axes = c.IntsOrInput("axes", 1);
  Shape shape = c.In(0).shape();
  std::erase(shape, 1);
  return axes.empty() ? Reshape(c.In(0), ToDims(shape)) : Squeeze(c.In(0), axes);
}

Value TransposeOp(Call& c) {
  Shape reversed = Axes(0, c.In(0).rank());
  std::ranges::reverse(reversed);
  return AddNameless(op::Transpose{c.Ints("perm", reversed)}, {c.In(0)});
}

// `shape` and that of `x` broadcast to each other.
Value Expand(const Value& x, const Shape& shape) {
  if (const absl::Status valid = CheckShape(shape); !valid.ok()) return FailAt(x, valid);
  const absl::StatusOr<Dims> dims = op::BroadcastDims(x.dims(), ToDims(shape));
  return dims.ok() ? Broadcast(x, *dims) : FailAt(x, dims.status());
}

Value SliceOp(Call& c) {
  const Shape starts = c.IntsOrInput("starts", 1);
  const Shape ends = c.IntsOrInput("ends", 2);
  Shape axes = c.IntsOrInput("axes", 3);
  if (axes.empty()) axes = Axes(0, std::ssize(starts));
  const Shape steps = c.Has(4) ? ReadIntegers(c.In(4)) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || axes.size() > kMaxRank || std::ranges::count(steps, 0) > 0) {
    return c.Invalid("it takes a start, an end and a step other than 0 for each axis");
  }
  Value x = c.In(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x.size(axes[i]);
    const int64_t step = steps[i];
    const int64_t start = Bound(starts[i], size, 0, step > 0 ? size : size - 1);
    const int64_t end = Bound(ends[i], size, step > 0 ? 0 : -1, size);
    const int64_t count = std::max<int64_t>(0, (end - start + step + (step > 0 ? -1 : 1)) / step);
    x = step == 1 ? Slice(x, axes[i], start, start + count)
                  : Pick(x, axes[i], count, [&](int64_t k) { return start + k * step; });
  }
  return x;
}

Value Split(Call& c) {
  const Value x = c.In(0);
  const int64_t axis = c.Int("axis", 0);
  const int64_t size = x.size(axis);
  const int64_t parts = c.output_count();
  const Shape sizes = c.IntsOrInput("split", 1);
  if (c.Int("num_outputs", parts) != parts || (!sizes.empty() && std::ssize(sizes) != parts)) {
    return c.Invalid("it takes one size for each output");
  }
  std::vector<Value> results;
  int64_t start = 0;
  for (int64_t i = 0; i < parts && c.ok(); ++i) {
    const int64_t stop =
        sizes.empty() ? std::min(size, start + (size + parts - 1) / parts) : start + sizes[i];
    results.push_back(Slice(x, axis, std::exchange(start, stop), stop));
  }
  return start == size ? c.Results(results) : c.Invalid("its parts do not add up to the axis");
}

Value Tile(Call& c) {
  Value x = c.In(0);
  const Shape repeats = ReadIntegers(c.In(1));
  if (std::ssize(repeats) != x.rank()) return c.Invalid("it takes one count for each axis");
  for (int64_t axis = 0; axis < std::ssize(repeats) && c.ok(); ++axis) {
    Shape shape = x.shape();
    shape.insert(shape.begin() + axis, repeats[axis]);
    const Value copies = repeats[axis] == 1 ? x : Expand(Unsqueeze(x, {axis}), shape);
    if (!c.ok()) break;
    shape.erase(shape.begin() + axis);
    shape[axis] *= repeats[axis];
    x = Reshape(copies, ToDims(shape));
  }
  return x;
}

Value PadOp(Call& c) {
  Value x = c.In(0);
  const std::string mode = c.Text("mode", "constant");
  const Shape pads = c.IntsOrInput("pads", 1);
  const Value filler = c.Has(2) ? c.In(2) : c.draft.Scalar(c.Float("value", 0));
  const Shape axes = c.Has(3) ? ReadIntegers(c.In(3)) : Axes(0, x.rank());
  const std::map<std::string_view, PadMode> modes = {{"constant", PadMode::kConstant},
                                                     {"reflect", PadMode::kReflect},
                                                     {"edge", PadMode::kEdge},
                                                     {"wrap", PadMode::kWrap}};
  if (!modes.contains(mode)) return c.Unsupported(Quote(mode));
  if (pads.size() != 2 * axes.size() || axes.size() > kMaxRank) {
    return c.Invalid("it takes two amounts for each axis");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = pads[i];
    const int64_t after = pads[i + axes.size()];
    if (before == 0 && after == 0) continue;
    x = Pad(x, axes[i], {before, after, modes.at(mode), c.draft.Retype(filler, TermOf(x).dtype)});
  }
  return x;
}

Value DepthToSpace(Call& c) {
  const Value x = c.In(0);
  const int64_t block = c.Int("blocksize", 1);
  const int64_t n = x.size(0), h = x.size(2), w = x.size(3);
  const Value y = c.Text("mode", "DCR") == "DCR"
                      ? Transpose(Reshape(x, {n, block, block, -1, h, w}), {0, 3, 4, 1, 5, 2})
                      : Transpose(Reshape(x, {n, -1, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return Reshape(y, {n, -1, y.size(2) * y.size(3), y.size(4) * y.size(5)});
}

Value SpaceToDepth(Call& c) {
  const Value x = c.In(0);
  const int64_t block = std::max<int64_t>(1, c.Int("blocksize", 1));
  const int64_t n = x.size(0), h = x.size(2) / block, w = x.size(3) / block;
  const Value blocks = Reshape(x, {n, x.size(1), h, block, w, block});
  return Reshape(Transpose(blocks, {0, 3, 5, 1, 2, 4}), {n, -1, h, w});
}

// An index of several axes is made so, and GatherND looks at its columns one by one.
Value ConcatOp(Call& c) {
  const std::vector<Value> parts = c.Inputs();
  const int64_t axis = c.Int("axis", kMaxRank);
  Value joined = Concat(parts, axis);
  const auto is_column = [&](const Value& x) { return x.dims() == Resized(joined, -1, 1); };
  if (c.ok() && parts.size() > 1 && TermOf(joined).dtype == DType::kI64 &&
      joined.size(-1) == std::ssize(parts) && std::ranges::all_of(parts, is_column)) {
    TermOf(joined).columns = parts;
  }
  return joined;
}

Value Dropout(Call& c) {
  c.Ignore({"ratio", "seed"});
  return c.Has(2) && !Is(c.In(2), 0) ? c.Unsupported("training mode") : c.In(0);
}

constexpr OpRule kShapeTable[] = {
    {"Concat", ConcatOp},
    {"Constant", Constant},
    {"ConstantOfShape", ConstantOfShape},
    {"DepthToSpace", DepthToSpace},
    {"Dropout", Dropout},
    {"Expand", [](Call& c) { return Expand(c.In(0), ReadIntegers(c.In(1))); }},
    {"Flatten", Flatten},
    {"Identity", [](Call& c) { return c.In(0); }},
    {"Pad", PadOp},
    {"Range", Range},
    {"Reshape", ReshapeOp},
    {"Shape", ShapeOf},
    {"Size", [](Call& c) { return c.draft.Scalar(c.In(0).count(), DType::kI64); }},
    {"Slice", SliceOp},
    {"SpaceToDepth", SpaceToDepth},
    {"Split", Split},
    {"Squeeze", SqueezeOp},
    {"Tile", Tile},
    {"Transpose", TransposeOp},
    {"Unsqueeze", [](Call& c) { return Unsqueeze(c.In(0), c.IntsOrInput("axes", 1)); }},
};

}  // namespace

std::span<const OpRule> ShapeOps() { return kShapeTable; }

}  // namespace layertap::onnx
