// What the readers of all table formats have in common.
#ifndef LAYERTAP_DATA_TABLES_TABLE_READER_H_
#define LAYERTAP_DATA_TABLES_TABLE_READER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/tables/cell.h"

namespace layertap {

inline constexpr int kMaxColumns = 4096;

// What a table is opened for.
struct TableUse {
  // The column that holds the inputs, as the user wrote it.
  std::string column;
  // Whether a reader may leave out the other columns.
  bool only_column = false;
  // Whether the inputs are texts, which keep their blanks and may be empty.
  bool texts = false;
};

// One pass over a table, in memory that does not depend on its number of rows. Its errors do not
// name the file.
class TableReader {
 public:
  virtual ~TableReader() = default;

  // The names as the table has them, which may repeat.
  virtual const std::vector<std::string>& columns() const = 0;
  // Whether it is written as spreadsheets write where 1.234 means a thousand and more.
  virtual bool has_semicolons() const { return false; }
  // False at the end.
  virtual absl::StatusOr<bool> Next(TableRow& row) = 0;
  virtual absl::Status Skip(int64_t rows);
};

// Whether the two differ at most in the case of ASCII letters and in outer blanks.
bool IsSameName(std::string_view a, std::string_view b);

// The one of `columns` that is `wanted`, or else the one that has the same name as it.
absl::StatusOr<std::string> FindColumn(const std::vector<std::string>& columns,
                                       std::string_view wanted);

// A repeated name gets closing underscores, and an empty one becomes "column_N", counted from 1.
std::vector<std::string> UniqueNames(std::vector<std::string> columns);

absl::Status CheckColumnCount(size_t count);

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_TABLE_READER_H_
