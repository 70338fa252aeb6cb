// The part of reading tables that lies in liblayertap_parquet.so. ParquetLibrary describes both.
#ifndef LAYERTAP_DATA_TABLES_ARROW_READERS_H_
#define LAYERTAP_DATA_TABLES_ARROW_READERS_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/features/parquet_library.h"

namespace layertap {

absl::StatusOr<std::unique_ptr<TableReader>> OpenParquetTable(const std::string& path,
                                                              const TableUse& use);

absl::StatusOr<size_t> SplitCsv(std::string_view text, char separator, bool quoting,
                                std::vector<CsvValue>& values);

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_ARROW_READERS_H_
