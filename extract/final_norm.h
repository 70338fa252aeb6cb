// The norm that a model names @norm, for the pool of that name.
#ifndef LAYERTAP_EXTRACT_FINAL_NORM_H_
#define LAYERTAP_EXTRACT_FINAL_NORM_H_

#include <functional>
#include <optional>
#include <vector>

#include "layertap/graph/builder.h"
#include "layertap/graph/graph.h"

namespace layertap {

struct NormOfModel {
  // Nothing unless @norm is what LayerNorm or RmsNorm returned.
  static std::optional<NormOfModel> Find(const Graph& graph);

  // `copy` gives each of `weights` in the builder of `x`.
  absl::StatusOr<Value> Apply(const Value& x, const std::function<Value(NodeId)>& copy) const;

  bool is_rms = false;
  float epsilon = 0;
  int64_t channels = 0;
  std::vector<NodeId> weights;
};

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_FINAL_NORM_H_
