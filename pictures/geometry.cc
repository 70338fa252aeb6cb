#include "layertap/pictures/geometry.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace layertap::pictures {
namespace {

void SlideWindow(int64_t span, int64_t stride, int64_t pad, CellAxis& axis) {
  const double half = static_cast<double>(span - 1) / 2;
  axis.first_centre += (half - pad) * axis.step;
  axis.reach += half * axis.step;
  axis.step *= stride;
}

void Rescale(const op::Resize& resize, int64_t cells, CellAxis& axis) {
  if (resize.align_corners && cells > 1 && axis.cells > 1) {
    axis.step *= static_cast<double>(axis.cells - 1) / (cells - 1);
    return;
  }
  const double step = axis.step * axis.cells / cells;
  axis.first_centre += (step - axis.step) / 2;
  axis.reach += (step - axis.step) / 2;
  axis.step = step;
}

}  // namespace

CellAxis CellAxis::Even(int64_t cells, int64_t pixels) {
  const double step = static_cast<double>(pixels) / cells;
  return {cells, step / 2, step, step / 2};
}

int64_t CellAxis::CellAt(int64_t pixel) const {
  const double offset = pixel + 0.5 - first_centre;
  const double cell = std::clamp<double>(std::floor(offset / step + 0.5), 0, cells - 1);
  return std::abs(offset - cell * step) <= std::max(reach, step / 2) + 1e-6
             ? static_cast<int64_t>(cell)
             : -1;
}

CellGrid LocateCells(const Graph& graph, NodeId node, std::array<int64_t, 2> cells) {
  const NodeId input = graph.Inputs()[0];
  const auto side = [&](NodeId id, int axis) { return graph.nodes[id].type.dims[2 + axis].size; };
  const auto& images = std::get<Preprocessing>(graph.recipes.at(graph.nodes[input].name));
  const std::array<int64_t, 2> pixels = {images.height, images.width};
  const auto fitted = [&](const CellAxis& known, int axis, int64_t count) {
    return known.cells == count ? known : CellAxis::Even(count, pixels[axis]);
  };
  std::vector<std::optional<CellGrid>> grids(graph.size());
  grids[input] = {CellAxis{pixels[0]}, CellAxis{pixels[1]}};
  for (NodeId id = input + 1; id <= node; ++id) {
    const Node& each = graph.nodes[id];
    // Of several operands the finest counts, and not a pooled gate or a class token.
    std::optional<CellGrid>& grid = grids[id];
    for (const NodeId operand : each.operands) {
      if (grids[operand] && (!grid || (*grids[operand])[0].cells > (*grid)[0].cells))
        grid = grids[operand];
    }
    const auto* conv = each.As<op::Conv>();
    const auto* pool = each.As<op::Pool>();
    const auto* resize = each.As<op::Resize>();
    if (!grid || (conv == nullptr && pool == nullptr && resize == nullptr)) continue;
    for (const int a : {0, 1}) {
      CellAxis& axis = (*grid)[a] = fitted((*grid)[a], a, side(each.operands[0], a));
      if (conv != nullptr) {
        const int64_t span = (side(each.operands[1], a) - 1) * conv->dilation[a] + 1;
        SlideWindow(span, conv->stride[a], conv->pad[a], axis);
      }
      if (pool != nullptr) SlideWindow(pool->kernel[a], pool->stride[a], pool->pad[a], axis);
      if (resize != nullptr) Rescale(*resize, side(id, a), axis);
      axis.cells = side(id, a);
    }
  }
  const CellGrid found = grids[node].value_or(*grids[input]);
  return {fitted(found[0], 0, cells[0]), fitted(found[1], 1, cells[1])};
}

}  // namespace layertap::pictures
