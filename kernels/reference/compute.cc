#include "layertap/kernels/reference/compute.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "layertap/kernels/geometry.h"

namespace layertap::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double Larger(double a, double b) { return Apply(op::BinaryKind::kMax, a, b); }

void SoftmaxInPlace(std::vector<double>& values) {
  const double largest = *std::ranges::max_element(values);
  double total = 0;
  for (double& value : values) total += value = std::exp(value - largest);
  for (double& value : values) value /= total;
}

// Where element `flat` of an array of `shape` lies in an array that is read with `strides`.
int64_t Offset(int64_t flat, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) {
    offset += flat % shape[axis] * strides[axis];
  }
  return offset;
}

// A 4-axis array in either layout.
struct Map {
  struct Position {
    int64_t n, c, y, x;
  };

  Map(const Shape& shape, bool last)
      : channels(shape[last ? 3 : 1]),
        height(shape[last ? 1 : 2]),
        width(shape[last ? 2 : 3]),
        channels_last(last) {}

  bool Contains(int64_t y, int64_t x) const { return y >= 0 && y < height && x >= 0 && x < width; }
  int64_t Index(int64_t n, int64_t c, int64_t y, int64_t x) const {
    return channels_last ? ((n * height + y) * width + x) * channels + c
                         : ((n * channels + c) * height + y) * width + x;
  }
  Position At(int64_t i) const {
    const int64_t n = i / (channels * height * width);
    if (channels_last)
      return {n, i % channels, i / channels / width % height, i / channels % width};
    return {n, i / width / height % channels, i / width % height, i % width};
  }

  int64_t channels, height, width;
  bool channels_last;
};

// One overload for each op. Most say how to compute element i of the result.
class Loops {
 public:
  Loops(const KernelSpec& spec, const KernelArgs& args)
      : spec_(spec),
        args_(args),
        shape_(spec.result.shape),
        out_(reinterpret_cast<float*>(args.result)) {}

  void operator()(const op::Input&) const {}
  void operator()(const op::Constant& op) const {
    ConvertToFloat(op.tensor->dtype(), op.tensor->bytes().data(), op.tensor->size(), out_);
  }
  void operator()(const op::Literal& op) const {
    std::ranges::copy(op.ToTensor()->bytes(), args_.result);
  }
  void operator()(const op::Cast&) const {
    ConvertToFloat(spec_.operands[0].dtype, args_.operands[0], ElementCount(shape_), out_);
  }
  void operator()(const op::Lookup&) const {
    Each([&](int64_t i) {
      return In(1)[i % shape_.back() * 256 + std::to_integer<int>(args_.operands[0][i])];
    });
  }
  void operator()(const op::Unary& op) const {
    Each([&](int64_t i) { return Apply(op.kind, In(0)[i]); });
  }
  void operator()(const op::Binary& op) const {
    const Shape a = BroadcastStrides(ShapeOf(0), shape_);
    const Shape b = BroadcastStrides(ShapeOf(1), shape_);
    Each([&](int64_t i) {
      return Apply(op.kind, In(0)[Offset(i, shape_, a)], In(1)[Offset(i, shape_, b)]);
    });
  }

  void operator()(const op::Conv& op) const {
    const Map in(ShapeOf(0), op.channels_last);
    const Map weight(ShapeOf(1), false);
    const Map out(shape_, op.channels_last);
    const int64_t in_step = in.Index(0, 1, 0, 0);
    const int64_t weight_step = weight.Index(0, 1, 0, 0);
    Each([&](int64_t i) {
      const auto [n, o, oy, ox] = out.At(i);
      const int64_t first = o / (out.channels / op.groups) * weight.channels;
      double sum = 0;
      for (int64_t ky = 0; ky < weight.height; ++ky) {
        for (int64_t kx = 0; kx < weight.width; ++kx) {
          const int64_t y = oy * op.stride[0] - op.pad[0] + ky * op.dilation[0];
          const int64_t x = ox * op.stride[1] - op.pad[1] + kx * op.dilation[1];
          if (!in.Contains(y, x)) continue;
          sum += Dot(In(0) + in.Index(n, first, y, x), in_step, In(1) + weight.Index(o, 0, ky, kx),
                     weight_step, weight.channels);
        }
      }
      return Finish(op.epilogue, sum, o, i);
    });
  }
  void operator()(const op::Linear& op) const {
    const int64_t columns = ShapeOf(1)[0];
    const int64_t depth = ShapeOf(1)[1];
    Each([&](int64_t i) {
      const double sum = Dot(In(0) + i / columns * depth, 1, In(1) + i % columns * depth, 1, depth);
      return Finish(op.epilogue, sum, i % columns, i);
    });
  }
  void operator()(const op::MatMul&) const {
    Shape a = BroadcastStrides(ShapeOf(0), shape_);
    Shape b = BroadcastStrides(ShapeOf(1), shape_);
    a[a.size() - 1] = 0;
    b[b.size() - 2] = 0;
    Each([&](int64_t i) {
      return Dot(In(0) + Offset(i, shape_, a), 1, In(1) + Offset(i, shape_, b), shape_.back(),
                 ShapeOf(0).back());
    });
  }
  void operator()(const op::Attention& op) const {
    const int64_t size = shape_[2] / op.heads;
    const int64_t keys = ShapeOf(1)[1];
    const int64_t width = ShapeOf(1)[2];
    const bool has_bias = args_.operands.size() == 4;
    const Shape strides = has_bias ? BroadcastStrides(ShapeOf(3), ShapeOf(3)) : Shape();
    for (int64_t i = 0; i < ElementCount(shape_) / size; ++i) {
      const int64_t head = i % op.heads;
      const int64_t query = i / op.heads % shape_[1];
      const int64_t row = i / op.heads / shape_[1];
      const int64_t first_key = row * keys * width + head / (shape_[2] / width) * size;
      const auto [begin, end] = op.Visible(query, shape_[1], keys);
      std::vector<double> weights(keys, -kInfinity);
      for (int64_t t = begin; t < end; ++t) {
        weights[t] = op.scale * Dot(In(0) + i * size, 1, In(1) + first_key + t * width, 1, size);
        if (!has_bias) continue;
        // In f32, where a very low bias leaves nothing of the score.
        weights[t] = static_cast<float>(
            weights[t] +
            In(3)[row % ShapeOf(3)[0] * strides[0] + head * strides[1] + query * strides[2] + t]);
      }
      SoftmaxInPlace(weights);
      for (int64_t d = 0; d < size; ++d) {
        double sum = 0;
        for (int64_t t = begin; t < end; ++t) sum += weights[t] * In(2)[first_key + t * width + d];
        out_[i * size + d] = static_cast<float>(sum);
      }
    }
  }

