// layertap._native: what the Python package needs of the library. The package checks and converts
// all arguments first. _native.pyi repeats these signatures, and a test compares the two.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/option_names.h"
#include "layertap/core/text.h"
#include "layertap/core/version.h"
#include "layertap/extract/extract.h"
#include "layertap/graph/model_file.h"
#include "layertap/job/extractor.h"
#include "layertap/models/load.h"
#include "layertap/python/calls.h"
#include "layertap/python/values.h"
#include "layertap/stream/image_recipe.h"

namespace layertap::python {
namespace {

using Colour = std::array<float, 3>;

template <typename Enum>
Enum Choose(std::string_view keyword, nb::handle value, std::span<const std::string_view> names) {
  const std::string name = FromText(value);
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  Raise(
      InvalidArgument(keyword, " takes one of ", absl::StrJoin(names, ", "), ", not ", Quote(name)),
      About::kValues);
}

// Lines on their way from a thread that must not touch Python.
class Mailbox {
 public:
  void Post(std::string_view line) {
    const std::scoped_lock lock(mutex_);
    lines_.emplace_back(line);
  }
  std::vector<std::string> Take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(lines_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> lines_;
};

Model Load(const nb::str& spec, const nb::str& weights,
           std::optional<std::array<int, 2>> image_size, const nb::str& preprocess_like,
           const nb::dict& input_shapes, const nb::str& weights_key, const nb::dict& model_args,
           std::array<bool, 3> replaced, const nb::object& on_message) {
  LoadOptions options = {.weights = FromText(weights),
                         .preprocess_like = FromText(preprocess_like),
                         .weights_key = FromText(weights_key),
                         .replaced = {replaced[0], replaced[1], replaced[2]}};
  for (const auto [name, value] : model_args) options.model_args[FromText(name)] = FromText(value);
  if (image_size) options.image_size = {(*image_size)[0], (*image_size)[1]};
  for (const auto [name, shape] : input_shapes) {
    options.input_shapes[FromText(name)] = nb::cast<Shape>(shape);
  }
  const auto mailbox = std::make_shared<Mailbox>();
  options.callbacks.on_message = [mailbox](std::string_view line) { mailbox->Post(line); };
  options.callbacks.on_download = [mailbox,
                                   last = std::string()](const DownloadProgress& file) mutable {
    if (std::exchange(last, file.name) == file.name) return;
    mailbox->Post(
        absl::StrCat("downloading ", file.name, " (", FormatBytes(file.total_bytes), ")"));
  };
  // A load cannot be stopped, so after Ctrl-C it is left to end by itself.
  auto [thread, result] =
      Launch([name = FromText(spec), options] { return LoadModel(name, options); });
  thread.detach();
  for (bool ready = false; !ready;) {
    ready = WaitBriefly(result);
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    for (const std::string& line : mailbox->Take()) on_message(ToText(WithKeywords(line)));
  }
  return ValueOrRaise(result.get(), About::kReading);
}

Model Narrow(const Model& model, const nb::list& taps, const nb::list& roles,
             const std::optional<nb::str>& fit, std::optional<int> resize,
             const std::optional<nb::str>& interpolation, std::optional<Colour> mean,
             std::optional<Colour> std, const std::optional<nb::str>& channels,
             const std::optional<nb::str>& pixel_range, const std::optional<nb::str>& background) {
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
  return ValueOrRaise(MakeExtractor(model, FromTexts(taps), changes, FromTexts(roles))).model;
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

nb::list Notes(const std::vector<std::string>& notes) {
  nb::list list;
  for (const std::string& note : notes) list.append(ToText(Printable(WithKeywords(note))));
  return list;
}

void Save(const Model& model, const nb::str& path) {
  const std::string file = FromText(path);
  const absl::Status status = WithoutGil([&] { return SaveModel(model, file); });
  if (!status.ok()) Raise(status, About::kWriting);
}

// An extractor's one executor, which belongs to the process that started its threads.
class Runner {
 public:
  Runner(const Model& model, const nb::str& devices, int threads, int64_t batch_size,
         const nb::str& precision, bool apply_exif, std::optional<int64_t> max_pixels) {
    constexpr std::array<std::string_view, 3> kPrecisions = {"f32", "bf16", "f16"};
    // Each caller has only a few batches pending, and a wait for room could not be interrupted.
    const ExecutorOptions options = {
        .devices = FromText(devices),
        .threads = threads,
        .batch_size = batch_size,
        .precision = Choose<Precision>("precision", precision, kPrecisions),
        .max_pending = 1 << 16};
    const auto executor = std::make_shared<const Executor>(
        ValueOrRaise(WithoutGil([&] { return Executor::Create(model, options); })));
    const auto start_stream = [&]() -> absl::StatusOr<FeatureStream> {
      LAYERTAP_RETURN_IF_ERROR(CheckOneRowEach(model));
      LAYERTAP_ASSIGN_OR_RETURN(
          auto recipe,
          MakeHostImageRecipe(model, {apply_exif, max_pixels.value_or(kDefaultMaxPixels)}));
      return FeatureStream(executor, {std::move(recipe)}, threads);
    };
    running_ = std::make_unique<Running>(Running{executor, start_stream()});
  }

  ~Runner() {
    // A child of fork has none of the threads, and would wait for them for ever.
    if (getpid() != process_) std::ignore = running_.release();
  }

  nb::list notes() const { return Notes(executor().notes()); }

  nb::str precision() const { return ToText(PrecisionName(executor().precision())); }

  nb::list devices() const {
    nb::list names;
    for (const DeviceStats& device : executor().stats()) names.append(ToText(device.device));
    return names;
  }

  nb::dict RunArrays(const nb::dict& arrays) const {
    const Executor& own = executor();
    Borrower borrower;
    TensorMap inputs;
    for (const auto [name, array] : arrays) inputs.Set(FromText(name), borrower.ToTensor(array));
    return ToArrays(
        ValueOrRaise(Interruptibly([&](const std::stop_token& stop) -> absl::StatusOr<TensorMap> {
          LAYERTAP_ASSIGN_OR_RETURN(const PendingRun run, own.Submit(inputs));
          return Await(run, stop);
        })));
  }

  nb::tuple RunImages(const nb::list& images, int64_t first_number, bool skip_unreadable) const {
    const FeatureStream stream = ValueOrRaise(running().stream);
    Borrower borrower;
    std::vector<ImageInput> inputs;
    for (const nb::handle image : images) inputs.push_back(borrower.ToImage(image));
    const ImageFeatures result =
        ValueOrRaise(Interruptibly([&](const std::stop_token& stop) {
                       return RunOnImages(stream, inputs, first_number, skip_unreadable, stop);
                     }),
                     About::kReading);
    nb::dict skipped;
    for (const auto& [number, why] : result.skipped)
      skipped[nb::int_(number)] = ToText(WithKeywords(why.message()));
    return nb::make_tuple(ToArrays(result.features), skipped);
  }

 private:
  struct Running {
    std::shared_ptr<const Executor> executor;
    // For a model that takes only arrays, the reason.
    absl::StatusOr<FeatureStream> stream;
  };

  const Executor& executor() const { return *running().executor; }

  const Running& running() const {
    if (getpid() == process_) return *running_;
    Raise(
        FailedPrecondition(
            "this extractor was started before a fork, and its threads stayed in the parent: make "
            "it in the child, send it there by pickling, or use the 'spawn' start method"),
        About::kValues);
  }

  const pid_t process_ = getpid();
  std::unique_ptr<Running> running_;
};

}  // namespace

NB_MODULE(_native, module) {
  using nb::literals::operator""_a;
  // A daemon thread rightly keeps its objects until the process ends.
  nb::set_leak_warnings(false);
  module.attr("version") = ToText(kVersion);

  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return Describe(model.inputs()); })
      .def("outputs", [](const Model& model) { return Describe(model.outputs()); })
      .def("takes_images", [](const Model& model) { return model.preprocessing().has_value(); })
      .def("notes", [](const Model& model) { return Notes(model.notes()); })
      .def("nodes", &Nodes, "pattern"_a.none())
      .def("narrow", &Narrow, "taps"_a, "roles"_a, "fit"_a.none(), "resize"_a.none(),
           "interpolation"_a.none(), "mean"_a.none(), "std"_a.none(), "channels"_a.none(),
           "pixel_range"_a.none(), "background"_a.none())
      .def("save", &Save, "path"_a);

  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Model&, const nb::str&, int, int64_t, const nb::str&, bool,
                    std::optional<int64_t>>(),
           "model"_a, "devices"_a, "threads"_a, "batch_size"_a, "precision"_a, "apply_exif"_a,
           "max_pixels"_a.none())
      .def("notes", &Runner::notes)
      .def("precision", &Runner::precision)
      .def("devices", &Runner::devices)
      .def("run_arrays", &Runner::RunArrays, "arrays"_a)
      .def("run_images", &Runner::RunImages, "images"_a, "first_number"_a, "skip_unreadable"_a);

  module.def("load", &Load, "spec"_a, "weights"_a, "image_size"_a.none(), "preprocess_like"_a,
             "input_shapes"_a, "weights_key"_a, "model_args"_a, "replaced"_a, "on_message"_a);
}

}  // namespace layertap::python
