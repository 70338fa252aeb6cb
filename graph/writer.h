// Appends nodes to a graph. The builder, the importers and the passes all write through it.
#ifndef LAYERTAP_GRAPH_WRITER_H_
#define LAYERTAP_GRAPH_WRITER_H_

#include <string>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap {

// It keeps its first error, after which it adds nothing and gives node 0.
class Writer {
 public:
  NodeId Add(Op op, std::vector<NodeId> operands);
  // `x` with these sizes. Reshapes in a row become one, or none.
  NodeId Reshape(NodeId x, const Dims& dims);
  NodeId Fail(const absl::Status& error);

  // Valid until the next node is added.
  const Node& operator[](NodeId id) const { return graph.nodes[id]; }
  Dims DimsOf(NodeId id) const { return graph.nodes[id].type.dims; }
  Shape ShapeOf(NodeId id) const { return Resolve(graph.nodes[id].type.dims, 1); }
  // The nodes in the longest chain from an input to this one, or 0 if it needs no input.
  int Depth(NodeId id) const { return depths_[id]; }
  bool NeedsInput(NodeId id) const { return depths_[id] > 0; }

  Graph graph;
  // For the nodes that are added next.
  std::string name;
  absl::Status status;

 private:
  std::vector<int> depths_;
};

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_WRITER_H_
