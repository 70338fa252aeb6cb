#ifndef LAYERTAP_EXTRACT_PIXELS_H_
#define LAYERTAP_EXTRACT_PIXELS_H_

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"

namespace layertap {

// How a model's input holds a picture.
struct ImagePort {
  enum class Layout {
    kChannelsFirst,  // [batch, channels, height, width]
    kChannelsLast,   // [batch, height, width, channels]
    kNoChannelAxis,  // [batch, height, width]
  };

  Layout layout = Layout::kChannelsFirst;
  DType dtype = DType::kF32;
  // 1 or 3.
  int channels = 3;
  int height = 0;
  int width = 0;
};

// Fails unless the model has one input, of numbers in one of those layouts.
absl::StatusOr<ImagePort> FindImagePort(const Model& model);

// For a port of one channel, the preprocessing makes pictures grey and has the average of its means
// and of its stds, as in timm. For a port of whole numbers, its resize rounds.
Preprocessing AdaptToPort(Preprocessing preprocessing, const ImagePort& port);

// `model` with its one input replaced by "pixels", u8 [batch, height, width, 3] of red, green and
// blue, which it arranges and normalises on the device as its preprocessing says. An input of whole
// numbers gets the bytes without normalising. An output that is the input itself becomes f32. Fails
// if the model has no preprocessing, or if its input is not an image of that size. With `dtype`
// f32, the pixels may lie between the bytes' levels.
absl::StatusOr<Model> WithPixelInput(const Model& model, DType dtype = DType::kU8);

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_PIXELS_H_
