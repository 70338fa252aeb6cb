// Reading the items whose bytes lie in a table.
#ifndef LAYERTAP_DATA_SOURCES_TABLE_CELLS_H_
#define LAYERTAP_DATA_SOURCES_TABLE_CELLS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/sources/item_list.h"
#include "layertap/data/tables/table_reader.h"

namespace layertap {

// The bytes that `text` spells in base64, alone or as a data: URL.
std::optional<std::string> FromBase64(std::string_view text);

// Reads listed cells. When they are asked for in order, it passes over each table once.
class CellReader {
 public:
  // `source` is of Source::Kind::kCells. Fails with kAborted if the table has changed since it was
  // listed.
  absl::StatusOr<std::string> Read(const Source& source, const Item& item);

 private:
  absl::StatusOr<std::string> ReadOn(const TableOrigin& table, int64_t position);

  std::string path_;
  std::unique_ptr<TableReader> reader_;
  std::string column_;
  int64_t next_ = 0;
  // It holds for the rest of the table.
  absl::Status failure_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_TABLE_CELLS_H_
