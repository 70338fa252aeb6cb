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

// One tap's features.
struct Column {
  bool operator==(const Column&) const = default;
  int64_t row_bytes() const { return ElementCount(shape) * ByteSize(dtype); }

  std::string name;
  DType dtype = DType::kF32;
  // Of one row.
  Shape shape;
};

// In memory, a row is the bytes of each column, one after another.
struct FeatureLayout {
  bool operator==(const FeatureLayout&) const = default;
  int64_t row_bytes() const;
  // "NAME.npy" with unsafe characters percent-encoded, "features.safetensors" or
  // "features.parquet".
  std::string FileOf(const Column& column) const;
  // Each file once.
  std::vector<std::string> files() const;

  FeatureFormat format = FeatureFormat::kNpy;
  std::vector<Column> columns;
};

// Fails for names that the format or a file system could not keep apart.
absl::Status CheckLayout(const FeatureLayout& layout);

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURE_LAYOUT_H_
