// What a stream gives for each item.
#ifndef LAYERTAP_STREAM_COLUMNS_H_
#define LAYERTAP_STREAM_COLUMNS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/feature_layout.h"
#include "layertap/stream/recipe.h"

namespace layertap {

// Whether the model takes any size, and its recipes give each item its own.
bool SizesVary(const Model& model, const Recipes& recipes);

// The model's inputs, for a reader of ready arrays: with -1 on each axis that may have any length.
std::vector<Port> ArrayPorts(const Model& model);

// Of one row of each port.
int64_t RowBytes(const std::vector<Port>& ports);

// The model's outputs in their order, with -1 on each axis that differs between items. If there is
// such an axis, the recipe's own columns follow. The model may be adapted by its recipes or not.
absl::StatusOr<std::vector<Column>> ColumnsOf(const Model& model, const Recipes& recipes);

// The shape that an item has in each of `columns`, which are those of ColumnsOf. It runs nothing. A
// pass with `only_prepare` gives the sizes.
absl::StatusOr<std::vector<Shape>> ShapesOfItem(const Model& model,
                                                const std::vector<Column>& columns,
                                                const ItemSize& size);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_COLUMNS_H_
