// Running an extractor on arrays, pictures and texts.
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
#include "layertap/stream/columns.h"
#include "layertap/stream/image_recipe.h"

namespace layertap::python {
namespace {

// An array for each column, or a list of arrays for one that varies.
nb::dict RowsOf(const MemoryFeatures& result, const std::vector<Column>& columns) {
  nb::dict all;
  for (const Column& column : columns) {
    const std::string& name = column.name;
    if (!column.varies()) {
      all[ToText(name)] = ToArray(name, *result.features.Find(name));
      continue;
    }
    nb::list rows;
    if (const auto found = result.ragged.find(name); found != result.ragged.end()) {
      for (const Tensor& row : found->second) rows.append(ToArray(name, row));
    }
    all[ToText(name)] = rows;
  }
  return all;
}

nb::dict ReasonsOf(const MemoryFeatures& result) {
  nb::dict reasons;
  for (const auto& [number, why] : result.skipped)
    reasons[nb::int_(number)] = ToText(WithKeywords(why.message()));
  return reasons;
}

// An executor with one set of weights, which belongs to the process that started its threads.
class Runner {
 public:
  Runner(const Model& model, ExecutorOptions options, bool apply_exif,
         std::optional<int64_t> max_pixels)
      : options_(std::move(options)), images_{apply_exif, max_pixels.value_or(kDefaultMaxPixels)} {
    // Each caller has only a few batches pending, and a wait for room could not be interrupted.
    options_.max_pending = 1 << 16;
    Recipes recipes;
    if (model.text_preprocessing()) {
      recipes = {MakeRecipe(*model.text_preprocessing(), images_)};
      // It leaves the model as it is, but reads the tokenizer and checks the limit.
      ValueOrRaise(WithoutGil([&] { return recipes[0]->Adapt(model); }));
    }
    Start(ValueOrRaise(WithoutGil([&] { return Executor::Create(model, options_); })), recipes);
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
    const absl::StatusOr<Items>& items = running().items;
    next.Start(ValueOrRaise(WithoutGil(update)), items.ok() ? items->stream.recipes() : Recipes());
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

  // These give (the rows by column, the reasons for skipped items by number, the tokens of each
  // text, the rows whose texts were cut).
  nb::tuple RunImages(const nb::list& images, int64_t first_number, bool skip_unreadable) const {
    const Items& items = this->items();
    Borrower borrower;
    std::vector<ImageInput> inputs;
    for (const nb::handle image : images) inputs.push_back(borrower.ToImage(image));
    const auto run = [&](const std::stop_token& stop) {
      return RunOnImages(items.stream, inputs,
                         {first_number, skip_unreadable, options_.output_device, stop});
    };
    const MemoryFeatures result = ValueOrRaise(Interruptibly(run), About::kReading);
    return nb::make_tuple(RowsOf(result, items.columns), ReasonsOf(result), nb::list(), nb::list());
  }

  nb::tuple RunTexts(const nb::list& texts, int64_t first_number, bool skip_unreadable) const {
    const Items& items = this->items();
    Borrower borrower;
    std::vector<std::string_view> inputs;
    for (const nb::handle text : texts) inputs.push_back(borrower.ToBytes(text));
    const auto run = [&](const std::stop_token& stop) {
      return RunOnTexts(items.stream, inputs,
                        {first_number, skip_unreadable, options_.output_device, stop});
    };
    const MemoryFeatures result = ValueOrRaise(Interruptibly(run));
    nb::list tokens;
    nb::list cut;
    for (const ItemSize& size : result.sizes) {
      if (size.cut) cut.append(tokens.size());
      tokens.append(size.tokens);
    }
    return nb::make_tuple(RowsOf(result, items.columns), ReasonsOf(result), tokens, cut);
  }

  // `parts` are one tap's rows from several calls, on the output device.
  nb::object Join(const nb::str& tap, const nb::list& parts) const {
    const std::string name = FromText(tap);
    std::vector<Port> ports = model().outputs();
    std::erase_if(ports, [&](const Port& port) { return port.name != name; });
    std::vector<TensorMap> all;
    for (const nb::handle part : parts) all.emplace_back().Set(name, FromGpuTensor(part));
    return ToArrays(ValueOrRaise(Interruptibly([&](const std::stop_token&) {
      return JoinOnGpu(options_.output_device, ports, all);
    })))[tap];
  }

 private:
  // What runs pictures or texts.
  struct Items {
    FeatureStream stream;
    std::vector<Column> columns;
  };
  struct Running {
    std::shared_ptr<const Executor> executor;
    // For a model that takes only arrays, the reason.
    absl::StatusOr<Items> items;
  };

  Runner(ExecutorOptions options, const RecipeOptions& images)
      : options_(std::move(options)), images_(images) {}

  // Without `recipes`, it takes pictures if the model does.
  void Start(Executor started, Recipes recipes) {
    const auto shared = std::make_shared<const Executor>(std::move(started));
    const auto start_items = [&]() -> absl::StatusOr<Items> {
      const Model model = shared->model();
      LAYERTAP_RETURN_IF_ERROR(CheckOneRowEach(model));
      if (recipes.empty()) {
        LAYERTAP_ASSIGN_OR_RETURN(recipes.emplace_back(), MakeHostImageRecipe(model, images_));
      }
      LAYERTAP_ASSIGN_OR_RETURN(std::vector<Column> columns, ColumnsOf(model, recipes));
      return Items{FeatureStream(shared, recipes, options_.threads), std::move(columns)};
    };
    running_ = std::make_unique<Running>(Running{shared, WithoutGil(start_items)});
  }

  const Items& items() const {
    const absl::StatusOr<Items>& items = running().items;
    if (!items.ok()) Raise(items.status(), About::kValues);
    return *items;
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
      .def("run_texts", &Runner::RunTexts, "texts"_a, "first_number"_a, "skip_unreadable"_a)
      .def("join", &Runner::Join, "tap"_a, "parts"_a);
}

}  // namespace layertap::python
