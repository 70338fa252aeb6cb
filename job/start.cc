#include "layertap/job/start.h"

#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/features/feature_files.h"
#include "layertap/data/sources/arrays.h"
#include "layertap/data/sources/boxes.h"
#include "layertap/graph/model_file.h"
#include "layertap/job/shard.h"
#include "layertap/stream/columns.h"

namespace layertap {
namespace {

absl::StatusOr<InputRecipe> RecipeForInputs(const Model& model,
                                            const std::vector<std::string>& inputs) {
  const size_t arrays = std::ranges::count_if(inputs, IsArrayInput);
  if (arrays > 0 && arrays < inputs.size()) {
    return InvalidArgument("one job takes either ", model.text_preprocessing() ? "texts" : "images",
                           " or .npy arrays, not both");
  }
  if (arrays > 0) return ReadyArrays();
  if (model.preprocessing()) return *model.preprocessing();
  if (model.text_preprocessing()) return *model.text_preprocessing();
  return InvalidArgument(
      "the model has no preprocessing: give it .npy arrays; or for images, options.preprocess_like "
      "MODEL or all of options.mean, options.std, options.interpolation and options.fit");
}

absl::Status CheckOptionsForTexts(const JobOptions& options) {
  for (const auto& [given, name] :
       {std::pair(!options.box.empty(), "options.box"),
        {!options.apply_exif, "options.exif"},
        {options.max_pixels != kDefaultMaxPixels, "options.max_pixels"}}) {
    if (given) return InvalidArgument(name, " is for pictures, and the model takes texts");
  }
  return absl::OkStatus();
}

absl::StatusOr<FeatureLayout> LayoutOf(const Model& model, const Recipes& recipes,
                                       const JobOptions& options) {
  FeatureLayout layout = {options.format};
  LAYERTAP_ASSIGN_OR_RETURN(layout.columns, ColumnsOf(model, recipes));
  for (Column& column : layout.columns) {
    if (column.dtype == DType::kF32) column.dtype = options.output_dtype;
    if (column.dtype == DType::kBF16 || column.dtype == DType::kF64) {
      return InvalidArgument("the tap ", Quote(column.name), " is ", DTypeName(column.dtype),
                             ", which a job cannot write");
    }
  }
  LAYERTAP_RETURN_IF_ERROR(CheckLayout(layout));
  LAYERTAP_RETURN_IF_ERROR(CheckFormatAvailable(options.format));
  return layout;
}

ExecutorOptions OwnShare(const JobOptions& options) {
  ExecutorOptions own = options.executor;
  if (options.shard.local_count == 1) return own;
  const bool may_use_gpus = own.devices == "auto" || own.devices == "cuda";
  const Machine machine =
      DescribeMachine(options.shard, may_use_gpus ? CountGpus() : 0, std::getenv);
  MachineShare share = ShareMachine(options.shard, machine, {own.devices, own.threads});
  own.devices = std::move(share.devices);
  own.threads = share.threads;
  return own;
}

}  // namespace

absl::StatusOr<Assignment> StartAssignment(const Extractor& extractor, const JobOptions& options) {
  const Model& model = extractor.model;
  LAYERTAP_RETURN_IF_ERROR(CheckOneRowEach(model));
  FeatureSpec spec = {.model_name = options.model_name,
                      .apply_exif = options.apply_exif,
                      .origins = extractor.origins};
  LAYERTAP_ASSIGN_OR_RETURN(spec.recipe, RecipeForInputs(model, options.inputs));
  if (std::holds_alternative<TextPreprocessing>(spec.recipe))
    LAYERTAP_RETURN_IF_ERROR(CheckOptionsForTexts(options));
  const Recipes recipes(model.inputs().size(), RecipeOf(spec, options.max_pixels));
  LAYERTAP_ASSIGN_OR_RETURN(spec.layout, LayoutOf(model, recipes, options));
  LAYERTAP_ASSIGN_OR_RETURN(spec.model_hash, Fingerprint(model));
  LAYERTAP_ASSIGN_OR_RETURN(FeatureStream stream,
                            FeatureStream::Start(model, recipes, OwnShare(options)));
  const Executor& executor = stream.executor();
  const JobObserver& observer = options.observer;
  const bool as_asked = executor.precision() == options.executor.precision;
  for (const std::string& note : executor.notes())
    (as_asked ? observer.on_message : observer.on_warning)(note);
  if (executor.backend() == "cuda" && executor.precision() == Precision::kF32) {
    observer.on_message(
        "f32 leaves a GPU's tensor cores idle: options.precision=tf32 and options.precision=f16 "
        "are faster");
  }
  spec.precision = PrecisionName(executor.precision());
  return Assignment{model, options, std::move(spec), std::move(stream)};
}

absl::StatusOr<FeatureSpec> SpecToContinue(const Assignment& assignment,
                                           const FeatureSpec& stored) {
  constexpr auto kOld = Preprocessing::ResizeOrder::kPillow12;
  FeatureSpec spec = assignment.spec;
  std::optional<Preprocessing> as_before = assignment.model.preprocessing();
  if (stored.model_hash == spec.model_hash || !as_before ||
      std::exchange(as_before->resize_order, kOld) != Preprocessing::ResizeOrder::kPillow13)
    return spec;
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, assignment.model.WithPreprocessing(*as_before));
  LAYERTAP_ASSIGN_OR_RETURN(std::string hash, Fingerprint(model));
  // A job on arrays has the order only in its model's hash.
  const auto* theirs = std::get_if<Preprocessing>(&stored.recipe);
  if (theirs != nullptr ? theirs->resize_order != kOld : hash != stored.model_hash) return spec;
  spec.model_hash = std::move(hash);
  if (std::holds_alternative<Preprocessing>(spec.recipe)) spec.recipe = *as_before;
  return spec;
}

