#include "layertap/stream/in_memory.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/parallel/devices.h"

namespace layertap {
namespace {

class ImageReader final : public Reader {
 public:
  ImageReader(std::span<const ImageInput> images, int64_t first_number)
      : images_(images), first_number_(first_number) {}

  int64_t size() const override { return std::ssize(images_); }
  std::string NameOf(int64_t item) const override {
    return absl::StrCat("image ", first_number_ + item);
  }
  Fetch Start(int64_t item) override {
    if (const auto* file = std::get_if<ImageFile>(&images_[item])) return FetchFile(file->path);
    return [this, item] { return std::vector{std::get<Content>(images_[item])}; };
  }

 private:
  std::span<const ImageInput> images_;
  int64_t first_number_;
};

struct GpuMemory final : Storage {
  Buffer buffer;
};

// Queues the copies. Their target is in `joined` from the start, so that it outlives them.
absl::Status JoinPort(const Port& port, std::span<const TensorMap> parts, Device& device,
                      Stream& stream, TensorMap& joined) {
  int64_t rows = 0;
  for (const TensorMap& part : parts) rows += part.Find(port.name)->shape()[0];
  const ArraySpec whole = {port.type.dtype, Resolve(port.type.dims, rows)};
  const auto memory = std::make_shared<GpuMemory>();
  LAYERTAP_ASSIGN_OR_RETURN(memory->buffer, device.Allocate(whole.bytes()));
  std::byte* next = memory->buffer.get();
  LAYERTAP_ASSIGN_OR_RETURN(
      Tensor tensor, Tensor::OnDevice(whole.dtype, whole.shape, device.info().name, next, memory));
  joined.Set(port.name, std::move(tensor));
  for (const TensorMap& part : parts) {
    const Tensor& own = *part.Find(port.name);
    const int64_t bytes = own.size() * ByteSize(own.dtype());
    if (bytes > 0) LAYERTAP_RETURN_IF_ERROR(stream.Copy(own.address(), next, bytes));
    next += bytes;
  }
  return absl::OkStatus();
}

// Gives the features of each batch that has a row to `on_rows`, and returns the skipped images.
absl::StatusOr<std::map<int64_t, absl::Status>> Pass(
    const FeatureStream& stream, std::span<const ImageInput> images, const MemoryRun& run,
    const std::function<void(const TensorMap&)>& on_rows) {
  ImageReader reader(images, run.first_number);
  std::map<int64_t, absl::Status> skipped;
  const auto on_batch = [&](const StreamedBatch& batch) {
    if (!batch.features.empty()) on_rows(batch.features);
    for (const StreamedItem& item : batch.items) {
      if (item.status.ok()) continue;
      const auto* file = std::get_if<ImageFile>(&images[item.number]);
      const absl::Status why = file != nullptr && item.content.known()
                                   ? WithContext(item.status, "cannot decode ", Quote(file->path))
                                   : item.status;
      if (!run.skip_unreadable) return WithContext(why, reader.NameOf(item.number));
      skipped.emplace(run.first_number + item.number, why);
    }
    return absl::OkStatus();
  };
  LAYERTAP_RETURN_IF_ERROR(stream.Run(reader, {.on_batch = on_batch, .stop = run.stop}).status());
  return skipped;
}

}  // namespace

absl::StatusOr<MemoryFeatures> RunOnImages(const FeatureStream& stream,
                                           std::span<const ImageInput> images,
                                           const MemoryRun& run) {
  const std::vector<Port> ports = stream.executor().model().outputs();
  MemoryFeatures result;
  if (!run.output_device.empty()) {
    std::vector<TensorMap> parts;
    const auto keep = [&](const TensorMap& features) { parts.push_back(features); };
    LAYERTAP_ASSIGN_OR_RETURN(result.skipped, Pass(stream, images, run, keep));
    LAYERTAP_ASSIGN_OR_RETURN(result.features, JoinOnGpu(run.output_device, ports, parts));
    return result;
  }
  std::vector<TensorBuffer> columns;
  for (const Port& port : ports) {
    LAYERTAP_ASSIGN_OR_RETURN(
        TensorBuffer column,
        TensorBuffer::Allocate(port.type.dtype, Resolve(port.type.dims, std::ssize(images))));
    columns.push_back(std::move(column));
  }
  int64_t rows = 0;
  const auto copy = [&](const TensorMap& features) {
    for (size_t i = 0; i < ports.size(); ++i) {
      const std::span<std::byte> column = columns[i].bytes();
      std::ranges::copy(features.Find(ports[i].name)->bytes(),
                        column.subspan(column.size() / images.size() * rows).begin());
    }
    rows += features.begin()->second.shape()[0];
  };
  LAYERTAP_ASSIGN_OR_RETURN(result.skipped, Pass(stream, images, run, copy));
  for (size_t i = 0; i < ports.size(); ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(Tensor features, std::move(columns[i]).Freeze().Rows(0, rows));
    result.features.Set(ports[i].name, std::move(features));
  }
  return result;
}

absl::StatusOr<TensorMap> JoinOnGpu(const std::string& gpu, const std::vector<Port>& ports,
                                    std::span<const TensorMap> parts) {
  if (parts.size() == 1) return parts[0];
  LAYERTAP_ASSIGN_OR_RETURN(const OpenDevices open, Open({.devices = gpu}));
  Device& device = *open.entries[0].device;
  LAYERTAP_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device.NewStream());
  TensorMap joined;
  absl::Status status;
  for (const Port& port : ports) {
    if (status.ok()) status = JoinPort(port, parts, device, *stream, joined);
  }
  status.Update(stream->Synchronize());
  LAYERTAP_RETURN_IF_ERROR(WithContext(status, gpu));
  return joined;
}

}  // namespace layertap
