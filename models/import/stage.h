// The graph between two steps of an import, and what the steps share.
//
//   Translate    A format's ops become primitives, at fixed sizes and the file's own batch size.
//   KeepOneRow   If that is more than 1, the graph is narrowed to one row. If it is open, the graph
//                has one row already, and row_flow.h checks that this is sound.
//   Recognise    Layers that the exporter took apart become one primitive again.
//   AddBatch     The graph for one row becomes one for any number.
//
// No step removes a tensor. The parts of a recognised layer stay beside it, for the taps that name
// them, and Extract drops them otherwise.
#ifndef LAYERTAP_MODELS_IMPORT_STAGE_H_
#define LAYERTAP_MODELS_IMPORT_STAGE_H_

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "layertap/graph/marks.h"
#include "layertap/graph/writer.h"

namespace layertap::importer {

// Why a tensor cannot be computed, as positions in Stage::reasons. Empty if it can.
using Causes = std::vector<int>;

// Adds `more`, up to the number that an error lists.
void Merge(const Causes& more, Causes& causes);

struct Binding {
  NodeId node = kNoNode;
  Causes causes;
};

struct Stage {
  int AddReason(const std::string& reason);

  // Each node is named after the file's tensor that it helps to compute.
  Graph graph;
  // Every tensor of the file, in the file's order.
  std::vector<std::pair<std::string, Binding>> tensors;
  // The inputs whose first axis is the batch.
  std::set<std::string> batched_inputs;
  std::map<std::string, int> reasons;
  std::set<std::pair<NodeId, Mark>> marks;
};

// Calls `write` with each node and its new operands. A node for which `writer` fails takes all that
// needs it along.
using WriteNode = absl::FunctionRef<NodeId(NodeId old, const std::vector<NodeId>& operands)>;
void Rewrite(Stage& stage, Writer& writer, WriteNode write);

// one_row.cc. What cannot be proved to keep the `rows` rows apart becomes unavailable.
void KeepOneRow(Stage& stage, int64_t rows);
// recognise.cc
void Recognise(Stage& stage);
// add_batch.cc
void AddBatch(Stage& stage);

}  // namespace layertap::importer

#endif  // LAYERTAP_MODELS_IMPORT_STAGE_H_
