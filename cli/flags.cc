#include "layertap/cli/flags.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/option_names.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"
#include "layertap/data/sources/arrays.h"
#include "layertap/models/load.h"
#include "layertap/stream/image_recipe.h"

namespace layertap::cli {
namespace {

constexpr std::string_view kUsageMark = "layertap/bad-usage";

absl::StatusOr<ImageSize> ParseImageSize(std::string_view text) {
  const std::vector<std::string_view> sides = absl::StrSplit(text, absl::ByAnyChar("xX"));
  ImageSize size;
  if (sides.size() > 2 || !absl::SimpleAtoi(sides.front(), &size.height) ||
      !absl::SimpleAtoi(sides.back(), &size.width) || std::min(size.height, size.width) < 1 ||
      std::max(size.height, size.width) > kMaxImageSide) {
    return BadUsage(absl::StrCat("--image-size takes N or HxW, from 1 to ", kMaxImageSide, ", not ",
                                 Quote(text)));
  }
  return size;
}

absl::Status AddInputShape(std::string_view text, std::map<std::string, Shape>& shapes) {
  const size_t sizes = text.rfind('=') + 1;
  Shape& shape = shapes[std::string(text.substr(0, std::max<size_t>(sizes, 1) - 1))] = {};
  for (const std::string_view size : absl::StrSplit(text.substr(sizes), ',')) {
    if (!absl::SimpleAtoi(size, &shape.emplace_back()) || shape.back() < 1) {
      return BadUsage(
          absl::StrCat("--input-shape takes sizes such as input_ids=1,128, not ", Quote(text)));
    }
  }
  return absl::OkStatus();
}

// One number stands for all three.
absl::StatusOr<std::array<float, 3>> ParseColour(std::string_view flag, std::string_view text,
                                                 bool positive) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, ',');
  std::array<float, 3> colour{};
  for (size_t c = 0; c < 3; ++c) {
    if ((parts.size() != 1 && parts.size() != 3) ||
        !absl::SimpleAtof(parts[c % parts.size()], &colour[c]) || !std::isfinite(colour[c]) ||
        (positive && colour[c] <= 0)) {
      return BadUsage(absl::StrCat(flag, " takes three ", positive ? "positive " : "",
                                   "numbers such as 0.5,0.5,0.5, not ", Quote(text)));
    }
  }
  return colour;
}

absl::StatusOr<PreprocessingChanges> ToChanges(const ExtractorArguments& arguments) {
  PreprocessingChanges changes;
  if (!arguments.fit.empty()) {
    using Fit = Preprocessing::Fit;
    constexpr std::array kFits = {Fit::kCrop, Fit::kStretch, Fit::kPad, Fit::kNative};
    std::vector<std::string_view> names(kFits.size());
    std::ranges::transform(kFits, names.begin(),
                           [](Fit fit) { return kFitNames[static_cast<int>(fit)]; });
    LAYERTAP_ASSIGN_OR_RETURN(const int fit, Choose("--fit", arguments.fit, names));
    changes.fit = kFits[fit];
  }
  if (arguments.max_side > 0) changes.max_side = arguments.max_side;
  if (arguments.jpeg_draft) changes.jpeg_draft = true;
  if (arguments.resize > 0) changes.resize = arguments.resize;
  if (changes.resize && changes.fit > Preprocessing::Fit::kCrop) {
    return BadUsage("--resize is the size before a crop, so it goes only with --fit crop");
  }
  if (!arguments.interpolation.empty()) {
    LAYERTAP_ASSIGN_OR_RETURN(const int filter,
                              Choose("--interpolation", arguments.interpolation,
                                     {kInterpolationNames.begin(), kInterpolationNames.end()}));
    changes.interpolation = static_cast<Preprocessing::Interpolation>(filter);
  }
  if (!arguments.mean.empty()) {
    LAYERTAP_ASSIGN_OR_RETURN(changes.mean, ParseColour("--mean", arguments.mean, false));
  }
  if (!arguments.std.empty()) {
    LAYERTAP_ASSIGN_OR_RETURN(changes.std, ParseColour("--std", arguments.std, true));
  }
  if (!arguments.channels.empty()) {
    LAYERTAP_ASSIGN_OR_RETURN(const int order,
                              Choose("--channels", arguments.channels,
                                     {kChannelNames.begin(), kChannelNames.begin() + 2}));
    changes.channels = static_cast<Preprocessing::Channels>(order);
  }
  if (!arguments.pixel_range.empty()) {
    const auto range = ParsePixelRange(arguments.pixel_range);
    if (!range.ok()) return BadUsage(range.status().message());
    changes.pixel_range = *range;
  }
  if (!arguments.background.empty()) {
    const auto colour = ParseBackground(arguments.background);
    if (!colour.ok()) return BadUsage(colour.status().message());
    changes.background = *colour;
  }
  return changes;
}

