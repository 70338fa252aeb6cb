// A file with one text on each line, as a table whose one column has no name.
#ifndef LAYERTAP_DATA_TABLES_LINES_H_
#define LAYERTAP_DATA_TABLES_LINES_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/data/tables/table_reader.h"

namespace layertap {

// Every line is a row, and its cell has the line's bytes without its end, UTF-8 or not.
absl::StatusOr<std::unique_ptr<TableReader>> OpenLines(const std::string& path);

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_LINES_H_
