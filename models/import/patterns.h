// Finds the arithmetic into which exporters take activations and layer norms apart.
#ifndef LAYERTAP_MODELS_IMPORT_PATTERNS_H_
#define LAYERTAP_MODELS_IMPORT_PATTERNS_H_

#include <optional>

#include "layertap/graph/graph.h"

namespace layertap::importer {

struct Activation {
  op::Unary::Kind kind;
  NodeId x;
};
// GELU in its three forms, SiLU and hard swish, with their factors in any order.
std::optional<Activation> FindActivation(const Graph& graph, NodeId id);

struct Standardised {
  NodeId x;
  float epsilon;
};
// (x - mean) / sqrt(variance + epsilon), along the last axis.
std::optional<Standardised> FindStandardised(const Graph& graph, NodeId id);

}  // namespace layertap::importer

#endif  // LAYERTAP_MODELS_IMPORT_PATTERNS_H_
