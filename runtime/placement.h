// How one kind of device stores the values of a lowered graph.
#ifndef LAYERTAP_RUNTIME_PLACEMENT_H_
#define LAYERTAP_RUNTIME_PLACEMENT_H_

#include <vector>

#include "layertap/graph/graph.h"
#include "layertap/kernels/backend.h"

namespace layertap {

struct Placement {
  // The node whose memory it uses: its own, unless it is a reshape or a slice that is read in
  // place.
  NodeId owner;
  // The node whose kernel writes it: its own, unless it is a sum that a layer norm computes. A
  // Program also sets it for the links of a chain.
  NodeId written_by;
  DType dtype;
  // For a slice that is read in place, in elements. See ArraySpec::pitch.
  int64_t start = 0;
  int64_t pitch = 0;
};

// One for each node.
//
// A value has the device's storage type if a product reads it, if a Conv, Linear or Attention
// writes it, or if it only moves or pools such values. All else stays f32: inputs, outputs,
// constants, indices, biases of attention, the residual stream of a transformer, and arithmetic
// such as the squares of an L2 norm, which would leave the range of f16.
std::vector<Placement> PlaceValues(const Graph& graph, const DeviceInfo& device);

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_PLACEMENT_H_
