#ifndef LAYERTAP_TESTS_EXTRACT_EVERY_NODE_H_
#define LAYERTAP_TESTS_EXTRACT_EVERY_NODE_H_

#include "layertap/extract/extract.h"
#include "layertap/graph/summary.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {

// Each computed node on the CPU, tapped alone and tapped with all others, and on the reference
// backend, against the interpreter.
inline void ExpectEveryNodeAgrees(const Model& model) {
  std::vector<std::string> nodes;
  for (const NodeSummary& node : Summarize(model).nodes) {
    if (node.op != "constant") nodes.push_back(node.name);
  }
  const TensorMap inputs = RandomInputs(model, 1);
  const auto run = [&](const std::vector<std::string>& taps, const std::string& device) {
    const Model extractor = Must(Extract(model, taps));
    return Must(
        Must(Executor::Create(extractor, {.devices = device, .batch_size = 1})).Run(inputs));
  };
  const TensorMap expected = Expected(Must(Extract(model, nodes)), inputs);
  EXPECT_TRUE(IsClose(run(nodes, "cpu:0"), expected));
  EXPECT_TRUE(IsClose(run(nodes, "reference"), expected));
  for (const auto& [name, value] : expected) {
    EXPECT_TRUE(IsClose(run({name}, "cpu:0"), {{name, value}}));
  }
}

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_EXTRACT_EVERY_NODE_H_
