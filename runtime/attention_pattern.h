// Finds attention that is written as two products and a softmax, with a mask or a bias between.
#ifndef LAYERTAP_RUNTIME_ATTENTION_PATTERN_H_
#define LAYERTAP_RUNTIME_ATTENTION_PATTERN_H_

#include <optional>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap {

// One thing that is done to the scores before the softmax.
struct ScoreStep {
  enum class Kind {
    kScale,     // Times `number`.
    kAdd,       // Plus `operand`.
    kSubtract,  // Minus `operand`.
    kHide,      // `number` wherever `operand` is not 0. It is so low that adding it does the same.
  };

  Kind kind;
  // The node that does it, to whose shape the operand broadcasts.
  NodeId node;
  NodeId operand = kNoNode;
  double number = 0;
};

struct AttentionPattern {
  // The product of the queries and the keys.
  NodeId scores = kNoNode;
  // The first one first.
  std::vector<ScoreStep> steps;
  // Whether the softmax's NaN are replaced by 0, as exporters do for queries that see no key.
  bool guarded = false;
};

// For the product `id` of the weights and the values. Nothing if there is neither a mask, a bias
// nor a guard, or if anything else reads the scores or the weights. `uses` is Graph::UseCounts.
std::optional<AttentionPattern> FindAttention(const Graph& graph, const std::vector<int>& uses,
                                              NodeId id);

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_ATTENTION_PATTERN_H_
