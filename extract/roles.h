// Axis roles that the user states, for models that do not record them.
#ifndef LAYERTAP_EXTRACT_ROLES_H_
#define LAYERTAP_EXTRACT_ROLES_H_

#include <map>
#include <string>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap {

class StatedRoles {
 public:
  // `statements` is as ExtractOptions::roles.
  static absl::StatusOr<StatedRoles> Read(const Graph& graph,
                                          const std::vector<std::string>& statements);

  // The roles with which to pool `node`. Fails if its shape contradicts them.
  absl::StatusOr<Roles> For(NodeId node, ValueType type) const;

 private:
  std::map<NodeId, Roles> by_node_;
  std::map<size_t, Roles> by_rank_;
};

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_ROLES_H_
