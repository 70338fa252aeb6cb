// Tables with one JSON object on each line.
#ifndef LAYERTAP_DATA_TABLES_JSON_LINES_H_
#define LAYERTAP_DATA_TABLES_JSON_LINES_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/tables/table_reader.h"

namespace layertap {

// Its columns() are the keys of the first 1,000 rows, and later rows may have others.
//
// Arrow's reader is of no use here, since it gives each column one type: it turns text that looks
// like a date into a timestamp and long whole numbers into floats, and refuses mixed columns.
absl::StatusOr<std::unique_ptr<TableReader>> OpenJsonLines(const std::string& path,
                                                           std::string_view column);

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_JSON_LINES_H_
