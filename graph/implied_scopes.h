// What a scope stands for if it declared no output.
#ifndef LAYERTAP_GRAPH_IMPLIED_SCOPES_H_
#define LAYERTAP_GRAPH_IMPLIED_SCOPES_H_

#include <string>
#include <vector>

#include "layertap/graph/canonical.h"

namespace layertap {

// The builder does not see where a function returns. An op without a scope of its own, such as the
// sum in `x + Mlp(s, x)`, may be the function's last or its caller's first.
class ScopeEnds {
 public:
  // `sketch` is in its canonical order, and must outlive this.
  explicit ScopeEnds(const Sketch& sketch);

  // The values that `scope` may have returned, in graph order, given its `last` node. Empty if that
  // can only be `last`.
  std::vector<NodeId> Candidates(const std::string& scope, NodeId last) const;

 private:
  std::vector<NodeId> TrailingOps(const std::string& scope, NodeId last) const;

  const Sketch& sketch_;
  // Whether the model's code has said in which scope the node belongs.
  std::vector<bool> placed_;
  // Whether a placed node reads it, or it has an @ name or is an output of the model.
  std::vector<bool> handed_on_;
  std::vector<NodeId> first_user_;
  // For a layer's node, the first one that applies the same layer.
  std::vector<NodeId> first_use_;
};

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_IMPLIED_SCOPES_H_
