#include "layertap/stream/reader.h"

#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/sources/arrays.h"

namespace layertap {
namespace {

using Contents = absl::StatusOr<std::vector<Content>>;

Contents Single(absl::StatusOr<std::string> bytes) {
  LAYERTAP_RETURN_IF_ERROR(bytes.status());
  std::vector<Content> contents;
  contents.emplace_back(*std::move(bytes));
  return contents;
}

absl::Status Changed() { return absl::AbortedError("it has changed since it was listed"); }

}  // namespace

Reader::Fetch FetchFile(std::string path) {
  return [path = std::move(path)] { return Single(ReadFile(path, kMaxImageFileBytes)); };
}

std::string ListReader::NameOf(int64_t item) const {
  return Quote(items_.ShownPath(items_[positions_[item]]));
}

Reader::Fetch ListReader::Start(int64_t item) {
  const Item listed = items_[positions_[item]];
  return listed.box ? photos_.Start(item, StartWhole(listed)) : StartWhole(listed);
}

Reader::Fetch ListReader::StartWhole(const Item& listed) {
  if (listed.null) return [] { return Single(std::string()); };
  const Source& source = items_.sources()[listed.source];
  switch (source.kind) {
    case Source::Kind::kFiles:
      return [path = source.PathOf(listed.key), stamp = listed.stamp]() -> Contents {
        Contents contents = FetchFile(path)();
        // A folder of format 1 has no change times to compare.
        const bool stamped = stamp.changed_ns != 0;
        if (contents.ok() && stamped && !StampOf(path).HasSizeAndTimesOf(stamp)) return Changed();
        return contents;
      };
    case Source::Kind::kTar:
      return [finish = tar_.Start(source, listed)] { return Single(finish()); };
    case Source::Kind::kCells:
      return [bytes = cells_.Read(source, listed)]() mutable { return Single(std::move(bytes)); };
    case Source::Kind::kArrays:
      break;
  }
  return StartRow(source, listed);
}

Reader::Fetch ListReader::StartRow(const Source& source, const Item& item) {
  if (std::exchange(arrays_source_, item.source) != item.source) {
    arrays_ = std::make_shared<const absl::StatusOr<std::vector<NpyArray>>>(
        source.HasChanged() ? Changed() : OpenArrays(source.arrays, ports_));
  }
  return [this, &source, arrays = arrays_, row = item.position]() -> Contents {
    LAYERTAP_RETURN_IF_ERROR(arrays->status());
    std::vector<Content> contents;
    for (size_t i = 0; i < ports_.size(); ++i) {
      const NpyArray& array = (**arrays)[i];
      const DType dtype = ports_[i].type.dtype;
      LAYERTAP_ASSIGN_OR_RETURN(
          TensorBuffer values,
          TensorBuffer::Allocate(dtype, {array.shape().begin() + 1, array.shape().end()}));
      const absl::Status read = array.ReadRow(row, dtype, values.bytes().data());
      if (!read.ok()) return source.HasChanged() ? Changed() : read;
      contents.emplace_back(std::move(values).Freeze());
    }
    return contents;
  };
}

}  // namespace layertap
