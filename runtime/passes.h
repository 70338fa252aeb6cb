// The passes that turn a model's graph into what backends run. None changes an input or an output,
// so a tap in the middle of a chain keeps its value.
//
// No pass reads a tensor. One that derives a constant only adds ops on constants, which
// constants.h evaluates, and evaluates again after an update.
#ifndef LAYERTAP_RUNTIME_PASSES_H_
#define LAYERTAP_RUNTIME_PASSES_H_

#include "layertap/graph/graph.h"

namespace layertap {

// Runs the passes down to FuseEpilogues in order, pruning after each, and verifies the result.
// Without `optimize`, only those that backends rely on. The result's constants keep their names and
// lose their tensors.
absl::StatusOr<Graph> Lower(const Graph& graph, bool optimize);

// Drops what no output needs, inputs aside.
absl::StatusOr<Graph> Prune(const Graph& graph);

// Turns two products and a softmax with a mask or a bias between them into one Attention, unless
// something else reads the scores or the weights.
absl::StatusOr<Graph> FuseMaskedAttention(const Graph& graph);

// Writes a MatMul whose sums have one term as a Mul, which no device rounds to 16 bits. Rotary
// angles are made that way.
absl::StatusOr<Graph> MultiplyOuterProducts(const Graph& graph);

// Computes only the part of a value that is used: when only a class token is tapped, the last
// block's queries, projection and MLP run for that token alone.
absl::StatusOr<Graph> NarrowToSlices(const Graph& graph);

// Moves a batch norm into the weights of the convolution before it, if nothing else reads that.
absl::StatusOr<Graph> FoldBatchNorms(const Graph& graph);

// Writes the remaining batch norms as a product and a sum.
absl::StatusOr<Graph> ExpandBatchNorms(const Graph& graph);

// Runs Conv, Pool and Resize channels-last, and transposes only where an op needs another order.
absl::StatusOr<Graph> UseChannelsLast(const Graph& graph);

// Moves a residual sum and then an activation into the Conv or Linear before them.
absl::StatusOr<Graph> FuseEpilogues(const Graph& graph);

// Program runs the next two on a lowered graph, if its device has the kernels for them. They only
// set attributes, so all devices still know a constant by the same node.

// Leaves queries, keys and values inside the result of the one layer that computes all three.
Graph SliceAttentionInPlace(Graph graph);

// Moves a sum into the layer norm that is the very next kernel.
Graph FuseResidualNorms(Graph graph);

// Whether the node needs no kernel, since it lies in the memory of its operand.
bool IsView(const Node& node);

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_PASSES_H_
