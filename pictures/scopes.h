// Which scope each node of a graph lies in.
#ifndef LAYERTAP_PICTURES_SCOPES_H_
#define LAYERTAP_PICTURES_SCOPES_H_

#include <string>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap::pictures {

// A dotted path for each node, or "" for one at the top. The builder's names are such paths. For an
// imported graph they come from names with slashes, or else from where its modules end: a node then
// lies in the innermost module that holds all of its users and is known to have begun.
std::vector<std::string> ScopePaths(const Graph& graph);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_SCOPES_H_
