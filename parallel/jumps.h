// Where a model turns a difference in rounding into a large one, so that a sound GPU and the CPU
// may disagree.
#ifndef LAYERTAP_PARALLEL_JUMPS_H_
#define LAYERTAP_PARALLEL_JUMPS_H_

#include <vector>

#include "layertap/graph/graph.h"

namespace layertap {

enum class Jump {
  kNone,
  // A product's result is rounded to a whole number or compared, as in a quantised model.
  kStep,
  // Such results are sorted, or the largest is looked for. A near tie may change anything after it.
  kChoice,
};

// For each output, the largest on the way to it.
std::vector<Jump> JumpsOfOutputs(const Graph& graph);

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_JUMPS_H_
