#ifndef LAYERTAP_TESTS_PARALLEL_RANDOM_GRAPH_H_
#define LAYERTAP_TESTS_PARALLEL_RANDOM_GRAPH_H_

#include <string>
#include <vector>

#include "layertap/graph/model.h"

namespace layertap::testing {

struct RandomJob {
  Model model;
  // Names of nodes.
  std::vector<std::string> taps;
  int64_t rows;
  int devices;
  int64_t batch_size;
};

// A branching graph that is rich in what the passes look for: chains to fold and fuse, shared
// layers, transposes and slices.
RandomJob MakeRandomJob(uint64_t seed);

// The values of these nodes when the interpreter runs the whole of `model`, without Extract.
TensorMap ValuesOf(const Model& model, const std::vector<std::string>& nodes,
                   const TensorMap& inputs);

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_PARALLEL_RANDOM_GRAPH_H_
