// The table formats. docs/tables.md has the rules by which each is read.
#ifndef LAYERTAP_DATA_TABLES_FORMATS_H_
#define LAYERTAP_DATA_TABLES_FORMATS_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/tables/table_reader.h"

namespace layertap {

// For messages.
inline constexpr std::string_view kTableEndings = ".csv, .tsv, .jsonl or .parquet";

bool IsTableName(std::string_view path);
// A file with one text on each line.
bool IsLinesName(std::string_view path);

// The format is told by the name's ending, which must pass IsTableName or IsLinesName.
absl::StatusOr<std::unique_ptr<TableReader>> OpenTable(const std::string& path,
                                                       const TableUse& use);

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_FORMATS_H_
