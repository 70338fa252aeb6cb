#include "layertap/job/engine.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "layertap/core/cpu_count.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/feature_files.h"
#include "layertap/extract/pixels.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/model_file.h"
#include "layertap/job/arrays.h"
#include "layertap/job/pipeline.h"

namespace layertap {
namespace {

constexpr int kMaxDecoders = 64;

absl::StatusOr<bool> ReadsArrays(const std::vector<std::string>& inputs) {
  const size_t arrays = std::ranges::count_if(inputs, IsArrayInput);
  if (arrays > 0 && arrays < inputs.size()) {
    return InvalidArgument("one job takes either images or .npy arrays, not both");
  }
  return arrays > 0;
}

absl::StatusOr<Settings> MakeSettings(const Extractor& extractor, const JobOptions& options) {
  const Model& model = extractor.model;
  Settings settings = {.model_name = options.model_name,
                       .apply_exif = options.apply_exif,
                       .layout = {options.format},
                       .origins = extractor.origins};
  for (const Port& port : model.outputs()) {
    const Shape shape = Resolve(port.type.dims, 1);
    const DType dtype = port.type.dtype == DType::kF32 ? options.output_dtype : port.type.dtype;
    if (dtype == DType::kBF16 || dtype == DType::kF64) {
      return InvalidArgument("the tap ", Quote(port.name), " is ", DTypeName(dtype),
                             ", which a job cannot write");
    }
    settings.layout.columns.push_back({port.name, dtype, {shape.begin() + 1, shape.end()}});
  }
  LAYERTAP_RETURN_IF_ERROR(CheckLayout(settings.layout));
  LAYERTAP_RETURN_IF_ERROR(CheckFormatAvailable(options.format));
  LAYERTAP_ASSIGN_OR_RETURN(const bool arrays, ReadsArrays(options.inputs));
  if (!arrays && !model.preprocessing()) {
    return InvalidArgument(
        "the model has no preprocessing: give it .npy arrays; or for images, --preprocess-like "
        "MODEL or all of --mean, --std, --interpolation and --fit");
  }
  if (!arrays) settings.preprocessing = model.preprocessing();
  LAYERTAP_ASSIGN_OR_RETURN(settings.model_hash, Fingerprint(model));
  return settings;
}

ExecutorOptions OwnShare(const JobOptions& options) {
  ExecutorOptions own = options.executor;
  own.max_pending = std::max(own.max_pending, kBatchesInFlight);
  if (options.shard.local_count == 1) return own;
  const bool may_use_gpus = own.devices == "auto" || own.devices == "cuda";
  const Machine machine =
      DescribeMachine(options.shard, may_use_gpus ? CountGpus() : 0, std::getenv);
  MachineShare share = ShareMachine(options.shard, machine, {own.devices, own.threads});
  own.devices = std::move(share.devices);
  own.threads = share.threads;
  return own;
}

// A batch gives each device as many rows as it takes at once.
void SizeQueues(Engine& engine) {
  LoaderOptions& loading = engine.loading;
  loading.batch_items = 0;
  for (const DeviceStats& device : engine.executor.stats()) {
    loading.batch_items += device.batch_size;
    engine.weight_bytes = std::max(engine.weight_bytes, device.constant_bytes);
    engine.working_bytes += device.arena_bytes;
  }
  int64_t input_bytes = 0;
  for (const Port& port : loading.ports) {
    input_bytes += ElementCount(Resolve(port.type.dims, 1)) * ByteSize(port.type.dtype);
  }
  int64_t output_bytes = 0;
  for (const Column& column : engine.settings.layout.columns)
    output_bytes += 4 * ElementCount(column.shape);
  engine.working_bytes +=
      loading.batch_items * ((loading.batches_ahead() + kBatchesInFlight) * input_bytes +
                             (kBatchesInFlight + 1) * output_bytes);
}

}  // namespace

absl::Status CheckOneRowEach(const Model& model) {
  for (const bool inputs : {false, true}) {
    for (const Port& port : inputs ? model.inputs() : model.outputs()) {
      const Dims& dims = port.type.dims;
      if (!dims.empty() && dims[0] == kBatch && std::ranges::count(dims, true, &Dim::batched) == 1)
        continue;
      return InvalidArgument(inputs ? "the input " : "the tap ", Quote(port.name), " is ",
                             ToString(port.type),
                             ", and a job needs one row for each item: [batch, ...]");
    }
  }
  if (const NodeId mixer = FindRowMixer(model.graph()); mixer != kNoNode) {
    return InvalidArgument(
        "node ", Quote(model.graph().nodes[mixer].name),
        " mixes the rows of a batch, so an item's features would depend on its neighbours");
  }
  return absl::OkStatus();
}

absl::StatusOr<Engine> StartEngine(const Extractor& extractor, const JobOptions& options) {
  LAYERTAP_RETURN_IF_ERROR(CheckOneRowEach(extractor.model));
  LAYERTAP_ASSIGN_OR_RETURN(Settings settings, MakeSettings(extractor, options));
  LAYERTAP_ASSIGN_OR_RETURN(const Model model,
                            settings.preprocessing ? WithPixelInput(extractor.model) : extractor.model);
  const ExecutorOptions own = OwnShare(options);
  LAYERTAP_ASSIGN_OR_RETURN(Executor executor, Executor::Create(model, own));
  const JobObserver& observer = options.observer;
  const auto& say =
      executor.precision() == own.precision ? observer.on_message : observer.on_warning;
  for (const std::string& note : executor.notes()) say(note);
  settings.precision = PrecisionName(executor.precision());
  LoaderOptions loading = {
      .ports = model.inputs(),
      .preprocessing = settings.preprocessing,
      .decoding = {options.max_pixels, options.apply_exif},
      .decoders = std::min(own.threads > 0 ? own.threads : UsableCores(), kMaxDecoders)};
  Engine engine = {std::move(settings), extractor.model, std::move(executor), std::move(loading)};
  SizeQueues(engine);
  return engine;
}

absl::StatusOr<Settings> SettingsToContinue(const Engine& engine, const Settings& stored) {
  constexpr auto kOld = Preprocessing::ResizeOrder::kPillow12;
  Settings settings = engine.settings;
  if (!settings.preprocessing || !stored.preprocessing ||
      stored.preprocessing->resize_order != kOld ||
      std::exchange(settings.preprocessing->resize_order, kOld) == kOld) {
    return settings;
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Model model,
                            engine.model.WithPreprocessing(*settings.preprocessing));
  LAYERTAP_ASSIGN_OR_RETURN(settings.model_hash, Fingerprint(model));
  return settings;
}

LoaderOptions LoadingFor(const Engine& engine, const Settings& settings) {
  LoaderOptions loading = engine.loading;
  loading.preprocessing = settings.preprocessing;
  return loading;
}

absl::StatusOr<Listing> ListInputs(const Engine& engine, const JobOptions& options,
                                   const ItemList* earlier) {
  const auto on_file = [&](int64_t found) {
    if (found >= ItemList::kMaxItems)
      return InvalidArgument("a job takes at most ", ItemList::kMaxItems, " inputs");
    return options.observer.Report({JobProgress::Phase::kListing, found});
  };
  const bool images = engine.settings.preprocessing.has_value();
  if (!images && !options.member.empty())
    return InvalidArgument("--member does not go with arrays");
  LAYERTAP_ASSIGN_OR_RETURN(Listing listing, images ? ListImages(options.inputs, {options.output, options.member, earlier, on_file})
                                                    : ListArrays(options.inputs, engine.loading.ports));
  if (listing.items.size() > 0) return listing;
  const std::string where = options.inputs.size() == 1 ? Quote(options.inputs[0]) : "the inputs";
  if (!images) return NotFound("there is no row in ", where);
  return NotFound(
      "there is no image in ", where,
      listing.passed_over > 0 ? absl::StrCat(" (other files: ", listing.passed_over, ")") : "",
      "; an input is an image, a folder, a .txt list of paths, a .tar or an .npy");
}

}  // namespace layertap
