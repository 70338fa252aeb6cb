#include "layertap/job/runner/runner.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "layertap/core/cpu_count.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/core/thread_pool.h"
#include "layertap/data/decode.h"
#include "layertap/data/preprocess.h"
#include "layertap/graph/graph.h"

namespace layertap {
namespace {

constexpr int kMaxDecoders = 64;
constexpr int64_t kLargePicture = 64'000'000;
constexpr int64_t kChunkRows = 64;
constexpr int64_t kChunkBytes = 64 << 20;

absl::Status CheckTakesImages(const Model& model) {
  const std::vector<Port> inputs = model.inputs();
  const std::optional<Preprocessing>& p = model.preprocessing();
  if (!p || inputs.size() != 1 || inputs[0].type.dims != Dims{kBatch, p->height, p->width, 3}) {
    return InvalidArgument("the model does not take pixels");
  }
  for (const Port& port : model.outputs()) {
    const Dims& dims = port.type.dims;
    if (dims.empty() || dims[0] != kBatch || std::ranges::count(dims, true, &Dim::batched) != 1) {
      return InvalidArgument("the tap ", Quote(port.name), " is ", ToString(port.type),
                             ", and images need one row each: [batch, ...]");
    }
  }
  const NodeId mixer = FindRowMixer(model.graph());
  if (mixer == kNoNode) return absl::OkStatus();
  return InvalidArgument("node ", Quote(model.graph().nodes[mixer].name),
                         " mixes the rows of a batch, so the model takes only arrays");
}

absl::StatusOr<TensorMap> Await(const PendingRun& run, const std::stop_token& stop) {
  const std::stop_callback cancel(stop, [&] { run.Cancel(); });
  return run.Wait();
}

absl::StatusOr<Image> Decode(const ImageInput& input, const DecodeOptions& options) {
  if (const auto* encoded = std::get_if<EncodedImage>(&input)) {
    return DecodeImage(encoded->bytes, options);
  }
  if (const auto* file = std::get_if<ImageFile>(&input)) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(file->path, kMaxImageFileBytes));
    absl::StatusOr<Image> image = DecodeImage(bytes, options);
    if (!image.ok()) return WithContext(image.status(), "cannot decode ", Quote(file->path));
    return image;
  }
  return ImageFromPixels(std::get<Tensor>(input), options);
}

// Turns consecutive chunks of one call's images into pixels.
class ChunkLoader {
 public:
  ChunkLoader(const Preprocessing& preprocessing, const ImageRunOptions& options, int decoders)
      : preprocessing_(preprocessing),
        options_(options),
        number_(options.first_number),
        pool_(decoders) {
    pool_.TakeCore();
  }

  absl::StatusOr<Tensor> Load(std::span<const ImageInput> images, const std::stop_token& stop) {
    const int64_t row_bytes = int64_t{3} * preprocessing_.height * preprocessing_.width;
    LAYERTAP_ASSIGN_OR_RETURN(
        TensorBuffer buffer,
        TensorBuffer::Allocate(
            DType::kU8, {std::ssize(images), preprocessing_.height, preprocessing_.width, 3}));
    const auto row = [&](int64_t i) { return buffer.data<uint8_t>() + i * row_bytes; };
    std::vector<absl::Status> outcomes(images.size());
    pool_.ParallelFor(std::ssize(images), pool_.cores(), [&](int64_t i, int) {
      if (!stop.stop_requested()) outcomes[i] = LoadOne(images[i], row(i));
    });
    if (stop.stop_requested()) return absl::CancelledError("the call was stopped");

    int64_t rows = 0;
    for (int64_t i = 0; i < std::ssize(images); ++i, ++number_) {
      if (outcomes[i].ok()) {
        if (rows != i) std::memcpy(row(rows), row(i), row_bytes);
        ++rows;
      } else if (options_.skip_unreadable) {
        skipped.emplace(number_, outcomes[i]);
      } else {
        return WithContext(outcomes[i], "image ", number_);
      }
    }
    return std::move(buffer).Freeze().Rows(0, rows);
  }

  std::map<int64_t, absl::Status> skipped;

 private:
  absl::Status LoadOne(const ImageInput& input, uint8_t* target) {
    std::unique_lock large(large_picture_, std::defer_lock);
    DecodeOptions decoding = options_.decoding;
    decoding.pixel_range = preprocessing_.pixel_range;
    decoding.background = preprocessing_.background;
    decoding.before_allocation = [&](int64_t pixels) {
      if (pixels > kLargePicture) large.lock();
    };
    LAYERTAP_ASSIGN_OR_RETURN(const Image image, Decode(input, decoding));
    Preprocess(image, preprocessing_, target);
    return absl::OkStatus();
  }

