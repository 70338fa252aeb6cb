#include "layertap/data/sources/table_cells.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "layertap/core/errors.h"
#include "layertap/data/tables/formats.h"

namespace layertap {

std::optional<std::string> FromBase64(std::string_view text) {
  if (text.starts_with("data:")) text.remove_prefix(text.find(',') + 1);
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes)) return std::nullopt;
  return bytes;
}

absl::StatusOr<std::string> CellReader::Read(const Source& source, const Item& item) {
  const TableOrigin& table = *source.table;
  if (path_ != table.path || item.position < next_) {
    *this = {};
    path_ = table.path;
  }
  absl::StatusOr<std::string> value = failure_.ok() ? ReadOn(table, item.position) : failure_;
  failure_ = value.status();
  if (!StampOf(table.path).HasSizeAndTimesOf(table.stamp))
    return absl::AbortedError("it has changed since it was listed");
  if (!value.ok() || !table.base64) return value;
  return FromBase64(*value).value_or("");
}

absl::StatusOr<std::string> CellReader::ReadOn(const TableOrigin& table, int64_t position) {
  if (reader_ == nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(reader_, OpenTable(table.path, {table.column, true, table.texts}));
    if (!IsLinesName(table.path)) {
      LAYERTAP_ASSIGN_OR_RETURN(column_, FindColumn(reader_->columns(), table.column));
    }
  }
  LAYERTAP_RETURN_IF_ERROR(reader_->Skip(position - std::exchange(next_, position + 1)));
  TableRow row;
  LAYERTAP_RETURN_IF_ERROR(reader_->Next(row).status());
  const auto cell = std::ranges::find(row, column_, &Cell::column);
  if (cell == row.end()) return DataLoss("the table ends before this row");
  return std::move(cell->value);
}

}  // namespace layertap
