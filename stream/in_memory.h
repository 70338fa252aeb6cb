// A stream over pictures that the caller holds, whose features are returned as whole arrays.
#ifndef LAYERTAP_STREAM_IN_MEMORY_H_
#define LAYERTAP_STREAM_IN_MEMORY_H_

#include <cstdint>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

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

struct ImageRun {
  // Of the first image.
  int64_t first_number = 0;
  // Without it, a bad image fails the call.
  bool skip_unreadable = false;
  // That of the stream's executor.
  std::string output_device;
  std::stop_token stop;
};

absl::StatusOr<ImageFeatures> RunOnImages(const FeatureStream& stream,
                                          std::span<const ImageInput> images, const ImageRun& run);

// The rows of `parts`, which are on `gpu` and fit `ports`, in one finished tensor for each port. It
// makes `gpu` the current device of the calling thread.
absl::StatusOr<TensorMap> JoinOnGpu(const std::string& gpu, const std::vector<Port>& ports,
                                    std::span<const TensorMap> parts);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_IN_MEMORY_H_
