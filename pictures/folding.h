// A graph's nodes as a tree of scopes, some open and some folded into one box.
#ifndef LAYERTAP_PICTURES_FOLDING_H_
#define LAYERTAP_PICTURES_FOLDING_H_

#include <string>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap::pictures {

// What the drawing must show of one node.
struct NodeMarks {
  bool hidden = false;
  bool pruned = false;
  // It must be a box of its own, or the last node of one.
  bool tapped = false;
  // It must be a box of its own.
  bool expanded = false;
};

// One node, a scope, or a run of the parts of a scope that has too many.
struct Group {
  std::string title;
  // In graph order.
  std::vector<NodeId> nodes;
  // If there are none, the group is drawn as one box.
  std::vector<Group> parts;
};

// The whole graph, open to `depth` levels and wherever `marks` need it. With a depth of 0, as many
// levels are open as stay readable. No box has both pruned nodes and others.
Group Fold(const Graph& graph, const std::vector<NodeMarks>& marks, int depth);

int CountBoxes(const Group& group);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_FOLDING_H_
