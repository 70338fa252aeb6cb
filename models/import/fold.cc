#include "layertap/models/import/fold.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "layertap/kernels/geometry.h"
#include "layertap/kernels/reference/compute.h"

namespace layertap::importer {
namespace {

using Operands = std::vector<FoldOperand>;

Numbers Strided(const Numbers& source, int64_t at, const Shape& strides, const Shape& shape) {
  Numbers out(ElementCount(shape));
  Shape position(shape.size());
  for (double& number : out) {
    number = source[at];
    for (size_t axis = shape.size(); axis-- > 0;) {
      at += strides[axis];
      if (++position[axis] < shape[axis]) break;
      at -= strides[axis] * std::exchange(position[axis], 0);
    }
  }
  return out;
}

Numbers Repeated(const FoldOperand& x, const Shape& shape) {
  return Strided(x.numbers, 0, BroadcastStrides(x.shape, shape), shape);
}

Numbers Compute(const op::Unary& op, const Operands& in, const Shape&) {
  Numbers out = in[0].numbers;
  for (double& number : out) number = reference::Apply(op.kind, number);
  return out;
}

Numbers Compute(const op::Binary& op, const Operands& in, const Shape& shape) {
  Numbers out = Repeated(in[0], shape);
  const Numbers right = Repeated(in[1], shape);
  for (size_t i = 0; i < out.size(); ++i) out[i] = reference::Apply(op.kind, out[i], right[i]);
  return out;
}

Numbers Compute(const op::Reshape&, const Operands& in, const Shape&) { return in[0].numbers; }

Numbers Compute(const op::Broadcast&, const Operands& in, const Shape& shape) {
  return Repeated(in[0], shape);
}

Numbers Compute(const op::Transpose& op, const Operands& in, const Shape& shape) {
  const Shape dense = DenseStrides(in[0].shape);
  Shape strides;
  for (const int64_t axis : op.order) strides.push_back(dense[axis]);
  return Strided(in[0].numbers, 0, strides, shape);
}

Numbers Compute(const op::Slice& op, const Operands& in, const Shape& shape) {
  const Shape strides = DenseStrides(in[0].shape);
  return Strided(in[0].numbers, op.start * strides[op.axis], strides, shape);
}

Numbers Compute(const op::Concat& op, const Operands& in, const Shape& shape) {
  const AxisSplit split(shape, op.axis, op.axis);
  Numbers out;
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (const FoldOperand& part : in) {
      const int64_t length = part.shape[op.axis] * split.inner;
      const auto first = part.numbers.begin() + outer * length;
      out.insert(out.end(), first, first + length);
    }
  }
  return out;
}

Numbers Compute(const op::Gather& op, const Operands& in, const Shape&) {
  const AxisSplit split(in[0].shape, op.axis, op.axis);
  const auto size = static_cast<double>(split.middle);
  Numbers out;
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (const double index : in[1].numbers) {
      if (!(index >= -size && index < size)) {
        out.insert(out.end(), split.inner, NAN);
        continue;
      }
      const auto position = static_cast<int64_t>(index < 0 ? index + size : index);
      const auto first = in[0].numbers.begin() + (outer * split.middle + position) * split.inner;
      out.insert(out.end(), first, first + split.inner);
    }
  }
  return out;
}

Numbers Compute(const op::TakeAlongAxis& op, const Operands& in, const Shape& shape) {
  const AxisSplit split(shape, op.axis, op.axis);
  const int64_t size = in[0].shape[op.axis];
  Numbers out(in[1].numbers.size(), NAN);
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const double index = in[1].numbers[i];
    if (!(index >= static_cast<double>(-size) && index < static_cast<double>(size))) continue;
    const int64_t position = (static_cast<int64_t>(index) + size) % size;
    const int64_t outer = i / split.inner / split.middle;
    out[i] = in[0].numbers[(outer * size + position) * split.inner + i % split.inner];
  }
  return out;
}

