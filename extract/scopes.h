// Where a scope of a graph begins.
#ifndef LAYERTAP_EXTRACT_SCOPES_H_
#define LAYERTAP_EXTRACT_SCOPES_H_

#include <optional>
#include <set>
#include <string>

#include "layertap/graph/graph.h"

namespace layertap {

// The values outside `scope` that its `result` needs, weights aside.
std::set<NodeId> Boundary(const Graph& graph, const std::string& scope, NodeId result);

// The scope that leads to an @ name's value from the value before it, and reads nothing else.
// Before
// "@block.3" comes "@block.2", before the first block or stage "@stem", and before "@logits"
// "@embedding". Nothing for any other name, or if no scope does just that.
std::optional<std::string> ScopeBehind(const Graph& graph, const std::string& name);

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_SCOPES_H_
