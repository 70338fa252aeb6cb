// Runs an extractor on what a caller holds, and returns the features instead of writing a folder.
// The features are those that a job gives. A stop request ends a call with kCancelled.
#ifndef LAYERTAP_JOB_RUNNER_RUNNER_H_
#define LAYERTAP_JOB_RUNNER_RUNNER_H_

#include <cstdint>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/statusor.h"
#include "layertap/data/image.h"
#include "layertap/parallel/executor.h"

namespace layertap {

struct ImageFile {
  std::string path;
};

struct EncodedImage {
  std::string_view bytes;
};

// A tensor is a decoded picture of any size: u8 [height, width, 3].
using ImageInput = std::variant<ImageFile, EncodedImage, Tensor>;

struct ImageRunOptions {
  // Its pixel range and background are replaced by those of the model's preprocessing.
  DecodeOptions decoding;
  // How many pictures are decoded at once. By default one for each usable core.
  int decoders = 0;
  // Whether an unreadable image is left out, rather than failing the call.
  bool skip_unreadable = false;
  // What messages call the first image.
  int64_t first_number = 0;
};

struct ImageFeatures {
  // One row for each image that was not skipped, in order.
  TensorMap features;
  // By the image's number.
  std::map<int64_t, absl::Status> skipped;
};

// Executor::Run, which can be stopped.
absl::StatusOr<TensorMap> RunOnTensors(const Executor& executor, const TensorMap& inputs,
                                       const std::stop_token& stop);

// `executor` runs a model from WithPixelInput. Images are decoded a bounded distance ahead of the
// devices. Fails for a model that does not give one independent row for each image.
absl::StatusOr<ImageFeatures> RunOnImages(const Executor& executor,
                                          std::span<const ImageInput> images,
                                          const ImageRunOptions& options,
                                          const std::stop_token& stop);

}  // namespace layertap

#endif  // LAYERTAP_JOB_RUNNER_RUNNER_H_
