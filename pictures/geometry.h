// Where the cells of a feature map lie in the model's input.
#ifndef LAYERTAP_PICTURES_GEOMETRY_H_
#define LAYERTAP_PICTURES_GEOMETRY_H_

#include <array>
#include <cstdint>

#include "layertap/graph/graph.h"

namespace layertap::pictures {

// Cells along one axis, measured in input pixels from the input's edge.
struct CellAxis {
  // `cells` equal parts of `pixels`.
  static CellAxis Even(int64_t cells, int64_t pixels);

  // The cell whose centre is nearest to a pixel's, or -1 if no cell has read that pixel.
  int64_t CellAt(int64_t pixel) const;

  int64_t cells = 1;
  double first_centre = 0.5;
  double step = 1;
  // How far from its centre a cell reads.
  double reach = 0.5;
};

// Down and across.
using CellGrid = std::array<CellAxis, 2>;

// Follows the convolutions, pools and resizes from the graph's one image input to `node`, whose
// grid has `cells`. Padding matters: a ResNet's cell of stride 32 is centred on the first of its 32
// pixels. Where other ops change the grid, it is spread evenly over the input. The graph must
// have a preprocessing.
CellGrid LocateCells(const Graph& graph, NodeId node, std::array<int64_t, 2> cells);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_GEOMETRY_H_
