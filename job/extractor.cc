#include "layertap/job/extractor.h"

#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/roles.h"
#include "layertap/graph/graph.h"

namespace layertap {
namespace {

using Fit = Preprocessing::Fit;

absl::StatusOr<Preprocessing> OwnPreprocessing(const Model& model,
                                               const PreprocessingChanges& changes) {
  if (model.preprocessing()) return *model.preprocessing();
  const std::vector<Port> inputs = model.inputs();
  const Dims dims = inputs.size() == 1 ? inputs[0].type.dims : Dims();
  if (dims.size() != 4 || dims[1] != 3 || std::max(dims[2].size, dims[3].size) > kMaxImageSide) {
    return InvalidArgument(
        "preprocessing needs a model with one input of [batch, 3, height, width]");
  }
  if (!changes.mean || !changes.std || !changes.interpolation ||
      (!changes.fit && !changes.resize)) {
    return InvalidArgument(
        "the model has no preprocessing of its own: give all of --mean, --std, --interpolation and "
        "either --fit or --resize; or for ONNX, --preprocess-like MODEL");
  }
  const auto height = static_cast<int>(dims[2].size);
  const auto width = static_cast<int>(dims[3].size);
  return Preprocessing{
      .height = height, .width = width, .resize_height = height, .resize_width = width};
}

absl::Status ChangeFit(const PreprocessingChanges& changes, Preprocessing& p) {
  const Fit fit = changes.fit.value_or(changes.resize ? Fit::kCrop : p.fit);
  if (changes.resize && fit != Fit::kCrop) {
    return InvalidArgument("--resize is the size before a crop, so it goes only with --fit crop");
  }
  const bool cropped_before = p.fit == Fit::kCrop || p.fit == Fit::kStretchCrop;
  const int64_t short_side = std::min(p.height, p.width);
  if (changes.resize || (fit == Fit::kCrop && !cropped_before)) {
    const int64_t resize = changes.resize.value_or(short_side);
    if (resize < short_side || resize > kMaxImageSide) {
      return InvalidArgument("--resize must be from the image size, ", short_side, ", to ",
                             kMaxImageSide, ", not ", resize);
    }
    p.resize_height = resize * p.height / short_side;
    p.resize_width = resize * p.width / short_side;
  }
  p.fit = fit;
  return absl::OkStatus();
}

absl::StatusOr<Model> ChangePreprocessing(const Model& model, const PreprocessingChanges& changes) {
  if (changes.empty()) return model;
  LAYERTAP_ASSIGN_OR_RETURN(Preprocessing p, OwnPreprocessing(model, changes));
  LAYERTAP_RETURN_IF_ERROR(ChangeFit(changes, p));
  for (const float mean : changes.mean.value_or(std::array<float, 3>{})) {
    if (mean > 1) {
      return InvalidArgument("--mean is for pixels from 0 to 1, so it cannot be ", mean,
                             ": divide it and --std by 255");
    }
  }
  p.interpolation = changes.interpolation.value_or(p.interpolation);
  p.mean = changes.mean.value_or(p.mean);
  p.std = changes.std.value_or(p.std);
  return model.WithPreprocessing(p);
}

}  // namespace

absl::StatusOr<Extractor> MakeExtractor(const Model& model, const std::vector<std::string>& taps,
                                        const PreprocessingChanges& changes,
                                        const std::vector<std::string>& roles) {
  LAYERTAP_ASSIGN_OR_RETURN(const Model changed, ChangePreprocessing(model, changes));
  Extractor extractor = {changed};
  if (taps.empty()) {
    const Graph& graph = changed.graph();
    for (const GraphOutput& output : graph.outputs) {
      extractor.origins.push_back({graph.nodes[output.node].name});
    }
    LAYERTAP_ASSIGN_OR_RETURN(extractor.model, WithStatedRoles(changed, roles));
    return extractor;
  }
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<ResolvedTap> resolved, ResolveTaps(changed, taps));
  for (ResolvedTap& tap : resolved)
    extractor.origins.push_back({std::move(tap.node), std::move(tap.pools)});
  LAYERTAP_ASSIGN_OR_RETURN(extractor.model, Extract(changed, taps, {.roles = roles}));
  return extractor;
}

}  // namespace layertap