  void operator()(const op::Pool& op) const {
    const Map in(ShapeOf(0), op.channels_last);
    const Map out(shape_, op.channels_last);
    Each([&](int64_t i) {
      const auto [n, c, oy, ox] = out.At(i);
      double largest = -kInfinity;
      double sum = 0;
      double count = 0;
      for (int64_t k = 0; k < op.kernel[0] * op.kernel[1]; ++k) {
        const int64_t y = oy * op.stride[0] - op.pad[0] + k / op.kernel[1];
        const int64_t x = ox * op.stride[1] - op.pad[1] + k % op.kernel[1];
        if (in.Contains(y, x) || op.count_padding) ++count;
        if (!in.Contains(y, x)) continue;
        largest = Larger(largest, In(0)[in.Index(n, c, y, x)]);
        sum += In(0)[in.Index(n, c, y, x)];
      }
      return op.kind == op::Pool::Kind::kMax ? largest : sum / count;
    });
  }
  void operator()(const op::Resize& op) const {
    const Map in(ShapeOf(0), op.channels_last);
    const Map out(shape_, op.channels_last);
    const auto rows = ResizeTaps(op, in.height, out.height);
    const auto columns = ResizeTaps(op, in.width, out.width);
    Each([&](int64_t i) {
      const auto [n, c, oy, ox] = out.At(i);
      double sum = 0;
      for (const ResizeTap& y : rows[oy]) {
        for (const ResizeTap& x : columns[ox]) {
          sum += static_cast<double>(y.weight) * x.weight * In(0)[in.Index(n, c, y.index, x.index)];
        }
      }
      return sum;
    });
  }

  void operator()(const op::BatchNorm& op) const {
    const AxisSplit split(shape_, 1, 1);
    Each([&](int64_t i) {
      const int64_t c = i / split.inner % split.middle;
      const double deviation = std::sqrt(static_cast<double>(In(4)[c]) + op.epsilon);
      return (static_cast<double>(In(0)[i]) - In(3)[c]) / deviation * In(1)[c] + In(2)[c];
    });
  }
  void operator()(const op::LayerNorm& op) const {
    const int64_t last = std::ssize(shape_) - 1;
    EachLine(last, last, [&](std::vector<double>& line) {
      const auto count = static_cast<double>(line.size());
      double mean = 0;
      double variance = 0;
      for (const double x : line) mean += x / count;
      for (const double x : line) variance += (x - mean) * (x - mean) / count;
      for (size_t c = 0; c < line.size(); ++c) {
        line[c] = (line[c] - mean) / std::sqrt(variance + op.epsilon) * In(1)[c] + In(2)[c];
      }
    });
  }
  void operator()(const op::Softmax& op) const { EachLine(op.axis, op.axis, SoftmaxInPlace); }
  void operator()(const op::Reduce& op) const {
    using enum op::Reduce::Kind;
    EachLine(op.first_axis, op.last_axis, [&](std::vector<double>& line) {
      double total = op.kind == kMax ? -kInfinity : 0;
      for (const double x : line) total = op.kind == kMax ? Larger(total, x) : total + x;
      line = {op.kind == kMean ? total / static_cast<double>(line.size()) : total};
    });
  }
  void operator()(const op::ArgSort& op) const {
    EachLine(op.axis, op.axis, [&](std::vector<double>& line) {
      const std::vector<double> keys = line;
      std::iota(line.begin(), line.end(), 0);
      std::ranges::stable_sort(line, [&](double i, double j) {
        const double a = keys[static_cast<size_t>(op.descending ? j : i)];
        const double b = keys[static_cast<size_t>(op.descending ? i : j)];
        return a < b || (std::isnan(b) && !std::isnan(a));
      });
    });
  }

