#include "layertap/data/features/feature_files.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/features/parquet_library.h"
#include "layertap/data/json.h"
#include "layertap/data/npy.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

// An .npy or safetensors file is a header, and then all rows of one column after another.
struct FlatFile {
  std::string name;
  std::string header;
  // Each column's number, and the offset of its rows after the header.
  std::vector<std::pair<size_t, int64_t>> columns;
  int64_t data_bytes = 0;
};

Shape FullShape(const Column& column, int64_t rows) {
  Shape shape = column.shape;
  shape.insert(shape.begin(), rows);
  return shape;
}

FlatFile PlanSafetensors(const FeatureLayout& layout, int64_t rows) {
  // The widest types go first, which aligns every tensor without gaps.
  std::vector<size_t> order(layout.columns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return -ByteSize(layout.columns[i].dtype); });
  FlatFile file = {.name = layout.files().front()};
  Json entries;
  for (const size_t index : order) {
    const Column& column = layout.columns[index];
    const int64_t begin = file.data_bytes;
    file.columns.emplace_back(index, begin);
    file.data_bytes += rows * column.row_bytes();
    entries[AsUtf8(column.name)] = {{"dtype", absl::AsciiStrToUpper(DTypeName(column.dtype))},
                                    {"shape", FullShape(column, rows)},
                                    {"data_offsets", {begin, file.data_bytes}}};
  }
  std::string json = entries.dump();
  json.append((8 - json.size() % 8) % 8, ' ');
  const uint64_t length = json.size();
  file.header = std::string(reinterpret_cast<const char*>(&length), sizeof length) + json;
  return file;
}

std::vector<FlatFile> PlanFlatFiles(const FeatureLayout& layout, int64_t rows) {
  if (layout.format == FeatureFormat::kSafetensors) return {PlanSafetensors(layout, rows)};
  std::vector<FlatFile> files;
  files.reserve(layout.columns.size());
  for (const Column& column : layout.columns) {
    files.push_back({layout.FileOf(column),
                     NpyHeader(column.dtype, FullShape(column, rows)),
                     {{files.size(), 0}},
                     rows * column.row_bytes()});
  }
  return files;
}

class FlatWriter final : public FeatureWriter {
 public:
  absl::Status Open(const FeatureLayout& layout, const std::string& folder, int64_t rows) {
    rows_left_ = rows;
    streams_.resize(layout.columns.size());
    for (const FlatFile& plan : PlanFlatFiles(layout, rows)) {
      LAYERTAP_ASSIGN_OR_RETURN(File file, File::Create(PathIn(folder, plan.name)));
      LAYERTAP_RETURN_IF_ERROR(file.WriteAt(0, plan.header));
      for (const auto& [column, offset] : plan.columns) {
        streams_[column] = {files_.size(), std::ssize(plan.header) + offset,
                            layout.columns[column].row_bytes()};
      }
      files_.push_back(std::move(file));
    }
    return absl::OkStatus();
  }

  absl::Status Append(const RowOrigin& /*origin*/, std::string_view row) override {
    constexpr int64_t kBufferBytes = 1 << 20;
    --rows_left_;
    buffered_ += row.size();
    for (Stream& stream : streams_) {
      stream.buffer += row.substr(0, stream.row_bytes);
      row.remove_prefix(stream.row_bytes);
    }
    return buffered_ < kBufferBytes ? absl::OkStatus() : Flush();
  }

  absl::Status Finish() override {
    if (rows_left_ != 0) return Internal("the feature files are ", rows_left_, " rows short");
    LAYERTAP_RETURN_IF_ERROR(Flush());
    for (const File& file : files_) LAYERTAP_RETURN_IF_ERROR(file.Sync());
    return absl::OkStatus();
  }

 private:
  struct Stream {
    size_t file;
    int64_t offset;
    int64_t row_bytes;
    std::string buffer;
  };

  absl::Status Flush() {
    for (Stream& stream : streams_) {
      LAYERTAP_RETURN_IF_ERROR(files_[stream.file].WriteAt(stream.offset, stream.buffer));
      stream.offset += stream.buffer.size();
      stream.buffer.clear();
    }
    buffered_ = 0;
    return absl::OkStatus();
  }

  std::vector<File> files_;
  std::vector<Stream> streams_;
  int64_t rows_left_ = 0;
  int64_t buffered_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateFeatureWriter(const FeatureLayout& layout,
                                                                   const std::string& folder,
                                                                   int64_t rows) {
  if (layout.format == FeatureFormat::kParquet) {
    LAYERTAP_ASSIGN_OR_RETURN(const ParquetLibrary* parquet, LoadParquetLibrary());
    return parquet->create_writer(layout, PathIn(folder, layout.files().front()));
  }
  auto writer = std::make_unique<FlatWriter>();
  LAYERTAP_RETURN_IF_ERROR(writer->Open(layout, folder, rows));
  return writer;
}

absl::Status CheckFormatAvailable(FeatureFormat format) {
  return format == FeatureFormat::kParquet ? LoadParquetLibrary().status() : absl::OkStatus();
}

absl::StatusOr<FeatureReader> FeatureReader::Open(const FeatureLayout& layout,
                                                  const std::string& folder, int64_t rows,
                                                  const std::string& scratch_path) {
  FeatureReader reader;
  if (layout.format == FeatureFormat::kParquet) {
    LAYERTAP_ASSIGN_OR_RETURN(const ParquetLibrary* parquet, LoadParquetLibrary());
    LAYERTAP_ASSIGN_OR_RETURN(File scratch, File::Create(scratch_path));
    unlink(scratch_path.c_str());
    LAYERTAP_RETURN_IF_ERROR(parquet->unpack(layout, PathIn(folder, layout.files()[0]), scratch));
    reader.pieces_ = {{std::make_shared<File>(std::move(scratch)), 0, layout.row_bytes()}};
    return reader;
  }
  reader.pieces_.resize(layout.columns.size());
  for (const FlatFile& plan : PlanFlatFiles(layout, rows)) {
    LAYERTAP_ASSIGN_OR_RETURN(File file, File::Open(PathIn(folder, plan.name)));
    LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
    // Counted from the end, so that another release's header may have another length.
    const int64_t start = status.st_size - plan.data_bytes;
    if (start < 0) return DataLoss(Quote(file.path()), " is cut off");
    const auto shared = std::make_shared<File>(std::move(file));
    for (const auto& [column, offset] : plan.columns) {
      reader.pieces_[column] = {shared, start + offset, layout.columns[column].row_bytes()};
    }
  }
  return reader;
}

absl::StatusOr<FeatureReader> FeatureReader::OpenRaw(const std::string& path, int64_t row_bytes) {
  LAYERTAP_ASSIGN_OR_RETURN(File file, File::Open(path));
  FeatureReader reader;
  reader.pieces_ = {{std::make_shared<File>(std::move(file)), 0, row_bytes}};
  return reader;
}

absl::Status FeatureReader::Read(int64_t row, std::span<char> target) const {
  for (const Piece& piece : pieces_) {
    LAYERTAP_RETURN_IF_ERROR(
        piece.file->ReadAt(piece.offset + row * piece.row_bytes, target.first(piece.row_bytes)));
    target = target.subspan(piece.row_bytes);
  }
  return absl::OkStatus();
}

}  // namespace layertap