  const Preprocessing& preprocessing_;
  const ImageRunOptions& options_;
  int64_t number_;
  // Very large pictures are decoded one at a time.
  std::mutex large_picture_;
  ThreadPool pool_;
};

// Collects the features of consecutive chunks.
class Joiner {
 public:
  absl::Status Allocate(const Model& model, int64_t rows) {
    for (const Port& port : model.outputs()) {
      LAYERTAP_ASSIGN_OR_RETURN(
          TensorBuffer buffer,
          TensorBuffer::Allocate(port.type.dtype, Resolve(port.type.dims, rows)));
      columns_.push_back({port.name, std::move(buffer)});
    }
    return absl::OkStatus();
  }

  void Append(const TensorMap& chunk) {
    for (Column& column : columns_) {
      const std::span<const std::byte> bytes = chunk.Find(column.name)->bytes();
      std::ranges::copy(bytes, column.buffer.bytes().subspan(column.filled).begin());
      column.filled += bytes.size();
    }
    rows_ += chunk.begin()->second.shape()[0];
  }

  absl::StatusOr<TensorMap> Finish() && {
    TensorMap features;
    for (Column& column : columns_) {
      LAYERTAP_ASSIGN_OR_RETURN(Tensor rows, std::move(column.buffer).Freeze().Rows(0, rows_));
      features.Set(column.name, std::move(rows));
    }
    return features;
  }

 private:
  struct Column {
    std::string name;
    TensorBuffer buffer;
    size_t filled = 0;
  };

  std::vector<Column> columns_;
  int64_t rows_ = 0;
};

// A whole number of rounds, in each of which every device takes as many rows as it can.
size_t ChunkRows(const Executor& executor, const Preprocessing& p) {
  int64_t round = 0;
  for (const DeviceStats& device : executor.stats()) round += device.batch_size;
  round = std::max<int64_t>(round, 1);
  const int64_t wanted = std::min(kChunkRows, kChunkBytes / (int64_t{3} * p.height * p.width));
  return round * std::max<int64_t>((wanted + round - 1) / round, 1);
}

}  // namespace

absl::StatusOr<TensorMap> RunOnTensors(const Executor& executor, const TensorMap& inputs,
                                       const std::stop_token& stop) {
  LAYERTAP_ASSIGN_OR_RETURN(const PendingRun run, executor.Submit(inputs));
  return Await(run, stop);
}

absl::StatusOr<ImageFeatures> RunOnImages(const Executor& executor,
                                          std::span<const ImageInput> images,
                                          const ImageRunOptions& options,
                                          const std::stop_token& stop) {
  const Model model = executor.model();
  LAYERTAP_RETURN_IF_ERROR(CheckTakesImages(model));
  const std::string input = model.inputs()[0].name;
  const size_t chunk = ChunkRows(executor, *model.preprocessing());
  const int decoders =
      std::min(options.decoders > 0 ? options.decoders : UsableCores(), kMaxDecoders);
  ChunkLoader loader(*model.preprocessing(), options,
                     std::clamp<int64_t>(std::ssize(images), 1, decoders));
  const auto submit_next = [&]() -> absl::StatusOr<PendingRun> {
    const std::span<const ImageInput> next = images.first(std::min(chunk, images.size()));
    images = images.subspan(next.size());
    LAYERTAP_ASSIGN_OR_RETURN(Tensor pixels, loader.Load(next, stop));
    return executor.Submit({{input, std::move(pixels)}});
  };

  const int64_t rows = std::ssize(images);
  LAYERTAP_ASSIGN_OR_RETURN(PendingRun running, submit_next());
  if (images.empty()) {
    LAYERTAP_ASSIGN_OR_RETURN(TensorMap features, Await(running, stop));
    return ImageFeatures{std::move(features), std::move(loader.skipped)};
  }
  Joiner joiner;
  LAYERTAP_RETURN_IF_ERROR(joiner.Allocate(model, rows));
  while (true) {
    std::optional<PendingRun> queued;
    if (!images.empty()) {
      LAYERTAP_ASSIGN_OR_RETURN(queued, submit_next());
    }
    LAYERTAP_ASSIGN_OR_RETURN(const TensorMap features, Await(running, stop));
    joiner.Append(features);
    if (!queued) break;
    running = *std::move(queued);
  }
  LAYERTAP_ASSIGN_OR_RETURN(TensorMap features, std::move(joiner).Finish());
  return ImageFeatures{std::move(features), std::move(loader.skipped)};
}

}  // namespace layertap
