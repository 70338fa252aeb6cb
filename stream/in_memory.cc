#include "layertap/stream/in_memory.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

class MemoryReader final : public Reader {
 public:
  MemoryReader(std::string_view noun, int64_t size, int64_t first_number,
               std::function<Fetch(int64_t)> start)
      : noun_(noun), size_(size), first_number_(first_number), start_(std::move(start)) {}

  int64_t size() const override { return size_; }
  std::string NameOf(int64_t item) const override {
    return absl::StrCat(noun_, " ", first_number_ + item);
  }
  Fetch Start(int64_t item) override { return start_(item); }

 private:
  std::string_view noun_;
  int64_t size_;
  int64_t first_number_;
  std::function<Fetch(int64_t)> start_;
};

// Joins the columns of one shape, batch by batch.
class FixedColumns {
 public:
  FixedColumns(std::vector<Port> ports, std::string gpu)
      : ports_(std::move(ports)), gpu_(std::move(gpu)) {}

  absl::Status Reserve(int64_t rows) {
    if (!gpu_.empty()) return absl::OkStatus();
    for (const Port& port : ports_) {
      LAYERTAP_ASSIGN_OR_RETURN(
          TensorBuffer column,
          TensorBuffer::Allocate(port.type.dtype, Resolve(port.type.dims, rows)));
      columns_.push_back(std::move(column));
    }
    return absl::OkStatus();
  }

  void Add(const TensorMap& features) {
    if (features.empty()) return;
    if (!gpu_.empty()) parts_.push_back(features);
    for (size_t i = 0; i < columns_.size(); ++i) {
      const std::span<std::byte> column = columns_[i].bytes();
      std::ranges::copy(features.Find(ports_[i].name)->bytes(),
                        column.subspan(column.size() / columns_[i].shape()[0] * rows_).begin());
    }
    rows_ += features.begin()->second.shape()[0];
  }

  absl::StatusOr<TensorMap> Finish() && {
    if (!gpu_.empty()) return JoinOnGpu(gpu_, ports_, parts_);
    TensorMap joined;
    for (size_t i = 0; i < ports_.size(); ++i) {
      LAYERTAP_ASSIGN_OR_RETURN(Tensor features, std::move(columns_[i]).Freeze().Rows(0, rows_));
      joined.Set(ports_[i].name, std::move(features));
    }
    return joined;
  }

 private:
  const std::vector<Port> ports_;
  const std::string gpu_;
  // On the host, and on a GPU.
  std::vector<TensorBuffer> columns_;
  std::vector<TensorMap> parts_;
  int64_t rows_ = 0;
};

// `explain` says why an item has no row.
absl::StatusOr<MemoryFeatures> Gather(
    const FeatureStream& stream, MemoryReader reader, const MemoryRun& run,
    const std::function<absl::Status(const StreamedItem&)>& explain) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Column> columns, stream.columns());
  MemoryFeatures result;
  for (const Column& column : columns) {
    if (column.varies()) result.ragged[column.name].reserve(reader.size());
  }
  std::vector<Port> ports = stream.executor().model().outputs();
  std::erase_if(ports, [&](const Port& port) { return result.ragged.contains(port.name); });
  FixedColumns fixed(std::move(ports), run.output_device);
  LAYERTAP_RETURN_IF_ERROR(fixed.Reserve(reader.size()));

  const auto on_batch = [&](const StreamedBatch& batch) {
    fixed.Add(batch.features);
    for (const StreamedItem& item : batch.items) {
      if (item.status.ok()) {
        result.sizes.push_back(item.size);
        for (const auto& [name, values] : item.ragged) result.ragged[name].push_back(values);
        continue;
      }
      if (!run.skip_unreadable) return WithContext(explain(item), reader.NameOf(item.number));
      result.skipped.emplace(run.first_number + item.number, explain(item));
    }
    return absl::OkStatus();
  };
  LAYERTAP_RETURN_IF_ERROR(stream.Run(reader, {.on_batch = on_batch, .stop = run.stop}).status());
  LAYERTAP_ASSIGN_OR_RETURN(result.features, std::move(fixed).Finish());
  return result;
}

}  // namespace

absl::StatusOr<MemoryFeatures> RunOnImages(const FeatureStream& stream,
                                           std::span<const ImageInput> images,
                                           const MemoryRun& run) {
  const auto start = [images](int64_t item) -> Reader::Fetch {
    const ImageInput* image = &images[item];
    if (const auto* file = std::get_if<ImageFile>(image)) return FetchFile(file->path);
    return [image] { return std::vector{std::get<Content>(*image)}; };
  };
  const auto explain = [&](const StreamedItem& item) {
    const auto* file = std::get_if<ImageFile>(&images[item.number]);
    return file != nullptr && item.content.known()
               ? WithContext(item.status, "cannot decode ", Quote(file->path))
               : item.status;
  };
  return Gather(stream, {"image", std::ssize(images), run.first_number, start}, run, explain);
}

absl::StatusOr<MemoryFeatures> RunOnTexts(const FeatureStream& stream,
                                          std::span<const std::string_view> texts,
                                          const MemoryRun& run) {
  const auto start = [texts](int64_t item) -> Reader::Fetch {
    return [text = texts[item]] { return std::vector{Content(text)}; };
  };
  return Gather(stream, {"text", std::ssize(texts), run.first_number, start}, run,
                [](const StreamedItem& item) { return item.status; });
}

}  // namespace layertap
