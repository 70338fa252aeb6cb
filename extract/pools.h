// The pools of the tap grammar, as graph ops.
#ifndef LAYERTAP_EXTRACT_POOLS_H_
#define LAYERTAP_EXTRACT_POOLS_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layertap/graph/builder.h"
#include "layertap/graph/ops.h"

namespace layertap {

// Fails with the list of pools.
absl::Status CheckPoolName(std::string_view pool);

// Applies the model's final norm to a value.
using FinalNorm = std::function<absl::StatusOr<Value>(const Value&)>;

// The axes that hold the positions of a map, or the tokens.
std::vector<int> PositionAxes(const Roles& roles);
// Whether the result of `pools` would be changed by the values at padded positions.
bool CombinesPositions(const std::vector<std::string>& pools);
// Whether they join the positions with other axes, before any pool has combined them.
bool FlattensPositions(const std::vector<std::string>& pools);

// Fails if the roles of `x` do not say how to apply `pools`, which must have passed CheckPoolName.
// `real` is for padded values and pools that combine positions. It is 0 at padding and 1 elsewhere,
// and has the axes of `x`, with a size of 1 for those along which it does not vary.
absl::StatusOr<Value> ApplyPools(const std::vector<std::string>& pools, const Value& x,
                                 const std::optional<Value>& real, const FinalNorm& final_norm);

// The probabilities inside `attention` as [batch, heads, queries, keys], from its queries, its keys
// and its bias if it has one.
Value AttentionMap(const op::Attention& attention, const std::vector<Value>& operands);

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_POOLS_H_
