#include "layertap/runtime/constants.h"

#include <algorithm>
#include <set>

#include "layertap/core/errors.h"
#include "layertap/core/hash.h"
#include "layertap/kernels/cpu/cpu_backend.h"

namespace layertap {

int ConstantTable::IndexOf(ConstantUse use) {
  const auto [found, added] = indices_.emplace(use.key(), uses_.size());
  if (added) uses_.push_back(std::move(use));
  return found->second;
}

ConstantFolder::ConstantFolder(const Graph& graph, const TensorMap& sources)
    : graph_(graph), sources_(sources), digests_(graph.size()) {
  const std::vector<bool> invariant = graph.Invariant();
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!invariant[id]) continue;
    const Node& node = graph.nodes[id];
    std::string text = node.As<op::Constant>() != nullptr
                           ? absl::StrCat(absl::Hex(sources.Find(node.name)->identity()))
                           : ToString(node.op);
    for (const NodeId operand : node.operands) absl::StrAppend(&text, " ", digests_[operand]);
    digests_[id] = HexDigest(text);
  }
}

std::string ConstantFolder::Recipe(const ConstantUse& use) const {
  return digests_[use.node] + use.key().second;
}

std::vector<NodeId> ConstantFolder::Ancestry(NodeId node) const {
  std::set<NodeId, std::greater<>> found = {node};
  // Operands have lower numbers, so they are inserted ahead of the loop.
  for (const NodeId id : found) {
    found.insert(graph_.nodes[id].operands.begin(), graph_.nodes[id].operands.end());
  }
  return {found.rbegin(), found.rend()};
}

std::vector<Tensor> ConstantFolder::Sources(const ConstantUse& use) const {
  std::vector<Tensor> tensors;
  for (const NodeId id : Ancestry(use.node)) {
    const Node& node = graph_.nodes[id];
    if (node.As<op::Constant>() != nullptr) tensors.push_back(*sources_.Find(node.name));
  }
  return tensors;
}

const Tensor* ConstantFolder::MappedSource(NodeId id) const {
  const Node& node = graph_.nodes[id];
  const Tensor* source = node.As<op::Constant>() != nullptr ? sources_.Find(node.name) : nullptr;
  return source != nullptr && source->is_mapped() ? source : nullptr;
}

int64_t ConstantFolder::Bytes(const ConstantUse& use) const {
  if (use.packing && !use.packing->as_tensor) return use.packing->bytes;
  if (use.packing && MappedSource(use.node) != nullptr) return 0;
  const ValueType& type = graph_.nodes[use.node].type;
  return ArraySpec{type.dtype, Resolve(type.dims, 1)}.bytes();
}

absl::StatusOr<Tensor> ConstantFolder::Evaluate(const Node& node,
                                                const std::map<NodeId, Tensor>& values) const {
  if (const auto* literal = node.As<op::Literal>()) return literal->ToTensor();
  KernelSpec spec{.op = node.op, .result = {node.type.dtype, Resolve(node.type.dims, 1)}};
  std::vector<Tensor> operands;
  operands.reserve(node.operands.size());
  for (const NodeId id : node.operands) operands.push_back(values.at(id));
  if (node.As<op::Reshape>() != nullptr) return operands[0].Reshaped(spec.result.shape);
  if (node.As<op::Constant>() != nullptr) {
    const Tensor& source = *sources_.Find(node.name);
    LAYERTAP_RETURN_IF_ERROR(source.Check());
    if (source.dtype() == DType::kF32) return source;
    spec.op = op::Cast{};
    operands = {source};
  }
  std::vector<const std::byte*> addresses;
  for (const Tensor& operand : operands) {
    spec.operands.push_back({operand.dtype(), operand.shape()});
    addresses.push_back(operand.bytes().data());
  }
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer result,
                            TensorBuffer::Allocate(node.type.dtype, spec.result.shape));
  LAYERTAP_RETURN_IF_ERROR(ComputeOnHost(spec, addresses, result.bytes().data()));
  return std::move(result).Freeze();
}

absl::Status ConstantFolder::Write(const ConstantUse& use, std::byte* to) const {
  std::map<NodeId, Tensor> values;
  for (const NodeId id : Ancestry(use.node)) {
    LAYERTAP_ASSIGN_OR_RETURN(values[id], Evaluate(graph_.nodes[id], values));
  }
  const Tensor& plain = values[use.node];
  if (use.packing) {
    LAYERTAP_RETURN_IF_ERROR(use.packing->pack(plain.values<float>().data(), to));
  } else {
    std::ranges::copy(plain.bytes(), to);
  }
  for (const Tensor& source : Sources(use)) source.Evict();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ConstantFolder::AsTensor(const ConstantUse& use) const {
  if (const Tensor* source = MappedSource(use.node)) {
    LAYERTAP_RETURN_IF_ERROR(source->Check());
    source->Evict();
    return *source;
  }
  const ValueType& type = graph_.nodes[use.node].type;
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer copy,
                            TensorBuffer::Allocate(type.dtype, Resolve(type.dims, 1)));
  LAYERTAP_RETURN_IF_ERROR(Write({use.node}, copy.bytes().data()));
  return std::move(copy).Freeze();
}

}  // namespace layertap
