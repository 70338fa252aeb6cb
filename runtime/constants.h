// Constant folding. Any node of a lowered graph that is the same in every run is a derived
// constant.
#ifndef LAYERTAP_RUNTIME_CONSTANTS_H_
#define LAYERTAP_RUNTIME_CONSTANTS_H_

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "layertap/core/tensor_map.h"
#include "layertap/graph/graph.h"
#include "layertap/kernels/backend.h"

namespace layertap {

// A derived constant in the form that a kernel reads.
struct ConstantUse {
  // The node and the layout.
  using Key = std::pair<NodeId, std::string>;
  Key key() const { return {node, packing ? packing->layout : ""}; }

  NodeId node;
  // Without one, plain.
  std::optional<Packing> packing;
};

// The constants that one device's programs read, each once.
class ConstantTable {
 public:
  int IndexOf(ConstantUse use);
  const std::vector<ConstantUse>& uses() const { return uses_; }

 private:
  std::vector<ConstantUse> uses_;
  std::map<ConstantUse::Key, int> indices_;
};

// Makes the derived constants of `graph` from `sources`, the model's constants by name. Both must
// outlive it. Any thread may call it.
class ConstantFolder {
 public:
  ConstantFolder(const Graph& graph, const TensorMap& sources);

  // Stands for the ops, the identities of their sources and the layout. Equal recipes give equal
  // bytes, for as long as the sources live.
  std::string Recipe(const ConstantUse& use) const;
  std::vector<Tensor> Sources(const ConstantUse& use) const;
  int64_t Bytes(const ConstantUse& use) const;
  // Writes Bytes(use) bytes of host memory, and lets go of the pages of mapped sources.
  absl::Status Write(const ConstantUse& use, std::byte* to) const;
  // In place of Write, for Packing::as_tensor. A source that is mapped is given as it is.
  absl::StatusOr<Tensor> AsTensor(const ConstantUse& use) const;

 private:
  // `node` and all that it needs, in order.
  std::vector<NodeId> Ancestry(NodeId node) const;
  // Null unless the node is a constant that lies in a file.
  const Tensor* MappedSource(NodeId id) const;
  absl::StatusOr<Tensor> Evaluate(const Node& node, const std::map<NodeId, Tensor>& values) const;

  const Graph& graph_;
  const TensorMap& sources_;
  std::vector<std::string> digests_;
};

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_CONSTANTS_H_
