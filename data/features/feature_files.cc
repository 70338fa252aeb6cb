#include "layertap/data/features/feature_files.h"

#include <unistd.h>

#include <cstring>
#include <optional>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/features/flat_files.h"
#include "layertap/data/features/parquet_library.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

class RawReader final : public FeatureReader {
 public:
  // Rows that vary start at `starts`, or without those, where a run says.
  RawReader(File file, std::optional<std::vector<int64_t>> starts)
      : file_(std::move(file)), starts_(std::move(starts)) {}

  absl::Status Read(const RowRun& run, char* target) const override {
    int64_t start = run.offset;
    if (const RowShape& first = *run.shapes[0]; first.lengths.empty()) {
      start = run.row * first.bytes;
    } else if (starts_) {
      if (run.row >= std::ssize(*starts_)) return DataLoss(Quote(file_.path()), " is cut off");
      start = (*starts_)[run.row];
    }
    return file_.ReadAt(start, {target, target + TotalBytes(run.shapes)});
  }

 private:
  const File file_;
  const std::optional<std::vector<int64_t>> starts_;
};

}  // namespace

void SplitColumns(const FeatureLayout& layout, RowBlock& block) {
  const size_t columns = layout.columns.size();
  if (columns == 1 || block.shapes.size() == 1) return;
  block.scratch.resize(block.bytes.size());
  // Where each column's next row goes.
  std::vector<char*> targets(columns, block.scratch.data());
  for (size_t i = 1; i < columns; ++i)
    targets[i] = targets[i - 1] + TotalBytes(block.shapes, i - 1);
  const char* source = block.bytes.data();
  for (const RowShape* row : block.shapes) {
    for (size_t i = 0; i < columns; ++i) {
      const int64_t bytes = row->column_bytes[i];
      std::memcpy(targets[i], source, bytes);
      targets[i] += bytes;
      source += bytes;
    }
  }
  block.bytes.swap(block.scratch);
}

absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateFeatureWriter(const FeatureLayout& layout,
                                                                   const std::string& folder,
                                                                   const FeatureExtent& extent,
                                                                   const LabelLayout& labels) {
  if (layout.format != FeatureFormat::kParquet) return CreateFlatFiles(layout, folder, extent);
  LAYERTAP_ASSIGN_OR_RETURN(const ParquetLibrary* parquet, LoadParquetLibrary());
  return parquet->create_writer(layout, labels, PathIn(folder, layout.files().front()));
}

absl::Status CheckFormatAvailable(FeatureFormat format) {
  return format == FeatureFormat::kParquet ? LoadParquetLibrary().status() : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<FeatureReader>> OpenFeatureFiles(const FeatureLayout& layout,
                                                                const std::string& folder,
                                                                const FeatureExtent& extent,
                                                                const std::string& scratch_path,
                                                                int threads) {
  if (layout.format != FeatureFormat::kParquet) return OpenFlatFiles(layout, folder, extent);
  LAYERTAP_ASSIGN_OR_RETURN(const ParquetLibrary* parquet, LoadParquetLibrary());
  LAYERTAP_ASSIGN_OR_RETURN(File scratch, File::Create(scratch_path));
  unlink(scratch_path.c_str());
  LAYERTAP_ASSIGN_OR_RETURN(
      std::vector<int64_t> starts,
      parquet->unpack(layout, PathIn(folder, layout.files().front()), threads, scratch));
  return std::make_unique<RawReader>(std::move(scratch), std::move(starts));
}

absl::StatusOr<std::unique_ptr<FeatureReader>> OpenRawRows(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(File file, File::Open(path));
  return std::make_unique<RawReader>(std::move(file), std::nullopt);
}

}  // namespace layertap