absl::StatusOr<OpenedModel> OpenModel(const ModelArguments& arguments, Console& console,
                                      LoadOptions options) {
  options.weights = arguments.weights;
  options.weights_key = arguments.weights_key;
  for (const std::string& argument : arguments.model_args) {
    const size_t equals = argument.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return BadUsage(absl::StrCat("--model-arg takes NAME=VALUE, not ", Quote(argument)));
    }
    options.model_args[argument.substr(0, equals)] = argument.substr(equals + 1);
  }
  if (!arguments.image_size.empty()) {
    LAYERTAP_ASSIGN_OR_RETURN(options.image_size, ParseImageSize(arguments.image_size));
  }
  if (!arguments.tower.empty())
    LAYERTAP_RETURN_IF_ERROR(Choose("--tower", arguments.tower, {"image", "text"}).status());
  options.tower = arguments.tower;
  if (arguments.max_tokens > 0) options.max_tokens = arguments.max_tokens;
  options.prompt = arguments.prompt;
  options.preprocess_like = arguments.preprocess_like;
  for (const std::string& shape : arguments.input_shapes) {
    LAYERTAP_RETURN_IF_ERROR(AddInputShape(shape, options.input_shapes));
  }
  options.callbacks.on_message = [&](std::string_view line) { console.Say(WithFlags(line)); };
  options.callbacks.on_download = [&](const DownloadProgress& download) {
    if (download.finished) {
      console.Say(
          absl::StrCat("downloaded ", download.name, " (", FormatBytes(download.done_bytes), ")"));
    } else {
      console.Show({absl::StrCat("downloading ", BaseName(download.name)), download.done_bytes,
                    download.total_bytes, true});
    }
  };
  std::vector<std::string> files;
  options.on_file = [&](const std::string& path) { files.push_back(path); };
  LAYERTAP_ASSIGN_OR_RETURN(Model model, LoadModel(arguments.model, options));
  for (const std::string& note : model.notes()) console.Say(Printable(WithFlags(note)));
  return OpenedModel{std::move(model), std::move(files)};
}

}  // namespace

absl::Status BadUsage(std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kUsageMark, absl::Cord());
  return status;
}

bool IsBadUsage(const absl::Status& status) { return status.GetPayload(kUsageMark).has_value(); }

absl::StatusOr<int> Choose(std::string_view flag, std::string_view value,
                           const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, value);
  if (found != choices.end()) return found - choices.begin();
  return BadUsage(absl::StrCat(flag, " takes ",
                               absl::StrJoin(choices.begin(), choices.end() - 1, ", "), " or ",
                               choices.back(), ", not ", Quote(value)));
}

absl::StatusOr<ExecutorOptions> ToExecutorOptions(const DeviceArguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const int precision,
                            Choose("--precision", arguments.precision,
                                   {std::begin(kPrecisionNames), std::end(kPrecisionNames)}));
  return ExecutorOptions{.devices = arguments.devices,
                         .threads = arguments.threads,
                         .batch_size = arguments.batch_size,
                         .precision = static_cast<Precision>(precision)};
}

absl::StatusOr<std::vector<std::string>> ToBoxColumns(const TableArguments& arguments) {
  if (arguments.box.empty()) return std::vector<std::string>();
  std::vector<std::string> columns = absl::StrSplit(arguments.box, ',', absl::SkipWhitespace());
  if (columns.size() == 4) return columns;
  return BadUsage(absl::StrCat("--box takes the names of four columns, such as x1,y1,x2,y2, not ",
                               Quote(arguments.box)));
}

absl::StatusOr<OpenedModel> OpenGraph(const ModelArguments& arguments, Console& console) {
  return OpenModel(arguments, console, {.graph_only = true});
}

absl::StatusOr<OpenedExtractor> OpenExtractor(
    const ExtractorArguments& arguments, Console& console, const std::vector<std::string>& inputs,
    std::vector<std::string> (*default_taps)(const Model&)) {
  LAYERTAP_ASSIGN_OR_RETURN(const PreprocessingChanges changes, ToChanges(arguments));
  const LoadOptions options = {.input_shapes = ArrayShapes(inputs),
                               .replaced = {.geometry = changes.fit || changes.resize,
                                            .interpolation = changes.interpolation.has_value(),
                                            .colours = changes.mean && changes.std},
                               .any_size = changes.fit == Preprocessing::Fit::kNative};
  LAYERTAP_ASSIGN_OR_RETURN(const OpenedModel opened, OpenModel(arguments, console, options));
  const Model& model = opened.model;
  std::vector<std::string> taps = arguments.taps;
  if (taps.empty() && Extension(arguments.model) != "ltap") {
    taps = default_taps != nullptr ? default_taps(model) : std::vector<std::string>{"@embedding"};
  }
  LAYERTAP_ASSIGN_OR_RETURN(Extractor extractor,
                            MakeExtractor(model, taps, changes, arguments.roles));
  return OpenedExtractor{model, std::move(extractor), opened.files};
}

}  // namespace layertap::cli
