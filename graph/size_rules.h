// How the graph of a model for any size (sizes.h) follows the size, as plain data.
#ifndef LAYERTAP_GRAPH_SIZE_RULES_H_
#define LAYERTAP_GRAPH_SIZE_RULES_H_

#include <optional>
#include <string>
#include <vector>

#include "layertap/graph/graph.h"
#include "layertap/graph/sizes.h"

namespace layertap {

// The length of an axis of a node. Without a node, that number of the size, over its multiple.
struct SizeTerm {
  NodeId node = kNoNode;
  int axis = 0;
};

// One number in a node's attributes is offset + factor × the product of the terms.
struct SizeRule {
  NodeId node = kNoNode;
  std::string attribute;
  // Within a list. Roles count as their prefix, grid height and grid width.
  int index = 0;
  int64_t offset = 0;
  int64_t factor = 1;
  std::vector<SizeTerm> terms;
};

struct SizeRules {
  std::vector<SizeRange> ranges;
  // In the order of the nodes.
  std::vector<SizeRule> rules;
};

// A whole number in an op's attributes. A float that is none has no value.
struct AttributeNumber {
  std::string_view attribute;
  int index = 0;
  std::optional<int64_t> value;
};
std::vector<AttributeNumber> NumbersOf(Op op);

// For each number of the size, the input and axis that have it. Empty unless all have one.
std::vector<SizeTerm> SizeAxes(const Graph& graph, const SizeRules& sizes);

// Whether each node has a rule, or is computed from one that has.
std::vector<bool> VaryingNodes(const Graph& graph, const SizeRules& sizes);

// `graph` with the rules applied for `size`, and without rules of its own.
absl::StatusOr<Graph> Resized(const Graph& graph, const SizeRules& sizes, const Shape& size);

absl::Status CheckRanges(const std::vector<SizeRange>& ranges);
// Fails unless the graph's rules give the graph itself at its own size.
absl::Status VerifySizeRules(const Graph& graph);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_SIZE_RULES_H_
