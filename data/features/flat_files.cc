#include "layertap/data/features/flat_files.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/features/output_file.h"
#include "layertap/data/json.h"
#include "layertap/data/npy.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

// The arrays that a column may have. Only one that varies has the last two.
enum Role { kValues, kOffsets, kShapes };
constexpr std::array<std::string_view, 3> kEndings = {"", kOffsetsEnding, kShapesEnding};

struct Array {
  size_t column;
  Role role;
  DType dtype;
  Shape shape;
  int64_t bytes;
  // After the file's header.
  int64_t offset = 0;
};

struct FlatFile {
  std::string name;
  std::string header;
  std::vector<Array> arrays;
  int64_t data_bytes = 0;
};

// In the order of FeatureLayout::files.
std::vector<Array> ArraysOf(const FeatureLayout& layout, const FeatureExtent& extent) {
  constexpr int64_t kIndexBytes = sizeof(int64_t);
  const int64_t rows = extent.rows;
  std::vector<Array> arrays;
  for (size_t i = 0; i < layout.columns.size(); ++i) {
    const Column& column = layout.columns[i];
    if (!column.varies()) {
      Shape shape = column.shape;
      shape.insert(shape.begin(), rows);
      arrays.push_back({i, kValues, column.dtype, std::move(shape), rows * column.row_bytes()});
      continue;
    }
    const int64_t bytes = extent.column_bytes[i];
    const int64_t rank = std::ssize(column.shape);
    arrays.push_back({i, kValues, column.dtype, {bytes / ByteSize(column.dtype)}, bytes});
    arrays.push_back({i, kOffsets, DType::kI64, {rows + 1}, (rows + 1) * kIndexBytes});
    arrays.push_back({i, kShapes, DType::kI64, {rows, rank}, rows * rank * kIndexBytes});
  }
  return arrays;
}

FlatFile PlanSafetensors(const FeatureLayout& layout, std::vector<Array> arrays) {
  FlatFile file = {.name = layout.files().front(), .arrays = std::move(arrays)};
  // The widest types go first, which aligns every tensor without gaps.
  std::ranges::stable_sort(file.arrays, {},
                           [](const Array& each) { return -ByteSize(each.dtype); });
  Json entries;
  for (Array& array : file.arrays) {
    array.offset = file.data_bytes;
    file.data_bytes += array.bytes;
    entries[absl::StrCat(layout.columns[array.column].name, kEndings[array.role])] = {
        {"dtype", absl::AsciiStrToUpper(DTypeName(array.dtype))},
        {"shape", array.shape},
        {"data_offsets", {array.offset, file.data_bytes}}};
  }
  std::string json = entries.dump();
  json.append((8 - json.size() % 8) % 8, ' ');
  const uint64_t length = json.size();
  file.header = std::string(reinterpret_cast<const char*>(&length), sizeof length) + json;
  return file;
}

std::vector<FlatFile> PlanFlatFiles(const FeatureLayout& layout, const FeatureExtent& extent) {
  std::vector<Array> arrays = ArraysOf(layout, extent);
  if (layout.format == FeatureFormat::kSafetensors)
    return {PlanSafetensors(layout, std::move(arrays))};
  std::vector<FlatFile> files;
  files.reserve(arrays.size());
  for (const Array& array : arrays) {
    files.push_back({layout.FileOf(layout.columns[array.column], kEndings[array.role]),
                     NpyHeader(array.dtype, array.shape),
                     {array},
                     array.bytes});
  }
  return files;
}

