#include "layertap/data/features/row_shape.h"

#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

void AddLengths(const Column& column, const Shape& shape, Lengths& lengths) {
  for (size_t axis = 0; axis < column.shape.size(); ++axis) {
    if (column.shape[axis] == kVaries) lengths.push_back(shape[axis]);
  }
}

absl::StatusOr<RowShape> RowShape::Of(const FeatureLayout& layout, const Lengths& lengths) {
  RowShape row = {.lengths = lengths};
  auto next = lengths.begin();
  for (const Column& column : layout.columns) {
    Shape& shape = row.shapes.emplace_back(column.shape);
    for (int64_t& length : shape) {
      if (length != kVaries) continue;
      if (next == lengths.end()) return DataLoss("a row has too few lengths");
      length = *next++;
    }
    LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
    const int64_t bytes = ElementCount(shape) * ByteSize(column.dtype);
    if (bytes > kMaxColumnBytes) {
      return InvalidArgument("its row of ", Quote(column.name), " takes ", FormatBytes(bytes),
                             ", and the limit is 2 GiB");
    }
    row.column_bytes.push_back(bytes);
    row.bytes += bytes;
  }
  if (next != lengths.end()) return DataLoss("a row has too many lengths");
  return row;
}

int64_t TotalBytes(RowShapeSpan rows) {
  int64_t bytes = 0;
  for (const RowShape* row : rows) bytes += row->bytes;
  return bytes;
}

int64_t TotalBytes(RowShapeSpan rows, size_t column) {
  int64_t bytes = 0;
  for (const RowShape* row : rows) bytes += row->column_bytes[column];
  return bytes;
}

absl::StatusOr<int32_t> RowShapes::Add(const FeatureLayout& layout, const Lengths& lengths) {
  if (const auto found = numbers_.find(lengths); found != numbers_.end()) return found->second;
  LAYERTAP_ASSIGN_OR_RETURN(RowShape shape, RowShape::Of(layout, lengths));
  shapes_.push_back(std::move(shape));
  return numbers_[lengths] = static_cast<int32_t>(shapes_.size() - 1);
}

}  // namespace layertap
