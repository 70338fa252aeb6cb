// The recipe for pictures, and the words in which users choose its parts.
#ifndef LAYERTAP_STREAM_IMAGE_RECIPE_H_
#define LAYERTAP_STREAM_IMAGE_RECIPE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/stream/recipe.h"

namespace layertap {

// It writes bytes, or floats for a resize that does not round, and adapts the model to normalise
// them on its device.
std::shared_ptr<const Recipe> MakeImageRecipe(const Preprocessing& preprocessing,
                                              const RecipeOptions& options);

// It normalises on the host, to the same values, so that one executor can take pictures and ready
// arrays alike. Fails as WithPixelInput does.
absl::StatusOr<std::shared_ptr<const Recipe>> MakeHostImageRecipe(const Model& model,
                                                                  const RecipeOptions& options);

// The names in flags and manifests, in the order of Preprocessing's enums.
inline constexpr std::array<std::string_view, 5> kFitNames = {"crop", "stretch", "pad",
                                                              "stretch-crop", "native"};
inline constexpr std::array<std::string_view, 6> kInterpolationNames = {
    "bilinear", "bicubic", "nearest", "lanczos", "box", "hamming"};
inline constexpr std::array<std::string_view, 3> kResizeOrderNames = {"pillow-12", "pillow-13",
                                                                      "unrounded"};
// Grey follows from the model's input, so a user chooses among the first two.
inline constexpr std::array<std::string_view, 3> kChannelNames = {"rgb", "bgr", "grey"};

// "0,4095" or "image"
absl::StatusOr<Preprocessing::PixelRange> ParsePixelRange(std::string_view text);
// "white", "black", "255,128,0" or "#ff8000"
absl::StatusOr<std::array<uint8_t, 3>> ParseBackground(std::string_view text);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_IMAGE_RECIPE_H_
