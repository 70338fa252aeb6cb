#ifndef LAYERTAP_EXTRACT_PIXELS_H_
#define LAYERTAP_EXTRACT_PIXELS_H_

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"

namespace layertap {

// `model` with its one input replaced by "pixels", u8 [batch, height, width, 3], which it scales
// and normalises on the device as its preprocessing says. Fails if it has no preprocessing, or if
// its input is not an image of that size.
absl::StatusOr<Model> WithPixelInput(const Model& model);

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_PIXELS_H_
