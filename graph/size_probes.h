// Works out the rules of size_rules.h from the graphs at a few sizes.
#ifndef LAYERTAP_GRAPH_SIZE_PROBES_H_
#define LAYERTAP_GRAPH_SIZE_PROBES_H_

#include <functional>
#include <vector>

#include "layertap/graph/size_rules.h"

namespace layertap {

// The graph at one of the sizes, whose `sizes` give the others, or are null if no input has the
// size. Fails, and names the node, where the graphs differ in a way that no rule can say.
absl::StatusOr<Graph> ProbeSizes(const std::vector<SizeRange>& ranges,
                                 const std::function<absl::StatusOr<Graph>(const Shape&)>& build);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_SIZE_PROBES_H_
