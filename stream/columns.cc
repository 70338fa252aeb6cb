#include "layertap/stream/columns.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/size_rules.h"
#include "layertap/graph/sizes.h"

namespace layertap {
namespace {

Shape RowShape(const Port& port) {
  const Shape shape = Resolve(port.type.dims, 1);
  return shape.empty() ? shape : Shape(shape.begin() + 1, shape.end());
}

}  // namespace

bool SizesVary(const Model& model, const Recipes& recipes) {
  return !SizeRanges(model).empty() && recipes.size() == 1 && recipes[0]->keeps_sizes();
}

std::vector<Port> ArrayPorts(const Model& model) {
  std::vector<Port> ports = model.inputs();
  const Graph& graph = model.graph();
  if (graph.sizes == nullptr || ports.size() != 1) return ports;
  for (const SizeTerm& term : SizeAxes(graph, *graph.sizes))
    ports[0].type.dims[term.axis].size = kVaries;
  return ports;
}

int64_t RowBytes(const std::vector<Port>& ports) {
  int64_t bytes = 0;
  for (const Port& port : ports)
    bytes += ElementCount(Resolve(port.type.dims, 1)) * ByteSize(port.type.dtype);
  return bytes;
}

absl::StatusOr<std::vector<Column>> ColumnsOf(const Model& model, const Recipes& recipes) {
  std::vector<Column> columns;
  for (const Port& port : model.outputs())
    columns.push_back({port.name, port.type.dtype, RowShape(port)});
  if (!SizesVary(model, recipes)) return columns;

  // An axis never shrinks as the size grows, so one that varies differs between the ends. A model
  // may refuse the very ends, where a map is too small for a pool or a value is too large.
  bool ragged = false;
  const Shape usual = UsualSize(model);
  const std::vector<SizeRange> ranges = SizeRanges(model);
  for (const bool top : {false, true}) {
    Shape size;
    for (const auto [least, most, multiple] : ranges)
      size.push_back(top ? most / multiple * multiple : least);
    absl::StatusOr<Model> sized = AtSize(model, size);
    while (!sized.ok() && size != usual) {
      for (size_t i = 0; i < size.size(); ++i)
        size[i] = usual[i] + (size[i] - usual[i]) / ranges[i].multiple / 2 * ranges[i].multiple;
      sized = AtSize(model, size);
    }
    LAYERTAP_RETURN_IF_ERROR(sized.status());
    const std::vector<Port> ports = sized->outputs();
    for (size_t i = 0; i < ports.size(); ++i) {
      const Shape shape = RowShape(ports[i]);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == columns[i].shape[axis]) continue;
        columns[i].shape[axis] = kVaries;
        ragged = true;
      }
    }
  }
  if (!ragged) return columns;
  for (Column& own : recipes[0]->OwnColumns()) {
    if (std::ranges::count(columns, own.name, &Column::name) > 0) {
      return InvalidArgument("a tap cannot be named ", Quote(own.name), ", since ",
                             recipes[0]->kind(), " come with a column of that name");
    }
    columns.push_back(std::move(own));
  }
  return columns;
}

absl::StatusOr<std::vector<Shape>> ShapesOfItem(const Model& model,
                                                const std::vector<Column>& columns,
                                                const ItemSize& size) {
  const Shape& wanted = size.model_size;
  const bool is_empty = std::ranges::count(wanted, 0) > 0;
  std::vector<Shape> shapes;
  if (!wanted.empty() && !is_empty) {
    LAYERTAP_ASSIGN_OR_RETURN(const Model sized, AtSize(model, wanted));
    for (const Port& port : sized.outputs()) shapes.push_back(RowShape(port));
  }
  for (size_t i = shapes.size(); i < columns.size(); ++i) {
    Shape& shape = shapes.emplace_back(columns[i].shape);
    std::ranges::replace(shape, kVaries, wanted.empty() ? 0 : wanted[0]);
  }
  return shapes;
}

}  // namespace layertap
