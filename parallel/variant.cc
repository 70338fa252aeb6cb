#include "layertap/parallel/variant.h"

#include <algorithm>

#include "layertap/core/status_macros.h"
#include "layertap/runtime/passes.h"

namespace layertap {
absl::StatusOr<std::shared_ptr<const Variant>> Variant::Make(const Model& model, const Shape& size,
                                                             const Options& options,
                                                             const Device& device) {
  Model sized = model;
  auto variant = std::make_shared<Variant>(size, sized.inputs(), sized.outputs());
  LAYERTAP_ASSIGN_OR_RETURN(variant->checks, ValueChecks::AddTo(sized, options.overflow));
  LAYERTAP_ASSIGN_OR_RETURN(variant->lowered, Lower(sized.graph(), options.optimize));
  for (const Node& node : variant->lowered.nodes) {
    if (BatchAxis(node.type.dims) < 0) continue;
    const ArraySpec row = {node.type.dtype, Resolve(node.type.dims, 1)};
    variant->row_bytes = std::max(variant->row_bytes, row.bytes());
  }
  variant->row_counts = device.BatchSizes(variant->row_bytes, options.batch_size);
  return variant;
}

}  // namespace layertap
