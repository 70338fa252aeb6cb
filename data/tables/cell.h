// The values of a table's row, in one form for every format.
#ifndef LAYERTAP_DATA_TABLES_CELL_H_
#define LAYERTAP_DATA_TABLES_CELL_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap {

struct Cell {
  // Files store these numbers: add new values at the end.
  enum class Kind : uint8_t {
    kNull,
    kText,
    kInteger,  // Its digits, however many.
    kReal,     // As in JSON, or "nan", "inf" or "-inf".
    kBoolean,  // "true" or "false".
    kNested,   // A list or an object, as JSON.
    kBytes,
  };

  std::string column;
  Kind kind = Kind::kNull;
  std::string value;
};

// No two cells have the same column. A row need not have all of a table's columns.
using TableRow = std::vector<Cell>;

// Bytes become base64, NaN becomes null, and the infinities "inf" and "-inf".
std::string ToJson(const Cell& cell);
// An object, on one line.
std::string ToJson(const TableRow& row);

// For each cell: its kind in one byte, then its column and its value, each after its length as a
// 32-bit little-endian number.
std::string PackRow(const TableRow& row);
absl::StatusOr<TableRow> UnpackRow(std::string_view packed);

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_CELL_H_