FeatureStream StreamFor(const Assignment& assignment, const FeatureSpec& spec) {
  const FeatureStream& stream = assignment.stream;
  // A new recipe for texts would read its tokenizer again.
  if (spec.recipe == assignment.spec.recipe && spec.apply_exif == assignment.spec.apply_exif)
    return stream;
  return stream.WithRecipes(
      Recipes(stream.recipes().size(), RecipeOf(spec, assignment.options.max_pixels)));
}

std::vector<int32_t> InReadingOrder(const Assignment& assignment, const ItemList& items,
                                    std::span<const int32_t> positions) {
  return PhotoByPhoto(items, {positions.begin(), positions.end()}, assignment.stream.threads());
}

absl::StatusOr<Listing> ListInputs(const Assignment& assignment, const Plan* earlier) {
  const JobOptions& options = assignment.options;
  const auto on_file = [&](int64_t found) {
    if (found >= ItemList::kMaxItems)
      return InvalidArgument("a job takes at most ", ItemList::kMaxItems, " inputs");
    return options.observer.Report({JobProgress::Phase::kListing, found});
  };
  ListingOptions listing_options = {.output = options.output,
                                    .member = options.member,
                                    .column = options.column,
                                    .box = options.box,
                                    .table_name = options.table_name,
                                    .threads = assignment.stream.threads(),
                                    .on_file = on_file};
  if (earlier != nullptr) {
    listing_options.earlier = &earlier->items;
    listing_options.earlier_other_files = earlier->other_files;
  }
  const bool texts = std::holds_alternative<TextPreprocessing>(assignment.spec.recipe);
  const bool arrays = std::holds_alternative<ReadyArrays>(assignment.spec.recipe);
  if (arrays && !options.member.empty())
    return InvalidArgument("options.member does not go with arrays");
  if (arrays && (!options.column.empty() || !options.box.empty()))
    return InvalidArgument("options.column and options.box do not go with arrays");
  LAYERTAP_ASSIGN_OR_RETURN(Listing listing, arrays ? ListArrays(options.inputs, ArrayPorts(assignment.model)) : texts ? ListTexts(options.inputs, listing_options) : ListImages(options.inputs, listing_options));
  if (listing.items.size() > 0) return listing;
  const std::string where = options.inputs.size() == 1 ? Quote(options.inputs[0]) : "the inputs";
  if (texts) return NotFound("there is no text in ", where);
  if (arrays || !options.column.empty()) return NotFound("there is no row in ", where);
  return NotFound(
      "there is no image in ", where,
      listing.passed_over > 0 ? absl::StrCat(" (other files: ", listing.passed_over, ")") : "",
      "; an input is an image, a folder, a .txt list of paths, a .tar, a table or an .npy");
}

}  // namespace layertap
