// What a result's feature files hold, and what they are called.
#ifndef LAYERTAP_DATA_FEATURE_LAYOUT_H_
#define LAYERTAP_DATA_FEATURE_LAYOUT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "layertap/core/dtype.h"
#include "layertap/core/shape.h"

namespace layertap {

// Files store these numbers: add new values at the end.
enum class FeatureFormat { kNpy, kSafetensors, kParquet };

// "npy", "safetensors" or "parquet".
std::string_view FormatName(FeatureFormat format);

// In Column::shape: the length of this axis differs from row to row.
inline constexpr int64_t kVaries = -1;

// The most that one row of one column may take.
inline constexpr int64_t kMaxColumnBytes = (int64_t{1} << 31) - 1;

// One tap's features.
struct Column {
  bool operator==(const Column&) const = default;
  bool varies() const;
  // 0 if it varies.
  int64_t row_bytes() const { return varies() ? 0 : ElementCount(shape) * ByteSize(dtype); }

  std::string name;
  DType dtype = DType::kF32;
  // Of one row.
  Shape shape;
};

// A column that varies is stored as its rows' values, joined. Beside them are two arrays whose
// names end so: where each row starts, and each row's shape. Parquet has one column for the shapes.
inline constexpr std::string_view kOffsetsEnding = ".offsets";
inline constexpr std::string_view kShapesEnding = ".shapes";
inline constexpr std::string_view kParquetShapeEnding = ".shape";

// In memory, a row is the bytes of each column, one after another.
struct FeatureLayout {
  bool operator==(const FeatureLayout&) const = default;
  bool varies() const;
  // Of the columns that do not vary.
  int64_t row_bytes() const;
  // "NAME.npy" with unsafe characters percent-encoded, "features.safetensors" or
  // "features.parquet". `ending` follows NAME.
  std::string FileOf(const Column& column, std::string_view ending = "") const;
  // Each file once.
  std::vector<std::string> files() const;

  FeatureFormat format = FeatureFormat::kNpy;
  std::vector<Column> columns;
};

// "[197, 768]", or "[*, 768]" where an axis varies.
std::string ShapeText(const Shape& shape);

// Fails for names that the format or a file system could not keep apart.
absl::Status CheckLayout(const FeatureLayout& layout);

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURE_LAYOUT_H_
