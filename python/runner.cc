// Running an extractor on arrays and on pictures.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <unistd.h>

#include <memory>

#include "layertap/core/errors.h"
#include "layertap/core/option_names.h"
#include "layertap/python/calls.h"
#include "layertap/python/gpu_tensors.h"
#include "layertap/python/module.h"
#include "layertap/python/values.h"
#include "layertap/stream/image_recipe.h"

namespace layertap::python {
namespace {

// An executor with one set of weights, which belongs to the process that started its threads.
class Runner {
 public:
  Runner(const Model& model, ExecutorOptions options, bool apply_exif,
         std::optional<int64_t> max_pixels)
      : options_(std::move(options)), images_{apply_exif, max_pixels.value_or(kDefaultMaxPixels)} {
    // Each caller has only a few batches pending, and a wait for room could not be interrupted.
    options_.max_pending = 1 << 16;
    Start(ValueOrRaise(WithoutGil([&] { return Executor::Create(model, options_); })));
  }
  Runner(Runner&&) = default;

  ~Runner() {
    // A child of fork has none of the threads, and would wait for them for ever.
    if (getpid() != process_) std::ignore = running_.release();
  }

  // A runner on the same devices, with copies of these constants. This one keeps its own.
  Runner Updated(const nb::dict& constants) const {
    const Executor& own = executor();
    Borrower borrower;
    TensorMap given;
    for (const auto [name, array] : constants) given.Set(FromText(name), borrower.ToTensor(array));
    const auto update = [&]() -> absl::StatusOr<Executor> {
      TensorMap copies;
      for (const auto& [name, tensor] : given) {
        LAYERTAP_ASSIGN_OR_RETURN(
            Tensor copy, Tensor::FromBytes(tensor.dtype(), tensor.shape(), tensor.bytes()));
        copies.Set(name, std::move(copy));
      }
      LAYERTAP_ASSIGN_OR_RETURN(Executor next, own.Share());
      LAYERTAP_RETURN_IF_ERROR(next.Update(copies));
      return next;
    };
    Runner next(options_, images_);
    next.Start(ValueOrRaise(WithoutGil(update)));
    return next;
  }

  Model model() const { return executor().model(); }

  nb::list notes() const {
    nb::list notes;
    for (const std::string& note : executor().notes()) notes.append(ToMessage(note));
    return notes;
  }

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
          LAYERTAP_RETURN_IF_ERROR(AwaitProducers(inputs));
          LAYERTAP_ASSIGN_OR_RETURN(const PendingRun run, own.Submit(inputs));
          return Await(run, stop);
        })));
  }

  nb::tuple RunImages(const nb::list& images, int64_t first_number, bool skip_unreadable) const {
    const FeatureStream stream = ValueOrRaise(running().stream);
    Borrower borrower;
    std::vector<ImageInput> inputs;
    for (const nb::handle image : images) inputs.push_back(borrower.ToImage(image));
    const auto run = [&](const std::stop_token& stop) {
      return RunOnImages(stream, inputs,
                         {first_number, skip_unreadable, options_.output_device, stop});
    };
    const MemoryFeatures result = ValueOrRaise(Interruptibly(run), About::kReading);
    nb::dict skipped;
    for (const auto& [number, why] : result.skipped)
      skipped[nb::int_(number)] = ToText(WithKeywords(why.message()));
    return nb::make_tuple(ToArrays(result.features), skipped);
  }

  // `parts` are the features of several calls, on the output device.
  nb::dict Join(const nb::list& parts) const {
    const std::vector<Port> ports = model().outputs();
    std::vector<TensorMap> all;
    for (const nb::handle part : parts) {
      TensorMap& tensors = all.emplace_back();
      for (const Port& port : ports) tensors.Set(port.name, FromGpuTensor(part[ToText(port.name)]));
    }
    return ToArrays(ValueOrRaise(Interruptibly(
        [&](const std::stop_token&) { return JoinOnGpu(options_.output_device, ports, all); })));
  }

 private:
  struct Running {
    std::shared_ptr<const Executor> executor;
    // For a model that takes only arrays, the reason.
    absl::StatusOr<FeatureStream> stream;
  };

  Runner(ExecutorOptions options, const RecipeOptions& images)
      : options_(std::move(options)), images_(images) {}

  void Start(Executor started) {
    const auto shared = std::make_shared<const Executor>(std::move(started));
    const auto start_stream = [&]() -> absl::StatusOr<FeatureStream> {
      LAYERTAP_RETURN_IF_ERROR(CheckOneRowEach(shared->model()));
      LAYERTAP_ASSIGN_OR_RETURN(auto recipe, MakeHostImageRecipe(shared->model(), images_));
      return FeatureStream(shared, {std::move(recipe)}, options_.threads);
    };
    running_ = std::make_unique<Running>(Running{shared, start_stream()});
  }

  const Executor& executor() const { return *running().executor; }

  const Running& running() const {
    if (getpid() == process_) return *running_;
    Raise(
        FailedPrecondition(
            "this extractor was started before a fork, and its threads stayed in the parent: make "
            "it in the child, send it there by pickling, or use the 'spawn' start method"),
        About::kValues);
  }

  pid_t process_ = getpid();
  ExecutorOptions options_;
  RecipeOptions images_;
  std::unique_ptr<Running> running_;
};

void InitDevices(ExecutorOptions* options, const nb::str& devices, int threads, int64_t batch_size,
                 const nb::str& precision, const nb::str& output_device) {
  new (options)
      ExecutorOptions{.devices = FromText(devices),
                      .threads = threads,
                      .batch_size = batch_size,
                      .precision = Choose<Precision>("precision", precision, kPrecisionNames),
                      .output_device = FromText(output_device)};
}

}  // namespace

void BindRunner(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<ExecutorOptions>(module, "Devices")
      .def("__init__", &InitDevices, "devices"_a, "threads"_a, "batch_size"_a, "precision"_a,
           "output_device"_a);

  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Model&, ExecutorOptions, bool, std::optional<int64_t>>(), "model"_a,
           "devices"_a, "apply_exif"_a, "max_pixels"_a.none())
      .def("updated", &Runner::Updated, "constants"_a)
      .def("model", &Runner::model)
      .def("notes", &Runner::notes)
      .def("precision", &Runner::precision)
      .def("devices", &Runner::devices)
      .def("run_arrays", &Runner::RunArrays, "arrays"_a)
      .def("run_images", &Runner::RunImages, "images"_a, "first_number"_a, "skip_unreadable"_a)
      .def("join", &Runner::Join, "parts"_a);
}

}  // namespace layertap::python
