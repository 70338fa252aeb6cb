#include "layertap/data/tables/formats.h"

#include <algorithm>
#include <array>

#include "layertap/core/errors.h"
#include "layertap/data/features/parquet_library.h"
#include "layertap/data/paths.h"
#include "layertap/data/tables/csv.h"
#include "layertap/data/tables/json_lines.h"
#include "layertap/data/tables/lines.h"

namespace layertap {
namespace {

using Opened = absl::StatusOr<std::unique_ptr<TableReader>>;

Opened OpenParquet(const std::string& path, const TableUse& use) {
  LAYERTAP_ASSIGN_OR_RETURN(const ParquetLibrary* library, LoadParquetLibrary());
  return library->open_table(path, use);
}

template <char kSeparator>
Opened OpenSeparated(const std::string& path, const TableUse& use) {
  return OpenCsv(path, use, kSeparator);
}

Opened OpenJson(const std::string& path, const TableUse& use) {
  return OpenJsonLines(path, use.column);
}

struct Format {
  std::string_view ending;
  Opened (*open)(const std::string& path, const TableUse& use);
};

constexpr std::array<Format, 5> kFormats = {{{"csv", OpenSeparated<','>},
                                             {"tsv", OpenSeparated<'\t'>},
                                             {"jsonl", OpenJson},
                                             {"ndjson", OpenJson},
                                             {"parquet", OpenParquet}}};

}  // namespace

bool IsTableName(std::string_view path) {
  // macOS puts a file "._NAME" beside each on some disks.
  return !BaseName(path).starts_with("._") &&
         std::ranges::count(kFormats, Extension(path), &Format::ending) > 0;
}

bool IsLinesName(std::string_view path) { return Extension(path) == "txt"; }

Opened OpenTable(const std::string& path, const TableUse& use) {
  if (IsLinesName(path)) return OpenLines(path);
  const auto* format = std::ranges::find(kFormats, Extension(path), &Format::ending);
  if (format == kFormats.end()) return InvalidArgument("a table ends in ", kTableEndings);
  return format->open(path, use);
}

}  // namespace layertap
