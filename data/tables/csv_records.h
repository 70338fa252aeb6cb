// The records of a CSV or TSV file, each with as many values as it has. Arrow splits them.
#ifndef LAYERTAP_DATA_TABLES_CSV_RECORDS_H_
#define LAYERTAP_DATA_TABLES_CSV_RECORDS_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/features/parquet_library.h"
#include "layertap/data/tables/text_file.h"

namespace layertap {

struct CsvRecord {
  // A value without quotes has lost its outer blanks.
  std::vector<CsvValue> values;
  // Where it starts.
  int64_t line = 0;
  // Why the values cannot be trusted. Above the header, that does no harm.
  absl::Status fault;
};

class CsvRecords {
 public:
  static absl::StatusOr<CsvRecords> Open(const std::string& path);

  // Goes back to the first line.
  void Restart(char separator);
  // False at the end. Records whose values are all empty are passed over, but for a lone "".
  absl::StatusOr<bool> Next(CsvRecord& record);

  char separator() const { return separator_; }

 private:
  CsvRecords(TextFile file, const ParquetLibrary& arrow) : file_(std::move(file)), arrow_(&arrow) {}

  absl::Status Read(CsvRecord& record);
  absl::StatusOr<size_t> Split(std::string_view text, CsvRecord& record) const;

  TextFile file_;
  const ParquetLibrary* arrow_;
  char separator_ = ',';
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_CSV_RECORDS_H_
