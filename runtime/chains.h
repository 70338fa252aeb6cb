// Finds the kernels that feed each other and that a device would rather run as one. See Chain in
// kernels/backend.h.
#ifndef LAYERTAP_RUNTIME_CHAINS_H_
#define LAYERTAP_RUNTIME_CHAINS_H_

#include <vector>

#include "layertap/graph/graph.h"
#include "layertap/kernels/backend.h"

namespace layertap {

struct FusedChain {
  // One of each for each link.
  std::vector<NodeId> nodes;
  std::vector<KernelSpec> specs;
  // Those of all links, with kNoNode for what a link passes on.
  std::vector<NodeId> operands;
  // The link before the last, if its result is stored.
  NodeId kept = kNoNode;
};

// `steps` are the nodes that have kernels, in order, and `arrays` has one entry for each node. A
// value that is tapped is read by more than the next link, so it ends a chain or is kept.
std::vector<FusedChain> FindChains(const Graph& graph, const std::vector<NodeId>& steps,
                                   const std::vector<ArraySpec>& arrays, int64_t rows,
                                   const Device& device);

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_CHAINS_H_
