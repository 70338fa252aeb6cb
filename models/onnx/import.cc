#include "layertap/models/onnx/import.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/onnx/naming.h"
#include "layertap/models/onnx/translate.h"

namespace layertap::onnx {
namespace {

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
  constexpr size_t kMaxTries = 4;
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

// A file may declare an open batch and yet work only for the one that it was exported with.
absl::StatusOr<Stage> TranslateOneRow(const File& file, const std::vector<Input>& inputs) {
  const auto batched = std::ranges::find_if(inputs, &Input::batched);
  const int64_t declared = batched != inputs.end() ? batched->shape[0] : 1;
  const int64_t rows = std::max<int64_t>(declared, 1);
  LAYERTAP_ASSIGN_OR_RETURN(Translation translation, Translate(file, inputs, rows));
  if (declared == 0 && !Suits(file.graph, translation, rows)) {
    for (const int64_t hidden : HiddenBatchSizes(file.graph)) {
      absl::StatusOr<Translation> other = Translate(file, inputs, hidden);
      if (!other.ok() || !Suits(file.graph, *other, hidden)) continue;
      KeepOneRow(other->stage, hidden);
      return std::move(other->stage);
    }
  }
  KeepOneRow(translation.stage, rows);
  return std::move(translation.stage);
}

// When onnxscript 0.5.6 folds a batch norm, it names the new bias after the convolution's input.
std::optional<std::string> WarnOfSharedBias(const Subgraph& graph) {
  std::map<std::string_view, std::string_view> weights;
  for (const Operation& operation : graph.operations) {
    const std::vector<std::string>& in = operation.inputs;
    if (operation.type != "Conv" || in.size() != 3 || in[2] != in[0] + "_bias") continue;
    if (weights.emplace(in[2], in[1]).first->second == in[1]) continue;
    return absl::StrCat("two convolutions share the bias ", Quote(in[2]),
                        ", which is a fault of some versions of PyTorch's exporter: the file then "
                        "differs from its model. Export it with optimize=False");
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Model> Import(const std::string& path, const ImportOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(const File file, ReadOnnxFile(path, options.fetch));
  LAYERTAP_ASSIGN_OR_RETURN(const auto inputs, SettleInputs(file.graph.inputs, options));
  LAYERTAP_ASSIGN_OR_RETURN(Stage stage, TranslateOneRow(file, inputs));
  Recognise(stage);
  AddBatch(stage);
  LAYERTAP_ASSIGN_OR_RETURN(Model model, ToModel(file.graph, std::move(stage)));
  const std::optional<std::string> warning = WarnOfSharedBias(file.graph);
  return warning ? model.WithNote(*warning) : model;
}

}  // namespace layertap::onnx
