// A loaded model, narrowed to the user's taps and given the user's preprocessing.
#ifndef LAYERTAP_JOB_EXTRACTOR_H_
#define LAYERTAP_JOB_EXTRACTOR_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"

namespace layertap {

// What is absent stays as the model has it.
struct PreprocessingChanges {
  bool empty() const {
    return !fit && !resize && !interpolation && !mean && !std && !channels && !pixel_range &&
           !background && !max_side && !jpeg_draft;
  }

  std::optional<Preprocessing::Fit> fit;
  // The short side before the crop. It implies Fit::kCrop.
  std::optional<int> resize;
  std::optional<Preprocessing::Interpolation> interpolation;
  std::optional<std::array<float, 3>> mean;
  std::optional<std::array<float, 3>> std;
  std::optional<Preprocessing::Channels> channels;
  std::optional<Preprocessing::PixelRange> pixel_range;
  std::optional<std::array<uint8_t, 3>> background;
  // With Fit::kNative, for which the model must have been loaded with LoadOptions::any_size.
  std::optional<int> max_side;
  std::optional<bool> jpeg_draft;
};

// What a tap resolved to.
struct TapOrigin {
  bool operator==(const TapOrigin&) const = default;

  std::string node;
  std::vector<std::string> pools;
};

struct Extractor {
  Model model;
  // One for each of the model's outputs.
  std::vector<TapOrigin> origins;
};

// Without `taps`, the model keeps its outputs. A model that has no preprocessing gets one if it
// takes pictures (see FindImagePort) and `changes` leaves nothing to guess. With a preprocessing, a
// tap of the input itself is f32. `roles` is as in ExtractOptions.
absl::StatusOr<Extractor> MakeExtractor(const Model& model, const std::vector<std::string>& taps,
                                        const PreprocessingChanges& changes,
                                        const std::vector<std::string>& roles = {});

}  // namespace layertap

#endif  // LAYERTAP_JOB_EXTRACTOR_H_
