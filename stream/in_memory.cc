#include "layertap/stream/in_memory.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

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

}  // namespace

absl::StatusOr<ImageFeatures> RunOnImages(const FeatureStream& stream,
                                          std::span<const ImageInput> images, int64_t first_number,
                                          bool skip_unreadable, const std::stop_token& stop) {
  const std::vector<Port> ports = stream.executor().model().outputs();
  std::vector<TensorBuffer> columns;
  for (const Port& port : ports) {
    LAYERTAP_ASSIGN_OR_RETURN(
        TensorBuffer column,
        TensorBuffer::Allocate(port.type.dtype, Resolve(port.type.dims, std::ssize(images))));
    columns.push_back(std::move(column));
  }
  ImageReader reader(images, first_number);
  ImageFeatures result;
  int64_t rows = 0;
  const auto on_batch = [&](const StreamedBatch& batch) {
    for (size_t i = 0; i < ports.size() && !batch.features.empty(); ++i) {
      const std::span<std::byte> column = columns[i].bytes();
      std::ranges::copy(batch.features.Find(ports[i].name)->bytes(),
                        column.subspan(column.size() / images.size() * rows).begin());
    }
    for (const StreamedItem& item : batch.items) {
      rows += item.status.ok();
      if (item.status.ok()) continue;
      const auto* file = std::get_if<ImageFile>(&images[item.number]);
      const absl::Status why = file != nullptr && item.content.known()
                                   ? WithContext(item.status, "cannot decode ", Quote(file->path))
                                   : item.status;
      if (!skip_unreadable) return WithContext(why, reader.NameOf(item.number));
      result.skipped.emplace(first_number + item.number, why);
    }
    return absl::OkStatus();
  };
  LAYERTAP_RETURN_IF_ERROR(stream.Run(reader, {.on_batch = on_batch, .stop = stop}).status());
  for (size_t i = 0; i < ports.size(); ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(Tensor features, std::move(columns[i]).Freeze().Rows(0, rows));
    result.features.Set(ports[i].name, std::move(features));
  }
  return result;
}

}  // namespace layertap
