// The shapes and sizes that a layout's columns have in one row.
#ifndef LAYERTAP_DATA_FEATURES_ROW_SHAPE_H_
#define LAYERTAP_DATA_FEATURES_ROW_SHAPE_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/feature_layout.h"

namespace layertap {

// The length of each axis that varies, column by column. Empty for a layout without such an axis.
using Lengths = std::vector<int64_t>;

// Adds the lengths that `shape` has where the column's own shape varies.
void AddLengths(const Column& column, const Shape& shape, Lengths& lengths);

struct RowShape {
  // Fails for the wrong number of lengths, and for a column that would be over kMaxColumnBytes.
  static absl::StatusOr<RowShape> Of(const FeatureLayout& layout, const Lengths& lengths);

  Lengths lengths;
  // One for each column.
  std::vector<Shape> shapes;
  std::vector<int64_t> column_bytes;
  // Their sum.
  int64_t bytes = 0;
};

// Of rows that follow each other.
using RowShapeSpan = std::span<const RowShape* const>;

int64_t TotalBytes(RowShapeSpan rows);
int64_t TotalBytes(RowShapeSpan rows, size_t column);

// Each different shape of one layout's rows, so that a row needs only its number here.
class RowShapes {
 public:
  // Returns the shape's number. Fails as RowShape::Of does.
  absl::StatusOr<int32_t> Add(const FeatureLayout& layout, const Lengths& lengths);
  // Valid until the next shape is added.
  const RowShape& operator[](int32_t number) const { return shapes_[number]; }

 private:
  std::vector<RowShape> shapes_;
  std::map<Lengths, int32_t> numbers_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURES_ROW_SHAPE_H_