  void operator()(const op::Reshape&) const {
    std::memcpy(args_.result, args_.operands[0], spec_.result.bytes());
  }
  void operator()(const op::Transpose& op) const {
    const Shape dense = DenseStrides(ShapeOf(0));
    Shape strides;
    for (const int64_t axis : op.order) strides.push_back(dense[axis]);
    Strided(0, strides);
  }
  void operator()(const op::Slice& op) const {
    const Shape strides = DenseStrides(ShapeOf(0));
    Strided(op.start * strides[op.axis], strides);
  }
  void operator()(const op::Concat& op) const {
    const AxisSplit split(shape_, op.axis, op.axis);
    Move([&](int64_t i) {
      int64_t position = i / split.inner % split.middle;
      size_t part = 0;
      while (position >= ShapeOf(part)[op.axis]) position -= ShapeOf(part++)[op.axis];
      const int64_t outer = i / split.inner / split.middle;
      return At(part, (outer * ShapeOf(part)[op.axis] + position) * split.inner + i % split.inner);
    });
  }
  void operator()(const op::Broadcast&) const { Strided(0, BroadcastStrides(ShapeOf(0), shape_)); }
  void operator()(const op::Gather& op) const { Pick(op.axis, ElementCount(ShapeOf(1)), false); }
  void operator()(const op::TakeAlongAxis& op) const { Pick(op.axis, shape_[op.axis], true); }

 private:
  const float* In(size_t i) const { return reinterpret_cast<const float*>(args_.operands[i]); }
  const Shape& ShapeOf(size_t i) const { return spec_.operands[i].shape; }

  static double Dot(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count) {
    double sum = 0;
    for (int64_t k = 0; k < count; ++k) sum += static_cast<double>(a[k * a_step]) * b[k * b_step];
    return sum;
  }

  double Finish(const op::Epilogue& epilogue, double sum, int64_t channel, int64_t i) const {
    if (epilogue.HasBias(args_.operands.size())) sum += In(2)[channel];
    if (epilogue.residual) sum += In(args_.operands.size() - 1)[i];
    return epilogue.activation ? Apply(*epilogue.activation, sum) : sum;
  }

  template <typename Element>
  void Each(Element element) const {
    const int64_t count = ElementCount(shape_);
    for (int64_t i = 0; i < count; ++i) out_[i] = static_cast<float>(element(i));
  }

  const std::byte* At(size_t operand, int64_t i) const {
    return args_.operands[operand] + i * ByteSize(spec_.result.dtype);
  }

  // Copies element i of the result, of any type, from source(i).
  template <typename Source>
  void Move(Source source) const {
    const int64_t size = ByteSize(spec_.result.dtype);
    const int64_t count = ElementCount(shape_);
    for (int64_t i = 0; i < count; ++i) std::memcpy(args_.result + i * size, source(i), size);
  }

  void Strided(int64_t start, const Shape& strides) const {
    Move([&](int64_t i) { return At(0, start + Offset(i, shape_, strides)); });
  }

  // Takes `count` positions of `axis`. With `each`, every element has an index of its own.
  void Pick(int64_t axis, int64_t count, bool each) const {
    const AxisSplit split(ShapeOf(0), axis, axis);
    const auto size = static_cast<double>(split.middle);
    std::vector<float> indices(ElementCount(ShapeOf(1)));
    ConvertToFloat(spec_.operands[1].dtype, args_.operands[1], std::ssize(indices), indices.data());
    Move([&](int64_t i) {
      const double index = std::trunc(indices[each ? i : i / split.inner % count]);
      if (!(index >= -size && index < size)) return MissingElement(spec_.result.dtype);
      const auto position = static_cast<int64_t>(index < 0 ? index + size : index);
      const int64_t outer = i / split.inner / count;
      return At(0, (outer * split.middle + position) * split.inner + i % split.inner);
    });
  }

  // Replaces each line along axes [first, last] by what `change` makes of it.
  template <typename Change>
  void EachLine(int64_t first, int64_t last, Change change) const {
    const AxisSplit split(ShapeOf(0), first, last);
    std::vector<double> line;
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      for (int64_t inner = 0; inner < split.inner; ++inner) {
        const auto index = [&](size_t i) {
          return (outer * line.size() + i) * split.inner + inner;
        };
        line.resize(split.middle);
        for (size_t i = 0; i < line.size(); ++i) line[i] = In(0)[index(i)];
        change(line);
        for (size_t i = 0; i < line.size(); ++i) out_[index(i)] = static_cast<float>(line[i]);
      }
    }
  }

  const KernelSpec& spec_;
  const KernelArgs& args_;
  const Shape& shape_;
  float* out_;
};

}  // namespace

void Compute(const KernelSpec& spec, const KernelArgs& args) {
  std::visit(Loops(spec, args), spec.op);
}

}  // namespace layertap::reference
