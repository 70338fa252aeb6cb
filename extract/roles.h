// Axis roles that the user states, for models that do not record them.
#ifndef LAYERTAP_EXTRACT_ROLES_H_
#define LAYERTAP_EXTRACT_ROLES_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "layertap/graph/graph.h"
#include "layertap/graph/model.h"

namespace layertap {

class StatedRoles {
 public:
  // `statements` is as ExtractOptions::roles.
  static absl::StatusOr<StatedRoles> Read(const Graph& graph,
                                          const std::vector<std::string>& statements);

  // The roles of `value`. Fails if its shape contradicts them.
  absl::StatusOr<Roles> For(const Alias& value, ValueType type) const;
  // Whether a statement names `value` and calls it a map.
  bool NamesAsMap(const Alias& value) const;

 private:
  // By the fields of an Alias.
  std::map<std::pair<NodeId, bool>, Roles> by_value_;
  std::map<size_t, Roles> by_rank_;
};

// Whether `node` is a softmax over [batch, heads, tokens, tokens], or has the same elements as one.
bool IsAttention(const Graph& graph, NodeId node);

// The roles of the last tokens from which `attention` is computed, if there are `count` of them.
Roles RolesOfQueries(const Graph& graph, NodeId attention, Dim count);

// `model`, with ExtractOptions::roles applied to the outputs that it has.
absl::StatusOr<Model> WithStatedRoles(const Model& model, const std::vector<std::string>& roles);

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_ROLES_H_
