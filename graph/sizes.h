// Models that take inputs of any size: texts of any length, or pictures of any height and width.
//
//   const auto build = [&](const Shape& size) { return MyEncoder(size[0], weights); };
//   LAYERTAP_ASSIGN_OR_RETURN(Model model, ForAnySize({{.most = 512}}, {128}, build));
//
// Such a model shows its graph at one usual size. An executor finds the size of each batch from its
// inputs. Extract, Graft, WithPixelInput and an .ltap file all keep every size.
#ifndef LAYERTAP_GRAPH_SIZES_H_
#define LAYERTAP_GRAPH_SIZES_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor_map.h"
#include "layertap/graph/model.h"

namespace layertap {

// What one number of a size may be. There must be at least 16 such numbers.
struct SizeRange {
  bool operator==(const SizeRange&) const = default;

  int64_t least = 1;
  int64_t most = 1;
  int64_t multiple = 1;
};

// Calls `build` at a few sizes, which have one number for each of one or two ranges, and works out
// how the graph follows the size. Each number of the size must be the length of an axis of an
// input. All sizes must give the same nodes and constants. They may differ only in whole numbers of
// the form a + b·x or a + b·x·y, where x and y are lengths of axes of earlier values, or numbers of
// the size divided by their multiples. So compute a table of positions with ops, from Range.
absl::StatusOr<Model> ForAnySize(const std::vector<SizeRange>& ranges, const Shape& usual,
                                 const std::function<absl::StatusOr<Model>(const Shape&)>& build);

// Empty for a model of one size.
std::vector<SizeRange> SizeRanges(const Model& model);
// The size that the model's ports show. Empty for a model of one size.
Shape UsualSize(const Model& model);
// The size that `inputs` have, which is not checked. One that they do not show is the usual one.
Shape SizeOf(const Model& model, const TensorMap& inputs);

// The model for this size alone, with the same constants. Fails for a size out of range.
absl::StatusOr<Model> AtSize(const Model& model, const Shape& size);

// `change` of a model of one size. For another model, the model that is `change` of it at every
// size. If that no longer has the size in its inputs, it is the one for the usual size alone.
absl::StatusOr<Model> AtEverySize(const Model& model,
                                  const std::function<absl::StatusOr<Model>(const Model&)>& change);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_SIZES_H_
