// The pools of the tap grammar, as graph ops.
#ifndef LAYERTAP_EXTRACT_POOLS_H_
#define LAYERTAP_EXTRACT_POOLS_H_

#include <functional>
#include <string_view>

#include "layertap/graph/builder.h"

namespace layertap {

// Fails with the list of pools.
absl::Status CheckPoolName(std::string_view pool);

// Applies the model's final layer norm to a value.
using FinalNorm = std::function<absl::StatusOr<Value>(const Value&)>;

// Fails if the roles of `x` do not say how to apply `pool`, which must have passed CheckPoolName.
absl::StatusOr<Value> ApplyPool(std::string_view pool, const Value& x, const FinalNorm& final_norm);

// softmax(scale · q kᵀ) as [batch, heads, queries, keys].
Value AttentionMap(const Value& queries, const Value& keys, int64_t heads, float scale);

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_POOLS_H_
