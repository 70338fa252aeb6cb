#include "layertap/data/tables/cell.h"

#include <cstring>

#include "absl/strings/escaping.h"
#include "layertap/core/errors.h"
#include "layertap/data/json.h"

namespace layertap {
namespace {

void PackText(std::string_view text, std::string& packed) {
  const uint32_t length = text.size();
  packed.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
}

bool UnpackText(std::string_view& packed, std::string& text) {
  uint32_t length = 0;
  if (packed.size() < sizeof length) return false;
  std::memcpy(&length, packed.data(), sizeof length);
  packed.remove_prefix(sizeof length);
  if (packed.size() < length) return false;
  text = packed.substr(0, length);
  packed.remove_prefix(length);
  return true;
}

}  // namespace

std::string ToJson(const Cell& cell) {
  switch (cell.kind) {
    case Cell::Kind::kNull:
      return "null";
    case Cell::Kind::kText:
      return JsonString(cell.value);
    case Cell::Kind::kBytes:
      return JsonString(absl::Base64Escape(cell.value));
    case Cell::Kind::kReal:
      if (cell.value == "nan") return "null";
      return cell.value.ends_with("inf") ? JsonString(cell.value) : cell.value;
    case Cell::Kind::kInteger:
    case Cell::Kind::kBoolean:
    case Cell::Kind::kNested:
      break;
  }
  return cell.value;
}

std::string ToJson(const TableRow& row) {
  std::string json = "{";
  for (const Cell& cell : row)
    absl::StrAppend(&json, json.size() > 1 ? ", " : "", JsonString(cell.column), ": ",
                    ToJson(cell));
  return json + "}";
}

std::string PackRow(const TableRow& row) {
  std::string packed;
  for (const Cell& cell : row) {
    packed += static_cast<char>(cell.kind);
    PackText(cell.column, packed);
    PackText(cell.value, packed);
  }
  return packed;
}

absl::StatusOr<TableRow> UnpackRow(std::string_view packed) {
  TableRow row;
  while (!packed.empty()) {
    Cell& cell = row.emplace_back(Cell{.kind = static_cast<Cell::Kind>(packed[0])});
    packed.remove_prefix(1);
    if (cell.kind > Cell::Kind::kBytes || !UnpackText(packed, cell.column) ||
        !UnpackText(packed, cell.value)) {
      return DataLoss("the stored columns of a table's row are damaged");
    }
  }
  return row;
}

}  // namespace layertap
