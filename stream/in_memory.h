// A stream over pictures or texts that the caller holds, whose features are returned as whole
// arrays.
#ifndef LAYERTAP_STREAM_IN_MEMORY_H_
#define LAYERTAP_STREAM_IN_MEMORY_H_

#include <cstdint>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/stream/feature_stream.h"
#include "layertap/stream/gpu_rows.h"

namespace layertap {

struct ImageFile {
  std::string path;
};

using ImageInput = std::variant<ImageFile, Content>;

// It has a row for each item that was not skipped, in order.
struct MemoryFeatures {
  // The columns of one shape.
  TensorMap features;
  // The columns that have an axis of -1 (stream/columns.h): each row at its true shape.
  std::map<std::string, std::vector<Tensor>> ragged;
  std::vector<ItemSize> sizes;
  // By the item's number.
  std::map<int64_t, absl::Status> skipped;
};

struct MemoryRun {
  // Of the first item.
  int64_t first_number = 0;
  // Without it, a bad item fails the call.
  bool skip_unreadable = false;
  // That of the stream's executor. A recipe's own columns stay on the host.
  std::string output_device;
  std::stop_token stop;
};

absl::StatusOr<MemoryFeatures> RunOnImages(const FeatureStream& stream,
                                           std::span<const ImageInput> images,
                                           const MemoryRun& run);
absl::StatusOr<MemoryFeatures> RunOnTexts(const FeatureStream& stream,
                                          std::span<const std::string_view> texts,
                                          const MemoryRun& run);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_IN_MEMORY_H_
