// Selecting values of a model. docs/taps.md has the grammar of a tap: [NAME=]NODE[:POOL]...
#ifndef LAYERTAP_EXTRACT_EXTRACT_H_
#define LAYERTAP_EXTRACT_EXTRACT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"

namespace layertap {

struct ExtractOptions {
  // Values that become inputs, each as [NAME=]NODE. What lies behind them is left out.
  std::vector<std::string> inputs;
  // What the axes of tapped values mean, where the model does not say, each as [NODE:]ROLES. ROLES
  // is `nchw`, `nhwc` or `tokens[,cls][,prefix=N][,grid=HxW]`. With a NODE it holds for the values
  // that NODE selects, and without one for any value of its rank that has no roles yet. On
  // attention probabilities without a pool, `tokens` describes the queries.
  std::vector<std::string> roles;
};

// The model whose outputs are `taps`, in that order. It has only the nodes that they need, under
// the same names, and shares the constants of `model`. A pool over padded tokens also needs their
// mask.
//
//   Extract(model, {"mid=blocks.5:cls", "blocks.11"});
//   Extract(model, {"fc"}, {.inputs = {"layer2"}});
absl::StatusOr<Model> Extract(const Model& model, const std::vector<std::string>& taps,
                              const ExtractOptions& options = {});

// One output that a tap stands for. A tap with `*` stands for several.
struct ResolvedTap {
  // The output's name.
  std::string name;
  // The name of the node that it reads.
  std::string node;
  // Whether it reads the attention probabilities inside that node.
  bool attention_map = false;
  std::vector<std::string> pools;
};

// What Extract would select, in the order of its outputs.
absl::StatusOr<std::vector<ResolvedTap>> ResolveTaps(const Model& model,
                                                     const std::vector<std::string>& taps);

// The names of the nodes that `pattern` selects or that lie in a scope that it selects, in graph
// order. `pattern` is a tap's NODE. Fails with the nearest names if there are none.
absl::StatusOr<std::vector<std::string>> MatchNodes(const Model& model, std::string_view pattern);

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_EXTRACT_H_