std::string_view BytesOf(std::span<const int64_t> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

class FlatWriter final : public FeatureWriter {
 public:
  explicit FlatWriter(FeatureLayout layout)
      : layout_(std::move(layout)),
        tails_(layout_.columns.size()),
        values_written_(layout_.columns.size()) {}

  absl::Status Open(const std::string& folder, const FeatureExtent& extent) {
    for (const FlatFile& plan : PlanFlatFiles(layout_, extent)) {
      LAYERTAP_ASSIGN_OR_RETURN(files_.emplace_back(),
                                OutputFile::Create(PathIn(folder, plan.name)));
      LAYERTAP_RETURN_IF_ERROR(files_.back()->Append(plan.header));
      for (const Array& array : plan.arrays) {
        Tail& tail = tails_[array.column][array.role];
        tail = {files_.back().get(), std::ssize(plan.header) + array.offset, array.bytes};
        if (array.role == kOffsets) LAYERTAP_RETURN_IF_ERROR(tail.Add(BytesOf(Shape{0})));
      }
    }
    return absl::OkStatus();
  }

  int64_t block_bytes() const override { return 1 << 20; }

  absl::Status Encode(RowBlock& block) const override {
    SplitColumns(layout_, block);
    return absl::OkStatus();
  }

  absl::Status Append(const RowBlock& block) override {
    std::string_view rest = block.bytes;
    for (size_t i = 0; i < tails_.size(); ++i) {
      const int64_t bytes = TotalBytes(block.shapes, i);
      LAYERTAP_RETURN_IF_ERROR(tails_[i][kValues].Add(rest.substr(0, bytes)));
      rest.remove_prefix(bytes);
      if (layout_.columns[i].varies()) LAYERTAP_RETURN_IF_ERROR(AppendIndex(i, block.shapes));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Digest>> Finish() override {
    for (const auto& tails : tails_) {
      for (const Tail& tail : tails) {
        if (tail.left != 0) return Internal("the feature files are ", tail.left, " bytes short");
      }
    }
    std::vector<Digest> hashes;
    for (const auto& file : files_) {
      LAYERTAP_ASSIGN_OR_RETURN(hashes.emplace_back(), file->Finish());
    }
    return hashes;
  }

 private:
  // The part of an array that has yet to be written.
  struct Tail {
    absl::Status Add(std::string_view bytes) {
      left -= std::ssize(bytes);
      return file->WriteAt(std::exchange(offset, offset + std::ssize(bytes)), bytes);
    }

    OutputFile* file = nullptr;
    int64_t offset = 0;
    int64_t left = 0;
  };

  absl::Status AppendIndex(size_t column, RowShapeSpan rows) {
    std::vector<int64_t> ends;
    std::vector<int64_t> shapes;
    ends.reserve(rows.size());
    for (const RowShape* row : rows) {
      const Shape& shape = row->shapes[column];
      ends.push_back(values_written_[column] += ElementCount(shape));
      shapes.insert(shapes.end(), shape.begin(), shape.end());
    }
    LAYERTAP_RETURN_IF_ERROR(tails_[column][kOffsets].Add(BytesOf(ends)));
    return tails_[column][kShapes].Add(BytesOf(shapes));
  }

  const FeatureLayout layout_;
  std::vector<std::unique_ptr<OutputFile>> files_;
  // By column, and then by role.
  std::vector<std::array<Tail, kEndings.size()>> tails_;
  // By column, for those that vary.
  std::vector<int64_t> values_written_;
};

class FlatReader final : public FeatureReader {
 public:
  explicit FlatReader(FeatureLayout layout)
      : layout_(std::move(layout)), places_(layout_.columns.size()) {}

  absl::Status Open(const std::string& folder, const FeatureExtent& extent) {
    for (const FlatFile& plan : PlanFlatFiles(layout_, extent)) {
      // The caller knows the shapes.
      if (plan.arrays.size() == 1 && plan.arrays[0].role == kShapes) continue;
      LAYERTAP_ASSIGN_OR_RETURN(File file, File::Open(PathIn(folder, plan.name)));
      LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
      // Counted from the end, so that another release's header may have another length.
      const int64_t start = status.st_size - plan.data_bytes;
      if (start < 0) return DataLoss(Quote(file.path()), " is cut off");
      const auto shared = std::make_shared<File>(std::move(file));
      for (const Array& array : plan.arrays)
        places_[array.column][array.role] = {shared, start + array.offset, array.bytes};
    }
    return absl::OkStatus();
  }

  absl::Status Read(const RowRun& run, char* target) const override {
    if (places_.size() == 1 || run.shapes.size() == 1) {
      for (size_t i = 0; i < places_.size(); ++i) {
        const int64_t bytes = TotalBytes(run.shapes, i);
        LAYERTAP_RETURN_IF_ERROR(ReadColumn(i, run.row, {target, target + bytes}));
        target += bytes;
      }
      return absl::OkStatus();
    }
    // Where each row's next column goes.
    std::vector<char*> targets;
    targets.reserve(run.shapes.size());
    for (const RowShape* row : run.shapes)
      targets.push_back(std::exchange(target, target + row->bytes));
    std::string column;
    for (size_t i = 0; i < places_.size(); ++i) {
      column.resize(TotalBytes(run.shapes, i));
      LAYERTAP_RETURN_IF_ERROR(ReadColumn(i, run.row, column));
      const char* source = column.data();
      for (size_t row = 0; row < targets.size(); ++row) {
        const int64_t bytes = run.shapes[row]->column_bytes[i];
        std::memcpy(targets[row], source, bytes);
        targets[row] += bytes;
        source += bytes;
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Place {
    std::shared_ptr<const File> file;
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  // The values of one column, from this row on.
  absl::Status ReadColumn(size_t index, int64_t row, std::span<char> target) const {
    const Column& column = layout_.columns[index];
    const Place& values = places_[index][kValues];
    if (!column.varies())
      return values.file->ReadAt(values.offset + row * column.row_bytes(), target);
    const Place& offsets = places_[index][kOffsets];
    int64_t first = 0;
    LAYERTAP_RETURN_IF_ERROR(offsets.file->ReadAt(offsets.offset + row * int64_t{sizeof first},
                                                  {reinterpret_cast<char*>(&first), sizeof first}));
    if (first < 0 || first > values.bytes / ByteSize(column.dtype))
      return DataLoss(Quote(offsets.file->path()), " is damaged");
    return values.file->ReadAt(values.offset + first * ByteSize(column.dtype), target);
  }

  const FeatureLayout layout_;
  // By column, and then by role.
  std::vector<std::array<Place, kEndings.size()>> places_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateFlatFiles(const FeatureLayout& layout,
                                                               const std::string& folder,
                                                               const FeatureExtent& extent) {
  auto writer = std::make_unique<FlatWriter>(layout);
  LAYERTAP_RETURN_IF_ERROR(writer->Open(folder, extent));
  return writer;
}

absl::StatusOr<std::unique_ptr<FeatureReader>> OpenFlatFiles(const FeatureLayout& layout,
                                                             const std::string& folder,
                                                             const FeatureExtent& extent) {
  auto reader = std::make_unique<FlatReader>(layout);
  LAYERTAP_RETURN_IF_ERROR(reader->Open(folder, extent));
  return reader;
}

}  // namespace layertap
