// Keeps an overflow of f16 from becoming a finite, wrong row.
//
// An overflow is stored as an infinity. Most ops pass that on, as an infinity or as NaN, until it
// reaches an output. Others, such as a ReLU, a maximum or a comparison, may make it finite. So the
// last value before such an op that could hold an overflow is scanned. Scans raise the alarms of
// rows, and a program's last steps fill those rows of every output with NaN.
//
// A product's kernel answers for its own epilogue: see Kernel::scans.
#ifndef LAYERTAP_RUNTIME_ALARMS_H_
#define LAYERTAP_RUNTIME_ALARMS_H_

#include <vector>

#include "layertap/runtime/placement.h"

namespace layertap {

// For each node of a graph that is placed in f16, whether its kernel must scan its result.
std::vector<bool> ResultsToScan(const Graph& graph, const std::vector<Placement>& places);

// See ArraySpec::row_stride.
int64_t RowStride(const Dims& dims);

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_ALARMS_H_
