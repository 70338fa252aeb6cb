#include "layertap/models/onnx/batch.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/models/import/row_flow.h"

namespace layertap::onnx {
namespace {

constexpr size_t kMaxTries = 4;

// The sizes above 1 that come first in the constant shape of a Reshape, smallest first.
std::vector<int64_t> HiddenBatchSizes(const Subgraph& graph) {
  std::map<std::string_view, const Tensor*> constants;
  for (const Weight& weight : graph.weights) {
    if (weight.tensor.ok()) constants[weight.name] = &*weight.tensor;
  }
  std::set<int64_t> sizes;
  for (const Operation& operation : graph.operations) {
    const auto value = operation.attributes.find("value");
    if (operation.type == "Constant" && value != operation.attributes.end() &&
        !operation.outputs.empty()) {
      constants[operation.outputs[0]] = std::get_if<Tensor>(&value->second);
    }
    if (operation.type != "Reshape" || operation.inputs.size() != 2) continue;
    const Tensor* shape = constants[operation.inputs[1]];
    const auto values = shape != nullptr ? shape->values<int64_t>() : std::span<const int64_t>();
    if (!values.empty() && values[0] > 1 && values[0] <= kMaxElements) sizes.insert(values[0]);
  }
  return {sizes.begin(), std::next(sizes.begin(), std::min(kMaxTries, sizes.size()))};
}

// Whether no shapes clashed, and each output that depends on an input starts with the batch. Where
// none can be computed, the last tensor that can stands for them.
bool Suits(const Subgraph& graph, const Translation& translation, int64_t rows) {
  const std::set<std::string_view> outputs(graph.outputs.begin(), graph.outputs.end());
  const Stage& stage = translation.stage;
  const std::vector<bool> invariant = stage.graph.Invariant();
  std::vector<NodeId> ends;
  NodeId last = kNoNode;
  for (const auto& [name, tensor] : stage.tensors) {
    if (tensor.node == kNoNode || invariant[tensor.node]) continue;
    last = std::max(last, tensor.node);
    if (outputs.contains(name)) ends.push_back(tensor.node);
  }
  if (ends.empty() && last != kNoNode) ends.push_back(last);
  return !translation.has_misfit && std::ranges::all_of(ends, [&](NodeId end) {
    const Dims& dims = stage.graph.nodes[end].type.dims;
    return !dims.empty() && dims[0] == Dim(rows);
  });
}

// Enough rows to pass the bounds of most slices, two small numbers, and then the smallest first
// sizes that the values for one row have, since a batch that the exporter fixed is among those.
std::vector<int64_t> TrialSizes(const Graph& one) {
  constexpr int64_t kMaxTrialRows = 256;
  const std::vector<bool> invariant = one.Invariant();
  std::set<int64_t> firsts;
  for (NodeId id = 0; id < one.size(); ++id) {
    const Dims& dims = one.nodes[id].type.dims;
    const int64_t first = invariant[id] || dims.empty() ? 1 : dims[0].size;
    if (first > 3 && first <= kMaxTrialRows) firsts.insert(first);
  }
  std::vector<int64_t> sizes = {67, 3, 2};
  sizes.insert(sizes.end(), firsts.begin(),
               std::next(firsts.begin(), std::min(kMaxTries, firsts.size())));
  return sizes;
}

// Whether shapes clash in `several` that fit in `one`.
bool Clashes(const Translation& several, const Stage& one) {
  for (size_t i = 0; several.has_misfit && i < one.tensors.size(); ++i) {
    if (one.tensors[i].second.node != kNoNode && several.stage.tensors[i].second.node == kNoNode)
      return true;
  }
  return false;
}

// A file that runs with no more than one row has a batch of 1, whatever it declares.
absl::Status CheckOpenAxis(const File& file, std::vector<Input> inputs, Stage& one) {
  for (Input& input : inputs) input.batched = input.batched && input.shape[0] == 0;
  if (std::ranges::none_of(inputs, &Input::batched)) return absl::OkStatus();
  for (const int64_t rows : TrialSizes(one.graph)) {
    const absl::StatusOr<Translation> several = Translate(file, inputs, rows);
    if (!several.ok() && rows <= 3) return WithContext(several.status(), "with ", rows, " rows");
    if (!several.ok() || Clashes(*several, one)) continue;
    RefuseMixedRows(one, several->stage, rows);
    break;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Translation> TranslateOneRow(const File& file, const std::vector<Input>& inputs) {
  const auto batched = std::ranges::find_if(inputs, &Input::batched);
  const int64_t declared = batched != inputs.end() ? batched->shape[0] : 1;
  const int64_t rows = std::max<int64_t>(declared, 1);
  LAYERTAP_ASSIGN_OR_RETURN(Translation translation, Translate(file, inputs, rows));
  // A file may declare an open batch and yet work only for the one that it was exported with.
  if (declared == 0 && !Suits(file.graph, translation, rows)) {
    for (const int64_t hidden : HiddenBatchSizes(file.graph)) {
      absl::StatusOr<Translation> other = Translate(file, inputs, hidden);
      if (!other.ok() || !Suits(file.graph, *other, hidden)) continue;
      KeepOneRow(other->stage, hidden);
      return other;
    }
  }
  if (rows == 1) LAYERTAP_RETURN_IF_ERROR(CheckOpenAxis(file, inputs, translation.stage));
  KeepOneRow(translation.stage, rows);
  return translation;
}

}  // namespace layertap::onnx
