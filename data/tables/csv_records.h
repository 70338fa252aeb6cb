// The records of a CSV or TSV file, each with as many values as it has. Arrow splits them.
#ifndef LAYERTAP_DATA_TABLES_CSV_RECORDS_H_
#define LAYERTAP_DATA_TABLES_CSV_RECORDS_H_

#include <cstdint>
#include <optional>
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
  // Whether each of them had any.
  std::vector<bool> padded;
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
  // For a column of texts, from the next record on. A record of bare separators counts then, and if
  // the column is `alone`, so does a blank line before the last record.
  void ReadTexts(size_t column, bool keep_blanks, bool alone);
  // False at the end. Records whose values are all empty are passed over, but for a lone "".
  absl::StatusOr<bool> Next(CsvRecord& record);

  char separator() const { return separator_; }

 private:
  CsvRecords(TextFile file, const ParquetLibrary& arrow) : file_(std::move(file)), arrow_(&arrow) {}

  bool IsBlank(std::string_view line) const;
  absl::Status Read(CsvRecord& record);
  absl::StatusOr<size_t> Split(std::string_view text, CsvRecord& record) const;

  TextFile file_;
  const ParquetLibrary* arrow_;
  char separator_ = ',';
  bool keeps_empty_records_ = false;
  bool keeps_blank_lines_ = false;
  std::optional<size_t> column_with_blanks_;
  // Those that have been passed, and not yet given.
  int64_t blank_lines_ = 0;
  // Whether the last line ended in a lone CR.
  bool after_return_ = false;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_CSV_RECORDS_H_
