// Settles the order and the names of a builder's nodes.
//
// C++ compilers evaluate arguments in different orders, so the order in which nodes were added must
// not show in the model. The canonical order has the inputs first, and then a depth-first walk
// from the outputs, operands left to right. Repeated names are numbered in that order.
#ifndef LAYERTAP_GRAPH_CANONICAL_H_
#define LAYERTAP_GRAPH_CANONICAL_H_

#include <set>
#include <string>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap {

// Where a name came from. When several ask for one name, the earliest kind here gets it as it is,
// and the others get "#1", "#2" and so on.
enum class Naming {
  kFixed,      // An input, a named constant or an @ name. A repeat is an error.
  kCopied,     // From another model, whose names should go on working.
  kScope,      // What a scope returns.
  kLayer,      // A layer function's node.
  kAutomatic,  // SCOPE.op
};

struct Sketch {
  struct Origin {
    Naming naming;
    std::string scope;
    // Whether a nameless op got its scope from Scope::Enter or from a constant of that scope.
    bool placed = false;
  };
  struct NamedAlias {
    std::string name;
    Naming naming;
    Alias alias;
  };

  // Nodes in the order of creation, under the names that they ask for.
  Graph graph;
  // One for each node.
  std::vector<Origin> origins;
  std::vector<NamedAlias> aliases;
  // The paths for which there has been a Scope, which a function could have been given.
  std::set<std::string> scopes;
  // Whether a scope that declared no output stands for its last node. See implied_scopes.h.
  bool imply_scopes = true;
};

// Scopes and negative @ numbers are resolved here, while the model is whole. Resolved later, on a
// pruned model, "layer3" or "@block.-1" would silently mean an earlier value.
absl::StatusOr<Graph> Canonicalize(Sketch sketch);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_CANONICAL_H_
