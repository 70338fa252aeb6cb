#include "layertap/pictures/folding.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "layertap/pictures/markup.h"
#include "layertap/pictures/scopes.h"

namespace layertap::pictures {
namespace {

constexpr int kReadableBoxes = 48;
// A scope with more parts than this is cut into runs.
constexpr size_t kMostParts = 160;
constexpr size_t kRuns = 16;
// Scopes that lie deeper are passed over.
constexpr int kMostLevels = 32;

std::vector<Group> InRuns(std::vector<Group> parts) {
  if (parts.size() <= kMostParts) return parts;
  std::vector<Group> runs(kRuns);
  for (size_t i = 0; i < parts.size(); ++i) {
    Group& run = runs[i * kRuns / parts.size()];
    run.nodes.insert(run.nodes.end(), parts[i].nodes.begin(), parts[i].nodes.end());
    run.parts.push_back(std::move(parts[i]));
  }
  for (Group& run : runs) {
    std::ranges::sort(run.nodes);
    run.title = absl::StrCat(Shorten(run.parts.front().title, 24), " to ",
                             Shorten(run.parts.back().title, 24));
    run.parts = InRuns(std::move(run.parts));
  }
  return runs;
}

// The paths of `nodes` all start with `scope`. A scope with one part is replaced by that part.
Group Nest(const Graph& graph, const std::vector<std::string>& paths, std::string_view scope,
           const std::vector<NodeId>& nodes, int level) {
  if (nodes.size() == 1) return {graph.nodes[nodes[0]].name, nodes};
  std::vector<Group> parts;
  std::map<std::string_view, std::vector<NodeId>> inner;
  for (const NodeId id : nodes) {
    const std::string_view path = paths[id];
    if (path.size() == scope.size() || level == kMostLevels) {
      parts.push_back({graph.nodes[id].name, {id}});
    } else {
      inner[path.substr(0, path.find('.', scope.size() + 1))].push_back(id);
    }
  }
  for (const auto& [path, ids] : inner) parts.push_back(Nest(graph, paths, path, ids, level + 1));
  if (parts.size() == 1) return std::move(parts[0]);
  std::ranges::sort(parts, {}, [](const Group& part) { return part.nodes.back(); });
  return {std::string(scope), nodes, InRuns(std::move(parts))};
}

int CountAtDepth(const Group& group, int depth) {
  if (depth == 0 || group.parts.empty()) return 1;
  int boxes = 0;
  for (const Group& part : group.parts) boxes += CountAtDepth(part, depth - 1);
  return boxes;
}

void Close(Group& group, const std::vector<NodeMarks>& marks, int depth) {
  const NodeId last = group.nodes.back();
  const auto needs_opening = [&](NodeId id) {
    return marks[id].expanded || (marks[id].tapped && id != last) ||
           marks[id].pruned != marks[last].pruned;
  };
  if (depth <= 0 && std::ranges::none_of(group.nodes, needs_opening)) group.parts.clear();
  for (Group& part : group.parts) Close(part, marks, depth - 1);
}

}  // namespace

Group Fold(const Graph& graph, const std::vector<NodeMarks>& marks, int depth) {
  std::vector<NodeId> shown;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!marks[id].hidden) shown.push_back(id);
  }
  Group whole = Nest(graph, ScopePaths(graph), "", shown, 0);
  if (depth == 0) {
    depth = 1;
    while (depth < kMostLevels && CountAtDepth(whole, depth + 1) <= kReadableBoxes) ++depth;
  }
  Close(whole, marks, depth);
  return whole;
}

int CountBoxes(const Group& group) { return CountAtDepth(group, -1); }

}  // namespace layertap::pictures
