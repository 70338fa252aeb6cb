// Axis roles that the user states, for models that do not record them.
#ifndef LAYERTAP_EXTRACT_ROLES_H_
#define LAYERTAP_EXTRACT_ROLES_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap {

class StatedRoles {
 public:
  // `statements` is as ExtractOptions::roles.
  static absl::StatusOr<StatedRoles> Read(const Graph& graph,
                                          const std::vector<std::string>& statements);

  // The roles with which to pool `value`. Fails if its shape contradicts them.
  absl::StatusOr<Roles> For(const Alias& value, ValueType type) const;

 private:
  // By the fields of an Alias.
  std::map<std::pair<NodeId, bool>, Roles> by_value_;
  std::map<size_t, Roles> by_rank_;
};

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_ROLES_H_
