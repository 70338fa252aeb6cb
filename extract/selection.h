// Reads taps, and finds what they name in a graph.
#ifndef LAYERTAP_EXTRACT_SELECTION_H_
#define LAYERTAP_EXTRACT_SELECTION_H_

#include <string>
#include <string_view>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap {

inline constexpr size_t kMaxTapBytes = 4096;
inline constexpr size_t kMaxPools = 16;

struct Selection {
  // The output's name.
  std::string name;
  Alias target;
  std::vector<std::string> pools;
};

// Fails if a tap matches nothing or an unavailable name, names an unknown pool, or gives the name
// of an earlier one.
absl::StatusOr<std::vector<Selection>> Select(const Graph& graph,
                                              const std::vector<std::string>& taps);

// As Select, for names that the user did not give as a tap, and that an error should not call one.
absl::StatusOr<std::vector<Selection>> SelectPattern(const Graph& graph, std::string_view pattern);

// As Select, for a tap that must give one whole node: no pool, no attention map, no second match.
absl::StatusOr<Selection> SelectNode(const Graph& graph, const std::string& tap);

// "@embedding", or "teacher.@embedding" for a model that was applied under a scope.
bool IsAtName(std::string_view name);

// Whether `name` is the scope `pattern` or lies inside it. `*` stays within one component.
bool IsInScope(std::string_view pattern, std::string_view name);

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_SELECTION_H_
