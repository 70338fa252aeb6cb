#include "layertap/data/features/feature_files.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/features/output_file.h"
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
  explicit FlatWriter(FeatureLayout layout) : layout_(std::move(layout)) {}

  absl::Status Open(const std::string& folder, int64_t rows) {
    rows_left_ = rows;
    ends_.resize(layout_.columns.size());
    for (const FlatFile& plan : PlanFlatFiles(layout_, rows)) {
      LAYERTAP_ASSIGN_OR_RETURN(files_.emplace_back(),
                                OutputFile::Create(PathIn(folder, plan.name)));
      LAYERTAP_RETURN_IF_ERROR(files_.back()->Append(plan.header));
      for (const auto& [column, offset] : plan.columns)
        ends_[column] = {files_.back().get(), std::ssize(plan.header) + offset};
    }
    return absl::OkStatus();
  }

  int64_t block_rows() const override { return RowsIn(1 << 20, layout_); }

  absl::Status Encode(RowBlock& block) const override {
    SplitColumns(layout_, block);
    return absl::OkStatus();
  }

  absl::Status Append(const RowBlock& block) override {
    const int64_t rows = std::ssize(block.origins);
    rows_left_ -= rows;
    std::string_view rest = block.bytes;
    for (size_t i = 0; i < ends_.size(); ++i) {
      auto& [file, offset] = ends_[i];
      const int64_t bytes = rows * layout_.columns[i].row_bytes();
      LAYERTAP_RETURN_IF_ERROR(file->WriteAt(offset, rest.substr(0, bytes)));
      offset += bytes;
      rest.remove_prefix(bytes);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Digest>> Finish() override {
    if (rows_left_ != 0) return Internal("the feature files are ", rows_left_, " rows short");
    std::vector<Digest> hashes;
    for (const auto& file : files_) {
      LAYERTAP_ASSIGN_OR_RETURN(hashes.emplace_back(), file->Finish());
    }
    return hashes;
  }

 private:
  const FeatureLayout layout_;
  std::vector<std::unique_ptr<OutputFile>> files_;
  // For each column, its file and where its next row goes.
  std::vector<std::pair<OutputFile*, int64_t>> ends_;
  int64_t rows_left_ = 0;
};

}  // namespace

void SplitColumns(const FeatureLayout& layout, RowBlock& block) {
  const int64_t rows = std::ssize(block.origins);
  if (layout.columns.size() == 1 || rows == 1) return;
  const int64_t row_bytes = layout.row_bytes();
  block.scratch.resize(block.bytes.size());
  int64_t offset = 0;
  for (const Column& column : layout.columns) {
    const int64_t bytes = column.row_bytes();
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(&block.scratch[rows * offset + row * bytes],
                  &block.bytes[row * row_bytes + offset], bytes);
    }
    offset += bytes;
  }
  block.bytes.swap(block.scratch);
}

int64_t RowsIn(int64_t bytes, const FeatureLayout& layout, int64_t label_bytes) {
  constexpr int64_t kOriginBytes = 128;
  return std::max<int64_t>(bytes / (layout.row_bytes() + kOriginBytes + label_bytes), 1);
}

absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateFeatureWriter(const FeatureLayout& layout,
                                                                   const std::string& folder,
                                                                   int64_t rows,
                                                                   const LabelLayout& labels) {
  if (layout.format == FeatureFormat::kParquet) {
    LAYERTAP_ASSIGN_OR_RETURN(const ParquetLibrary* parquet, LoadParquetLibrary());
    return parquet->create_writer(layout, labels, PathIn(folder, layout.files().front()));
  }
  auto writer = std::make_unique<FlatWriter>(layout);
  LAYERTAP_RETURN_IF_ERROR(writer->Open(folder, rows));
  return writer;
}

absl::Status CheckFormatAvailable(FeatureFormat format) {
  return format == FeatureFormat::kParquet ? LoadParquetLibrary().status() : absl::OkStatus();
}

absl::StatusOr<FeatureReader> FeatureReader::Open(const FeatureLayout& layout,
                                                  const std::string& folder, int64_t rows,
                                                  const std::string& scratch_path, int threads) {
  FeatureReader reader;
  if (layout.format == FeatureFormat::kParquet) {
    LAYERTAP_ASSIGN_OR_RETURN(const ParquetLibrary* parquet, LoadParquetLibrary());
    LAYERTAP_ASSIGN_OR_RETURN(File scratch, File::Create(scratch_path));
    unlink(scratch_path.c_str());
    LAYERTAP_RETURN_IF_ERROR(
        parquet->unpack(layout, PathIn(folder, layout.files()[0]), threads, scratch));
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

absl::Status FeatureReader::Read(int64_t row, int64_t count, char* target) const {
  int64_t row_bytes = 0;
  for (const Piece& piece : pieces_) row_bytes += piece.row_bytes;
  std::string column;
  for (const auto& [file, offset, bytes] : pieces_) {
    if (pieces_.size() == 1 || count == 1) {
      LAYERTAP_RETURN_IF_ERROR(
          file->ReadAt(offset + row * bytes, {target, target + count * bytes}));
    } else {
      column.resize(count * bytes);
      LAYERTAP_RETURN_IF_ERROR(file->ReadAt(offset + row * bytes, column));
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(target + i * row_bytes, &column[i * bytes], bytes);
    }
    target += bytes;
  }
  return absl::OkStatus();
}

}  // namespace layertap
