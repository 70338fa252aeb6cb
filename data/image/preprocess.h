// From a picture of any size to the pixels that a model takes. Any thread may call these.
#ifndef LAYERTAP_DATA_IMAGE_PREPROCESS_H_
#define LAYERTAP_DATA_IMAGE_PREPROCESS_H_

#include <array>
#include <cstdint>

#include "layertap/data/image/rows.h"
#include "layertap/graph/preprocessing.h"

namespace layertap {

// With Fit::kNative, the same with the height and width that a picture of this size gets. Any other
// is returned as it is.
Preprocessing ForPicture(Preprocessing preprocessing, int64_t width, int64_t height);

// Resizes and crops or pads, with the pixels that Pillow gives under timm, torchvision or
// transformers. `target` takes height × width × 3 bytes. `preprocessing` must have passed
// CheckPreprocessing and ForPicture. The bytes are always red, green and blue, which are equal for
// Channels::kGrey. Their order, layout and scaling are left to the model: see WithPixelInput.
absl::Status Preprocess(PictureRows& picture, const Preprocessing& preprocessing, uint8_t* target);
// The same for ResizeOrder::kUnrounded, in levels on the bytes' scale.
absl::Status Preprocess(PictureRows& picture, const Preprocessing& preprocessing, float* target);
void Preprocess(const Image& image, const Preprocessing& preprocessing, uint8_t* target);

// The part of a picture that the model sees: left, top, right and bottom, in the picture's pixels.
// It reaches beyond the picture where that is padded.
std::array<double, 4> CropBox(int64_t width, int64_t height, const Preprocessing& preprocessing);

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_PREPROCESS_H_
