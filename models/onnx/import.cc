#include "layertap/models/onnx/import.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/onnx/batch.h"
#include "layertap/models/onnx/naming.h"
#include "layertap/models/onnx/traced.h"

namespace layertap::onnx {
namespace {

// Where the file leaves an image's layout open, the first one that its ops take is chosen.
absl::StatusOr<Translation> TranslateFitting(const File& file, const ImportOptions& options) {
  std::optional<Translation> first;
  for (const ImportOptions& choice : WithImageLayouts(file.graph.inputs, options)) {
    LAYERTAP_ASSIGN_OR_RETURN(const auto inputs, SettleInputs(file.graph.inputs, choice));
    LAYERTAP_ASSIGN_OR_RETURN(Translation translation, TranslateOneRow(file, inputs));
    if (!translation.has_misfit) return translation;
    if (!first) first = std::move(translation);
  }
  return *std::move(first);
}

// When onnxscript 0.5.6 folds a batch norm, it names the new bias after the convolution's input.
// Two convolutions with one input then get one bias, and the file does not tell whose it is.
void RefuseSharedBiases(const Subgraph& graph, Stage& stage) {
  std::map<std::string_view, std::vector<const Operation*>> by_bias;
  for (const Operation& operation : graph.operations) {
    const std::vector<std::string>& in = operation.inputs;
    if (operation.type == "Conv" && in.size() == 3 && in[2] == in[0] + "_bias" &&
        !operation.outputs.empty()) {
      by_bias[in[2]].push_back(&operation);
    }
  }
  std::map<std::string_view, std::string_view> faulty;
  for (const auto& [bias, convolutions] : by_bias) {
    const std::string& weight = convolutions[0]->inputs[1];
    if (std::ranges::all_of(convolutions,
                            [&](const Operation* each) { return each->inputs[1] == weight; }))
      continue;
    for (const Operation* each : convolutions) faulty[each->outputs[0]] = bias;
  }
  if (faulty.empty()) return;
  // Rewrite replaces the graph only at its end.
  const Graph& old = stage.graph;
  Writer writer;
  Rewrite(stage, writer, [&](NodeId id, const std::vector<NodeId>& in) {
    const Node& node = old.nodes[id];
    if (!node.As<op::Conv>() || !faulty.contains(node.name)) return writer.Add(node.op, in);
    return writer.Fail(InvalidArgument(
        "two convolutions share the bias ", Quote(faulty.at(node.name)),
        ", a fault of some versions of PyTorch's exporter by which the file differs from its "
        "model: write it again with optimize=False"));
  });
}

}  // namespace

absl::StatusOr<Model> Import(const std::string& path, const ImportOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(File file, ReadOnnxFile(path, options.fetch));
  if (IsTraced(file)) return ImportTraced(std::move(file), options);
  LAYERTAP_ASSIGN_OR_RETURN(Translation translation, TranslateFitting(file, options));
  Stage& stage = translation.stage;
  RefuseSharedBiases(file.graph, stage);
  Recognise(stage);
  AddBatch(stage);
  return ToModel(file.graph, std::move(stage));
}

}  // namespace layertap::onnx
