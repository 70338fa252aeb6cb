// Loading a model, looking at it, and making other models of it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/graft.h"
#include "layertap/graph/model_file.h"
#include "layertap/graph/size_rules.h"
#include "layertap/graph/sizes.h"
#include "layertap/models/load.h"
#include "layertap/python/module.h"
#include "layertap/python/task.h"
#include "layertap/python/values.h"
#include "layertap/stream/columns.h"
#include "layertap/stream/image_recipe.h"

namespace layertap::python {
namespace {

using Colour = std::array<float, 3>;

// Its outcome is (the model, the files that were read, the constant for each key of a state dict).
absl::StatusOr<Task::Outcome> Load(const std::string& spec, LoadOptions options, Mailbox& mailbox) {
  std::vector<std::string> files;
  std::map<std::string, std::string> keys;
  std::string downloading;
  options.on_file = [&](const std::string& path) { files.push_back(path); };
  options.on_weight_key = [&](const std::string& key, const std::string& constant) {
    keys.emplace(key, constant);
  };
  options.callbacks.on_message = [&](std::string_view line) { mailbox.Warn(line); };
  options.callbacks.on_download = [&](const DownloadProgress& file) {
    if (std::exchange(downloading, file.name) == file.name) return;
    mailbox.Warn(absl::StrCat("downloading ", file.name, " (", FormatBytes(file.total_bytes), ")"));
  };
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, LoadModel(spec, options));
  for (const std::string& note : model.notes()) mailbox.Warn(Printable(note));
  return [=]() -> nb::object {
    nb::dict constants;
    for (const auto& [key, constant] : keys) constants[ToText(key)] = ToText(constant);
    return nb::make_tuple(Model(model), ToTexts(files), constants);
  };
}

// Sets `field` to convert(given[name]), if there is such a key.
template <typename Field, typename Convert>
void Take(const nb::dict& given, const char* name, Field& field, const Convert& convert) {
  if (given.contains(name)) field = convert(given[name]);
}

template <typename T>
T As(nb::handle value) {
  return nb::cast<T>(value);
}

// `given` has some fields of LoadOptions under their own names.
LoadOptions ToLoadOptions(const nb::dict& given) {
  LoadOptions options;
  Take(given, "weights", options.weights, FromText);
  Take(given, "weights_key", options.weights_key, FromText);
  Take(given, "preprocess_like", options.preprocess_like, FromText);
  Take(given, "image_size", options.image_size, [](nb::handle size) {
    const auto [height, width] = As<std::array<int, 2>>(size);
    return ImageSize{height, width};
  });
  Take(given, "graph_only", options.graph_only, As<bool>);
  Take(given, "any_size", options.any_size, As<bool>);
  Take(given, "tower", options.tower, FromText);
  Take(given, "max_tokens", options.max_tokens, As<int>);
  Take(given, "prompt", options.prompt, FromText);
  nb::dict arguments;
  nb::dict shapes;
  Take(given, "model_args", arguments, As<nb::dict>);
  Take(given, "input_shapes", shapes, As<nb::dict>);
  for (const auto [name, value] : arguments) options.model_args[FromText(name)] = FromText(value);
  for (const auto [name, shape] : shapes) options.input_shapes[FromText(name)] = As<Shape>(shape);
  return options;
}

Task StartLoad(const nb::str& spec, std::array<bool, 3> replaced, const nb::dict& given) {
  LoadOptions options = ToLoadOptions(given);
  options.replaced = {replaced[0], replaced[1], replaced[2]};
  return {[name = FromText(spec), options](Mailbox& mailbox, const std::stop_token&) {
            return Load(name, options, mailbox);
          },
          {.can_stop = false}};
}

Preprocessing::Fit ToFit(nb::handle name) {
  using Fit = Preprocessing::Fit;
  constexpr std::array kChoices = {Fit::kCrop, Fit::kStretch, Fit::kPad, Fit::kNative};
  std::vector<std::string_view> names;
  names.reserve(kChoices.size());
  for (const Fit fit : kChoices) names.push_back(kFitNames[static_cast<int>(fit)]);
  return kChoices[FindChoice("fit", name, names)];
}

// `given` has some fields of PreprocessingChanges under their own names.
PreprocessingChanges ToChanges(const nb::dict& given) {
  PreprocessingChanges changes;
  Take(given, "fit", changes.fit, ToFit);
  Take(given, "resize", changes.resize, As<int>);
  Take(given, "interpolation", changes.interpolation, [](nb::handle name) {
    return Choose<Preprocessing::Interpolation>("interpolation", name, kInterpolationNames);
  });
  Take(given, "mean", changes.mean, As<Colour>);
  Take(given, "std", changes.std, As<Colour>);
  Take(given, "channels", changes.channels, [](nb::handle name) {
    return Choose<Preprocessing::Channels>("channels", name, std::span(kChannelNames).first(2));
  });
  Take(given, "pixel_range", changes.pixel_range,
       [](nb::handle range) { return ValueOrRaise(ParsePixelRange(FromText(range))); });
  Take(given, "background", changes.background,
       [](nb::handle colour) { return ValueOrRaise(ParseBackground(FromText(colour))); });
  Take(given, "max_side", changes.max_side, As<int>);
  Take(given, "jpeg_draft", changes.jpeg_draft, As<bool>);
  return changes;
}

Narrowed Narrow(const Model& model, const nb::list& taps, const nb::list& roles,
                const nb::dict& changes) {
  return Narrowed(
      ValueOrRaise(MakeExtractor(model, FromTexts(taps), ToChanges(changes), FromTexts(roles))));
}

// With kVaries on each axis that follows the size.
std::vector<Port> InputsOf(const Model& model) {
  const Graph& graph = model.graph();
  std::vector<Port> ports = model.inputs();
  if (graph.sizes == nullptr) return ports;
  for (const auto [node, axis] : SizeAxes(graph, *graph.sizes)) {
    std::ranges::find(ports, graph.nodes[node].name, &Port::name)->type.dims[axis].size = kVaries;
  }
  return ports;
}

std::vector<Port> OutputsOf(const Model& model) {
  struct AnyArrays final : Recipe {
    bool keeps_sizes() const override { return true; }
  };
  const std::vector<Column> columns =
      ValueOrRaise(ColumnsOf(model, {std::make_shared<const AnyArrays>()}));
  std::vector<Port> ports = model.outputs();
  for (size_t i = 0; i < ports.size(); ++i) {
    for (size_t axis = 0; axis < columns[i].shape.size(); ++axis) {
      if (columns[i].shape[axis] == kVaries) ports[i].type.dims[axis + 1].size = kVaries;
    }
  }
  return ports;
}

std::optional<int> MaxTokens(const Model& model) {
  if (!model.text_preprocessing()) return std::nullopt;
  return model.text_preprocessing()->max_tokens;
}

nb::dict Prompts(const Model& model) {
  nb::dict prompts;
  if (!model.text_preprocessing()) return prompts;
  for (const auto& [name, text] : model.text_preprocessing()->prompts)
    prompts[ToText(name)] = ToText(text);
  return prompts;
}

nb::list Nodes(const Model& model, const std::optional<nb::str>& pattern) {
  const std::vector<std::string> names =
      pattern ? ValueOrRaise(MatchNodes(model, FromText(*pattern))) : model.node_names();
  const std::set<std::string_view> wanted(names.begin(), names.end());
  nb::list nodes;
  for (const NodeSummary& node : Summarize(model).nodes) {
    if (wanted.contains(node.name)) nodes.append(Describe(node));
  }
  return nodes;
}

// {name: (the first name of the same tensor, its shape, whether it holds floats)}
nb::dict Constants(const Model& model) {
  std::map<const void*, std::string> first_names;
  nb::dict constants;
  for (const auto& [name, tensor] : model.constants()) {
    const std::string& first = first_names.emplace(tensor.identity(), name).first->second;
    constants[ToText(name)] =
        nb::make_tuple(ToText(first), nb::tuple(nb::cast(tensor.shape())), IsFloat(tensor.dtype()));
  }
  return constants;
}

// Copies of the constants that hold whole numbers.
nb::dict Integers(const Model& model) {
  TensorMap copies;
  for (const auto& [name, tensor] : model.constants()) {
    if (IsFloat(tensor.dtype())) continue;
    if (const absl::Status status = tensor.Check(); !status.ok()) Raise(status, About::kReading);
    copies.Set(name,
               ValueOrRaise(Tensor::FromBytes(tensor.dtype(), tensor.shape(), tensor.bytes())));
  }
  return ToArrays(copies);
}

Model GraftOnto(const Model& base, const Model& head, const nb::str& scope, const nb::str& onto,
                const nb::str& under) {
  return ValueOrRaise(Graft(base, head, {FromText(scope), FromText(onto), FromText(under)}));
}

void Save(const Model& model, const nb::str& path) {
  const std::string file = FromText(path);
  const absl::Status status = WithoutGil([&] { return SaveModel(model, file); });
  if (!status.ok()) Raise(status, About::kWriting);
}

}  // namespace

void BindModels(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Model> models(module, "Model");
  const nb::class_<Narrowed, Model> narrowed(module, "Narrowed");
  models.def("inputs", [](const Model& model) { return Describe(InputsOf(model)); })
      .def("outputs", [](const Model& model) { return Describe(OutputsOf(model)); })
      .def("takes_images", [](const Model& model) { return model.preprocessing().has_value(); })
      .def("takes_texts", [](const Model& model) { return model.text_preprocessing().has_value(); })
      .def("takes_any_size", [](const Model& model) { return !SizeRanges(model).empty(); })
      .def("max_tokens", &MaxTokens)
      .def("prompts", &Prompts)
      .def("nodes", &Nodes, "pattern"_a.none())
      .def("constants", &Constants)
      .def("integers", &Integers)
      .def("narrow", &Narrow, "taps"_a, "roles"_a, "changes"_a)
      .def("graft", &GraftOnto, "head"_a, "scope"_a, "onto"_a, "under"_a)
      .def("save", &Save, "path"_a);

  module.def("start_load", &StartLoad, "spec"_a, "replaced"_a, "options"_a);
}

}  // namespace layertap::python
