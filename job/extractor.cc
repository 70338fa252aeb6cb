#include "layertap/job/extractor.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/pixels.h"
#include "layertap/extract/roles.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/sizes.h"

namespace layertap {
namespace {

using Channels = Preprocessing::Channels;
using Fit = Preprocessing::Fit;

absl::StatusOr<Preprocessing> OwnPreprocessing(const Model& model, const ImagePort& port,
                                               const PreprocessingChanges& changes) {
  if (model.preprocessing()) return *model.preprocessing();
  const bool scales = IsFloat(port.dtype);
  if ((scales && (!changes.mean || !changes.std)) || !changes.interpolation ||
      (!changes.fit && !changes.resize)) {
    return InvalidArgument(
        "the model has no preprocessing of its own: give ",
        scales ? "all of options.mean, options.std, " : "",
        "options.interpolation and either options.fit or options.resize; or for ONNX, "
        "options.preprocess_like=MODEL");
  }
  return Preprocessing{.height = port.height,
                       .width = port.width,
                       .resize_height = port.height,
                       .resize_width = port.width,
                       .mean = {0, 0, 0},
                       .std = {1, 1, 1}};
}

// Refuses the changes that this input would leave without effect.
absl::Status CheckChanges(const PreprocessingChanges& changes, const ImagePort& port) {
  const std::array<float, 3> mean = changes.mean.value_or(std::array<float, 3>{});
  const std::array<float, 3> deviation = changes.std.value_or(std::array<float, 3>{1, 1, 1});
  for (int c = 0; c < 3; ++c) {
    if (mean[c] > 1) {
      return InvalidArgument("options.mean is for pixels from 0 to 1, so it cannot be ", mean[c],
                             ": divide it and options.std by 255");
    }
    // Either std may be meant as "leave the pixels as they are".
    const bool plain =
        mean[c] == 0 && (deviation[c] == 1 || std::abs(255 * deviation[c] - 1) < 0.01);
    if (!IsFloat(port.dtype) && !plain) {
      return InvalidArgument(
          "the model takes ", DTypeName(port.dtype),
          " pixels from 0 to 255 and scales them itself: leave out options.mean and options.std");
    }
    if (port.channels == 1 && (mean[c] != mean[0] || deviation[c] != deviation[0])) {
      return InvalidArgument(
          "the model takes one channel, so options.mean and options.std take one number each");
    }
  }
  if (port.channels == 1 && changes.channels.value_or(Channels::kGrey) != Channels::kGrey) {
    return InvalidArgument(
        "the model takes one channel, so it gets grey: leave out options.channels");
  }
  return absl::OkStatus();
}

absl::Status ChangeFit(const PreprocessingChanges& changes, Preprocessing& p) {
  const Fit fit = changes.fit.value_or(changes.resize ? Fit::kCrop : p.fit);
  if (changes.resize && fit != Fit::kCrop) {
    return InvalidArgument(
        "options.resize is the size before a crop, so it goes only with options.fit=crop");
  }
  const bool cropped_before = p.fit == Fit::kCrop || p.fit == Fit::kStretchCrop;
  const int64_t short_side = std::min(p.height, p.width);
  if (changes.resize || (fit == Fit::kCrop && !cropped_before)) {
    const int64_t resize = changes.resize.value_or(short_side);
    if (resize < short_side || resize > kMaxImageSide) {
      return InvalidArgument("options.resize must be from the image size, ", short_side, ", to ",
                             kMaxImageSide, ", not ", resize);
    }
    p.resize_height = resize * p.height / short_side;
    p.resize_width = resize * p.width / short_side;
  }
  p.fit = fit;
  return absl::OkStatus();
}

// For a fit that is Fit::kNative by now.
absl::Status ChangeSides(const Model& model, const PreprocessingChanges& changes,
                         Preprocessing& p) {
  const std::vector<SizeRange> ranges = SizeRanges(model);
  if (ranges.size() != 2) {
    return InvalidArgument(
        "options.fit=native needs a model that takes pictures of any size, and this one takes "
        "only ",
        p.height, "x", p.width,
        ": load a built-in family with that option, or an .ltap that was exported with it");
  }
  const auto most =
      static_cast<int>(std::min<int64_t>({ranges[0].most, ranges[1].most, kMaxImageSide}));
  if (!model.preprocessing() || model.preprocessing()->fit != Fit::kNative) {
    p.min_side = std::max(ranges[0].least, ranges[1].least);
    p.side_multiple = std::lcm(ranges[0].multiple, ranges[1].multiple);
    p.max_side = std::min(p.max_side, most);
  }
  if (!changes.max_side) return absl::OkStatus();
  p.max_side = *changes.max_side;
  const int least = std::max(p.min_side, p.side_multiple);
  if (p.max_side >= least && p.max_side <= most) return absl::OkStatus();
  return InvalidArgument("options.max_side must be from ", least, " to ", most,
                         " for this model, not ", p.max_side);
}

absl::Status RefuseChangesForTexts(const PreprocessingChanges& changes) {
  for (const auto& [given, name] : {std::pair(changes.fit.has_value(), "fit"),
                                    {changes.resize.has_value(), "resize"},
                                    {changes.interpolation.has_value(), "interpolation"},
                                    {changes.mean.has_value(), "mean"},
                                    {changes.std.has_value(), "std"},
                                    {changes.channels.has_value(), "channels"},
                                    {changes.pixel_range.has_value(), "pixel_range"},
                                    {changes.background.has_value(), "background"},
                                    {changes.max_side.has_value(), "max_side"},
                                    {changes.jpeg_draft.has_value(), "jpeg_draft"}}) {
    if (given)
      return InvalidArgument("options.", name, " is for pictures, and the model takes texts");
  }
  return absl::OkStatus();
}

absl::StatusOr<Model> ChangePreprocessing(const Model& model, const PreprocessingChanges& changes) {
  if (model.text_preprocessing() && !model.preprocessing()) {
    LAYERTAP_RETURN_IF_ERROR(RefuseChangesForTexts(changes));
    return model;
  }
  const absl::StatusOr<ImagePort> port = FindImagePort(model);
  if (changes.empty() && (!port.ok() || !model.preprocessing())) return model;
  // The taps may yet cut a model that has a preprocessing down to its one input of pictures.
  if (!model.preprocessing()) LAYERTAP_RETURN_IF_ERROR(port.status());
  const ImagePort taken = port.value_or(ImagePort{});
  LAYERTAP_ASSIGN_OR_RETURN(Preprocessing p, OwnPreprocessing(model, taken, changes));
  LAYERTAP_RETURN_IF_ERROR(ChangeFit(changes, p));
  if (p.fit == Fit::kNative) {
    LAYERTAP_RETURN_IF_ERROR(ChangeSides(model, changes, p));
  } else if (changes.max_side) {
    return InvalidArgument("options.max_side goes only with options.fit=native");
  }
  LAYERTAP_RETURN_IF_ERROR(CheckChanges(changes, taken));
  p.jpeg_draft = changes.jpeg_draft.value_or(p.jpeg_draft);
  p.interpolation = changes.interpolation.value_or(p.interpolation);
  p.mean = changes.mean.value_or(p.mean);
  p.std = changes.std.value_or(p.std);
  p.channels = changes.channels.value_or(p.channels);
  if (changes.pixel_range) p.pixel_range = changes.pixel_range;
  if (changes.background) p.background = changes.background;
  p = AdaptToPort(p, taken);
  return p == model.preprocessing() ? model : model.WithPreprocessing(p);
}

// Pictures reach an input of any type as f32, so a tap of that input must be f32 for arrays too.
absl::StatusOr<Model> WithFloatInputTaps(const Model& model) {
  const absl::StatusOr<ImagePort> port = FindImagePort(model);
  if (!model.preprocessing() || !port.ok() || port->dtype == DType::kF32) return model;
  const Graph& whole = model.graph();
  if (std::ranges::count(whole.outputs, whole.Inputs()[0], &GraphOutput::node) == 0) return model;
  return AtEverySize(model, [](const Model& sized) -> absl::StatusOr<Model> {
    Graph graph = sized.graph();
    const NodeId input = graph.Inputs()[0];
  LAYERTAP_ASSIGN_OR_RETURN(const NodeId floats,
                            graph.Add(graph.nodes[input].name + ".as_f32", op::Cast{}, {input}));
    for (GraphOutput& output : graph.outputs) {
      if (output.node == input) output.node = floats;
    }
    return Model::FromGraph(std::move(graph));
  });
}

}  // namespace

absl::StatusOr<Extractor> MakeExtractor(const Model& model, const std::vector<std::string>& taps,
                                        const PreprocessingChanges& changes,
                                        const std::vector<std::string>& roles) try {
  LAYERTAP_ASSIGN_OR_RETURN(const Model changed, ChangePreprocessing(model, changes));
  Extractor extractor = {changed};
  if (taps.empty()) {
    const Graph& graph = changed.graph();
    for (const GraphOutput& output : graph.outputs) {
      extractor.origins.push_back({graph.nodes[output.node].name});
    }
    LAYERTAP_ASSIGN_OR_RETURN(extractor.model, WithStatedRoles(changed, roles));
  } else {
    LAYERTAP_ASSIGN_OR_RETURN(std::vector<ResolvedTap> resolved, ResolveTaps(changed, taps));
    for (ResolvedTap& tap : resolved) {
      extractor.origins.push_back({std::move(tap.node), std::move(tap.pools)});
    }
    LAYERTAP_ASSIGN_OR_RETURN(extractor.model, Extract(changed, taps, {.roles = roles}));
  }
  LAYERTAP_ASSIGN_OR_RETURN(extractor.model, WithFloatInputTaps(extractor.model));
  return extractor;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
