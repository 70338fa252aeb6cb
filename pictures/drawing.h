// A model's graph in Graphviz's language.
#ifndef LAYERTAP_PICTURES_DRAWING_H_
#define LAYERTAP_PICTURES_DRAWING_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"

namespace layertap::pictures {

// Past these, Graphviz is slow and its picture of no use. Taps count as boxes.
inline constexpr int kMaxBoxes = 1000;
inline constexpr int kMaxArrows = 2000;

struct DrawOptions {
  std::string title;
  // Marked, with what they do not need dimmed. Without any, the model's outputs are marked.
  std::vector<std::string> taps;
  // As in ExtractOptions.
  std::vector<std::string> roles;
  // The levels of scopes that are open. By default, as many as stay readable.
  int depth = 0;
  // Scopes to show node by node, each as for MatchNodes.
  std::vector<std::string> expand;
};

// Draws what the outputs and the taps need. Weights, and what is computed from them alone, count in
// the box that first uses them.
absl::StatusOr<std::string> DrawGraph(const Model& model, const DrawOptions& options);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_DRAWING_H_
