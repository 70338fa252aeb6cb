// Loading a model, looking at it, and making other models of it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <set>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/graft.h"
#include "layertap/graph/model_file.h"
#include "layertap/models/load.h"
#include "layertap/python/module.h"
#include "layertap/python/task.h"
#include "layertap/python/values.h"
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

Task StartLoad(const nb::str& spec, const nb::str& weights,
               std::optional<std::array<int, 2>> image_size, const nb::str& preprocess_like,
               const nb::dict& input_shapes, const nb::str& weights_key, const nb::dict& model_args,
               std::array<bool, 3> replaced, bool graph_only) {
  LoadOptions options = {.weights = FromText(weights),
                         .preprocess_like = FromText(preprocess_like),
                         .weights_key = FromText(weights_key),
                         .graph_only = graph_only,
                         .replaced = {replaced[0], replaced[1], replaced[2]}};
  for (const auto [name, value] : model_args) options.model_args[FromText(name)] = FromText(value);
  if (image_size) options.image_size = {(*image_size)[0], (*image_size)[1]};
  for (const auto [name, shape] : input_shapes) {
    options.input_shapes[FromText(name)] = nb::cast<Shape>(shape);
  }
  return {[name = FromText(spec), options](Mailbox& mailbox, const std::stop_token&) {
            return Load(name, options, mailbox);
          },
          {.can_stop = false}};
}

Narrowed Narrow(const Model& model, const nb::list& taps, const nb::list& roles,
                const std::optional<nb::str>& fit, std::optional<int> resize,
                const std::optional<nb::str>& interpolation, std::optional<Colour> mean,
                std::optional<Colour> std, const std::optional<nb::str>& channels,
                const std::optional<nb::str>& pixel_range,
                const std::optional<nb::str>& background) {
  PreprocessingChanges changes = {.resize = resize, .mean = mean, .std = std};
  if (fit) changes.fit = Choose<Preprocessing::Fit>("fit", *fit, std::span(kFitNames).first(3));
  if (interpolation) {
    changes.interpolation =
        Choose<Preprocessing::Interpolation>("interpolation", *interpolation, kInterpolationNames);
  }
  if (channels) {
    changes.channels =
        Choose<Preprocessing::Channels>("channels", *channels, std::span(kChannelNames).first(2));
  }
  if (pixel_range) changes.pixel_range = ValueOrRaise(ParsePixelRange(FromText(*pixel_range)));
  if (background) changes.background = ValueOrRaise(ParseBackground(FromText(*background)));
  return Narrowed(ValueOrRaise(MakeExtractor(model, FromTexts(taps), changes, FromTexts(roles))));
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
  models.def("inputs", [](const Model& model) { return Describe(model.inputs()); })
      .def("outputs", [](const Model& model) { return Describe(model.outputs()); })
      .def("takes_images", [](const Model& model) { return model.preprocessing().has_value(); })
      .def("nodes", &Nodes, "pattern"_a.none())
      .def("constants", &Constants)
      .def("integers", &Integers)
      .def("narrow", &Narrow, "taps"_a, "roles"_a, "fit"_a.none(), "resize"_a.none(),
           "interpolation"_a.none(), "mean"_a.none(), "std"_a.none(), "channels"_a.none(),
           "pixel_range"_a.none(), "background"_a.none())
      .def("graft", &GraftOnto, "head"_a, "scope"_a, "onto"_a, "under"_a)
      .def("save", &Save, "path"_a);

  module.def("start_load", &StartLoad, "spec"_a, "weights"_a, "image_size"_a.none(),
             "preprocess_like"_a, "input_shapes"_a, "weights_key"_a, "model_args"_a, "replaced"_a,
             "graph_only"_a);
}

}  // namespace layertap::python