Numbers Compute(const op::ArgSort& op, const Operands& in, const Shape& shape) {
  const AxisSplit split(shape, op.axis, op.axis);
  Numbers out(in[0].numbers.size());
  Shape order(split.middle);
  for (int64_t line = 0; line < split.outer * split.inner; ++line) {
    const int64_t first = line / split.inner * split.middle * split.inner + line % split.inner;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
      const double a = in[0].numbers[first + (op.descending ? j : i) * split.inner];
      const double b = in[0].numbers[first + (op.descending ? i : j) * split.inner];
      return a < b || (std::isnan(b) && !std::isnan(a));
    });
    for (int64_t i = 0; i < split.middle; ++i) out[first + i * split.inner] = order[i];
  }
  return out;
}

Numbers Compute(const op::Reduce& op, const Operands& in, const Shape& shape) {
  const AxisSplit split(in[0].shape, op.first_axis, op.last_axis);
  const bool is_max = op.kind == op::Reduce::Kind::kMax;
  const auto join = is_max ? op::Binary::Kind::kMax : op::Binary::Kind::kAdd;
  Numbers out(ElementCount(shape), is_max ? -INFINITY : 0);
  for (int64_t i = 0; i < std::ssize(in[0].numbers); ++i) {
    double& total = out[i / split.inner / split.middle * split.inner + i % split.inner];
    total = reference::Apply(join, total, in[0].numbers[i]);
  }
  if (op.kind == op::Reduce::Kind::kMean) {
    for (double& total : out) total /= static_cast<double>(split.middle);
  }
  return out;
}

template <typename T>
concept Foldable = requires(const T& op) { Compute(op, Operands(), Shape()); };

template <typename T>
Numbers Widened(std::span<const T> values) {
  return {values.begin(), values.end()};
}

}  // namespace

bool CanFold(const Op& op) {
  return std::visit([]<typename T>(const T&) { return Foldable<T>; }, op);
}

Numbers Fold(const Op& op, const Operands& in, const Shape& shape) {
  if (ElementCount(shape) == 0) return {};
  return std::visit(
      [&]<typename T>(const T& which) {
        if constexpr (Foldable<T>) return Compute(which, in, shape);
        return Numbers();
      },
      op);
}

Numbers ToNumbers(const Tensor& tensor) {
  if (tensor.dtype() == DType::kI64) return Widened(tensor.values<int64_t>());
  if (tensor.dtype() == DType::kI32) return Widened(tensor.values<int32_t>());
  if (tensor.dtype() == DType::kF64) return Widened(tensor.values<double>());
  return Widened<float>(tensor.ToFloats());
}

std::optional<Numbers> ConstantReader::Read(NodeId id) {
  int ops_left = 32;
  return Evaluate(id, ops_left);
}

std::optional<Numbers> ConstantReader::Evaluate(NodeId id, int& ops_left) {
  const auto shape_of = [&](NodeId each) { return Resolve(graph_.nodes[each].type.dims, 1); };
  const Node& node = graph_.nodes[id];
  const int64_t count = ElementCount(shape_of(id));
  if (ops_left == 0 || count > std::min(4 * kMaxFolded, budget_)) return std::nullopt;
  --ops_left;
  budget_ -= count;
  if (const auto* constant = node.As<op::Constant>()) return ToNumbers(*constant->tensor);
  if (const auto* literal = node.As<op::Literal>()) return Numbers{literal->value};
  if (!CanFold(node.op)) return std::nullopt;
  std::vector<std::pair<Shape, Numbers>> values;
  for (const NodeId operand : node.operands) {
    std::optional<Numbers> numbers = Evaluate(operand, ops_left);
    if (!numbers) return std::nullopt;
    values.emplace_back(shape_of(operand), *std::move(numbers));
  }
  std::vector<FoldOperand> in;
  in.reserve(values.size());
  for (const auto& [shape, numbers] : values) in.push_back({shape, numbers});
  return Fold(node.op, in, shape_of(id));
}

}  // namespace layertap::importer
