// Every op as plain loops that sum in double: the definition that other kernels are checked with.
#ifndef LAYERTAP_KERNELS_REFERENCE_COMPUTE_H_
#define LAYERTAP_KERNELS_REFERENCE_COMPUTE_H_

#include "layertap/core/tensor_map.h"
#include "layertap/graph/model.h"
#include "layertap/kernels/backend.h"

namespace layertap::reference {

// One element.
inline double Apply(op::UnaryKind kind, double x) { return op::Evaluate(kind, x); }
inline double Apply(op::BinaryKind kind, double a, double b) { return op::Evaluate(kind, a, b); }

// On host memory, at once. It takes any op but Input, in either layout.
void Compute(const KernelSpec& spec, const KernelArgs& args);

// Runs `graph` node by node as it stands: no passes, no arena, no devices. The inputs must fit.
absl::StatusOr<TensorMap> Interpret(const Graph& graph, const TensorMap& inputs);

}  // namespace layertap::reference

#endif  // LAYERTAP_KERNELS_REFERENCE_COMPUTE_H_
