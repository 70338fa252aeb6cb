#ifndef LAYERTAP_RUNTIME_REWRITER_H_
#define LAYERTAP_RUNTIME_REWRITER_H_

#include <string>
#include <vector>

#include "layertap/graph/writer.h"

namespace layertap {

// Builds a new graph while a pass walks the old one in order. It keeps its first error for Finish.
class Rewriter {
 public:
  explicit Rewriter(const Graph& source) : source_(source), moved_(source.size(), kNoNode) {}

  // Adds a node to the new graph. `operands` are new nodes.
  NodeId Add(std::string name, Op op, std::vector<NodeId> operands);
  // Says which new node stands for an old one.
  void Set(NodeId old_node, NodeId new_node) { moved_[old_node] = new_node; }
  // Carries an old node over as it is.
  void Keep(NodeId old_node);

  NodeId New(NodeId old_node) const { return moved_[old_node]; }
  std::vector<NodeId> New(const std::vector<NodeId>& old_nodes) const;
  // What it adds is named as the latest node.
  Writer& writer() { return writer_; }

  // The new graph, with the old one's outputs.
  absl::StatusOr<Graph> Finish() &&;

 private:
  const Graph& source_;
  std::vector<NodeId> moved_;
  Writer writer_;
};

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_REWRITER_H_
