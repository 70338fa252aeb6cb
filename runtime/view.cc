#include "layertap/runtime/view.h"

#include <algorithm>

#include "layertap/kernels/geometry.h"

namespace layertap {
namespace {

using Runs = std::vector<View::Run>;

Runs Join(const std::vector<Runs>& axes) {
  Runs joined;
  for (const Runs& axis : axes) {
    for (const View::Run& run : axis) {
      if (run.size == 1) continue;
      if (!joined.empty() && joined.back().stride == run.size * run.stride) {
        joined.back() = {joined.back().size * run.size, run.stride};
      } else {
        joined.push_back(run);
      }
    }
  }
  return joined;
}

// The runs of each axis of `shape`.
std::optional<std::vector<Runs>> Split(Runs runs, const Shape& shape) {
  std::vector<Runs> axes;
  auto next = runs.begin();
  for (int64_t left : shape) {
    Runs& axis = axes.emplace_back();
    while (left > 1) {
      const int64_t size = std::min(left, next->size);
      if (left % size != 0 || next->size % size != 0) return std::nullopt;
      left /= size;
      next->size /= size;
      axis.push_back({size, next->stride * next->size});
      if (next->size == 1) ++next;
    }
  }
  return axes;
}

int64_t Count(const Runs& runs) {
  int64_t count = 1;
  for (const View::Run& run : runs) count *= run.size;
  return count;
}

}  // namespace

Scaled PeelFactor(const Graph& graph, NodeId id) {
  const auto* binary = graph.nodes[id].As<op::Binary>();
  const std::vector<NodeId>& in = graph.nodes[id].operands;
  for (int side = 1; binary != nullptr && side >= 0; --side) {
    const auto* literal = graph.nodes[in[side]].As<op::Literal>();
    if (literal == nullptr) continue;
    if (binary->kind == op::BinaryKind::kMul) return {in[1 - side], literal->value};
    if (binary->kind == op::BinaryKind::kDiv && side == 1) return {in[0], 1.0 / literal->value};
  }
  return {id, 1};
}

View View::Whole(NodeId base, const Shape& shape) {
  return {base, 0, Join({{{ElementCount(shape), 1}}})};
}

std::optional<View> View::Transposed(const Shape& shape, const Shape& order) const {
  const auto axes = Split(runs, shape);
  if (!axes) return std::nullopt;
  std::vector<Runs> moved;
  for (const int64_t axis : order) moved.push_back((*axes)[axis]);
  return View{base, offset, Join(moved), scale};
}

std::optional<View> View::Sliced(const Shape& shape, const op::Slice& slice) const {
  auto axes = Split(runs, shape);
  if (!axes || (*axes)[slice.axis].size() != 1) return std::nullopt;
  Run& run = (*axes)[slice.axis][0];
  run.size = slice.stop - slice.start;
  return View{base, offset + slice.start * run.stride, Join(*axes), scale};
}

bool View::IsWhole(const Shape& shape) const { return runs == Whole(base, shape).runs; }

std::optional<op::Slice> View::AsSliceOfLastAxis(const Shape& shape) const {
  if (shape.empty()) return std::nullopt;
  const int64_t lines = ElementCount(shape) / shape.back();
  const int64_t width = Count(runs) / lines;
  if (width == 0 || offset + width > shape.back() ||
      runs != Join({{{lines, shape.back()}, {width, 1}}})) {
    return std::nullopt;
  }
  return op::Slice{std::ssize(shape) - 1, offset, offset + width};
}

std::optional<op::Transpose> View::AsTranspose(const Shape& shape) const {
  const Shape strides = DenseStrides(shape);
  Shape order;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) order.push_back(axis);
  }
  for (const Run& run : runs) {
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      const bool inside = strides[axis] >= run.stride && strides[axis] < run.stride * run.size;
      if (inside && shape[axis] > 1) order.push_back(axis);
    }
  }
  if (order.size() != shape.size()) return std::nullopt;
  const std::optional<View> same = Whole(base, shape).Transposed(shape, order);
  return same && same->runs == runs ? std::optional(op::Transpose{order}) : std::nullopt;
}

View Views::Of(NodeId id) {
  while (std::ssize(views_) <= id) views_.push_back(NewView(static_cast<NodeId>(views_.size())));
  return views_[id];
}

View Views::NewView(NodeId id) const {
  const Node& node = writer_[id];
  const auto moves_rows = [&](NodeId each) { return BatchAxis(writer_[each].type.dims) > 0; };
  View own = View::Whole(id, writer_.ShapeOf(id));
  if (moves_rows(id) || std::ranges::any_of(node.operands, moves_rows)) return own;
  std::optional<View> view;
  if (node.As<op::Reshape>()) {
    view = views_[node.operands[0]];
  } else if (const auto* transpose = node.As<op::Transpose>()) {
    view = views_[node.operands[0]].Transposed(writer_.ShapeOf(node.operands[0]), transpose->order);
  } else if (const auto* slice = node.As<op::Slice>()) {
    view = views_[node.operands[0]].Sliced(writer_.ShapeOf(node.operands[0]), *slice);
  } else if (const auto [x, factor] = PeelFactor(writer_.graph, id); x != id) {
    view = views_[x];
    view->scale *= factor;
    // Factors that cancel still round.
    if (view->scale == 1) view.reset();
  }
  return view.value_or(own);
}

NodeId Views::AsTokens(NodeId x, const Dims& dims, const Shape& order, double* scale) {
  const Dims tokens = {dims[0], dims[order[1]], dims[order[2]].size * dims[order[3]].size};
  const std::optional<View> view = Of(x).Transposed(Resolve(dims, 1), order);
  if (view && (scale != nullptr || view->scale == 1)) {
    const Shape base = writer_.ShapeOf(view->base);
    const std::optional<op::Slice> slice = view->AsSliceOfLastAxis(base);
    if (slice && !writer_[view->base].type.dims.back().batched) {
      if (scale != nullptr) *scale *= view->scale;
      if (view->IsWhole(base)) return writer_.Reshape(view->base, tokens);
      if (slice->stop - slice->start != tokens[2].size) {
        return writer_.Reshape(writer_.Add(*slice, {view->base}), tokens);
      }
      // Attention reads a slice in place only if no reshape lies between them.
      const NodeId lines = writer_.Reshape(view->base, {tokens[0], tokens[1], base.back()});
      return writer_.Add(op::Slice{2, slice->start, slice->stop}, {lines});
    }
  }
  return writer_.Reshape(writer_.Add(op::Transpose{order}, {writer_.Reshape(x, dims)}), tokens);
}

}  // namespace layertap
