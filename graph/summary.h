// A model's shapes, strides, parameter counts and FLOPs, without running it.
#ifndef LAYERTAP_GRAPH_SUMMARY_H_
#define LAYERTAP_GRAPH_SUMMARY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "layertap/graph/model.h"

namespace layertap {

struct NodeSummary {
  std::string name;
  // The scopes and @ names that select the same value.
  std::vector<std::string> aliases;
  // "input", "constant", "conv", "relu"
  std::string op;
  std::vector<std::string> operands;
  ValueType type;
  // For a map or a grid of tokens, the input pixels from one position to the next: the product of
  // the strides on the way there. 0 where that has no meaning.
  double stride = 0;
  // The elements of the constants that the node reads. For a constant, its own.
  int64_t parameters = 0;
  // For one row. A multiply-add counts as two, and any other op as one for each element.
  double flops = 0;
};

struct ModelSummary {
  // In the order of Model::node_names.
  std::vector<NodeSummary> nodes;
  // The totals cover what the outputs need. A tied constant counts once.
  int64_t parameters = 0;
  double flops = 0;
};

ModelSummary Summarize(const Model& model);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_SUMMARY_H_
