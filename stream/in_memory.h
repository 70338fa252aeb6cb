// A stream over pictures that the caller holds, whose features are returned as whole arrays.
#ifndef LAYERTAP_STREAM_IN_MEMORY_H_
#define LAYERTAP_STREAM_IN_MEMORY_H_

#include <cstdint>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "layertap/stream/feature_stream.h"

namespace layertap {

struct ImageFile {
  std::string path;
};

using ImageInput = std::variant<ImageFile, Content>;

struct ImageFeatures {
  // One row for each image that was not skipped, in order.
  TensorMap features;
  // By the image's number.
  std::map<int64_t, absl::Status> skipped;
};

// The images are numbered from `first_number`. Without `skip_unreadable`, a bad one fails the call.
absl::StatusOr<ImageFeatures> RunOnImages(const FeatureStream& stream,
                                          std::span<const ImageInput> images, int64_t first_number,
                                          bool skip_unreadable, const std::stop_token& stop);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_IN_MEMORY_H_
