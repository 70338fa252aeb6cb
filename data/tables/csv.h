// CSV and TSV tables, as programs and spreadsheets save them. Every value is text.
#ifndef LAYERTAP_DATA_TABLES_CSV_H_
#define LAYERTAP_DATA_TABLES_CSV_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/data/tables/table_reader.h"

namespace layertap {

// The header is the row that names the column, and that row decides the separator. Without such a
// row the likeliest header is taken, so that FindColumn can say what there is.
absl::StatusOr<std::unique_ptr<TableReader>> OpenCsv(const std::string& path, const TableUse& use,
                                                     char usual_separator);

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_CSV_H_
