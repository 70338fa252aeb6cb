#include "layertap/data/tables/table_reader.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

std::string ListOf(const std::vector<std::string>& columns) {
  constexpr int kMostShown = 20;
  std::string list;
  int shown = 0;
  for (const std::string& column : columns) {
    if (column.empty()) continue;
    if (shown++ == kMostShown) return list + ", ...";
    absl::StrAppend(&list, list.empty() ? "" : ", ", Quote(column));
  }
  return list;
}

}  // namespace

absl::Status TableReader::Skip(int64_t rows) {
  for (TableRow row; rows > 0; --rows) LAYERTAP_RETURN_IF_ERROR(Next(row).status());
  return absl::OkStatus();
}

bool IsSameName(std::string_view a, std::string_view b) {
  return absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(a), absl::StripAsciiWhitespace(b));
}

absl::StatusOr<std::string> FindColumn(const std::vector<std::string>& columns,
                                       std::string_view wanted) {
  const std::string list = ListOf(columns);
  if (list.empty()) return InvalidArgument("the table is empty");
  if (wanted.empty()) {
    return InvalidArgument("say with options.column which of its columns has the inputs: ", list);
  }
  const bool exact = std::ranges::count(columns, wanted) > 0;
  std::vector<std::string> found;
  for (const std::string& column : columns) {
    if (exact ? column == wanted : IsSameName(column, wanted)) found.push_back(column);
  }
  if (found.size() == 1) return found[0];
  if (found.empty())
    return InvalidArgument("no column is named ", Quote(wanted), "; there are ", list);
  return InvalidArgument(Quote(wanted), " could mean any of the columns ", ListOf(found),
                         ": rename all but one");
}

std::vector<std::string> UniqueNames(std::vector<std::string> columns) {
  std::set<std::string> taken(columns.begin(), columns.end());
  std::set<std::string> seen = {""};
  for (size_t i = 0; i < columns.size(); ++i) {
    std::string& name = columns[i];
    if (seen.insert(name).second) continue;
    if (name.empty()) name = absl::StrCat("column_", i + 1);
    while (!taken.insert(name).second) name += '_';
  }
  return columns;
}

absl::Status CheckColumnCount(size_t count) {
  if (count <= kMaxColumns) return absl::OkStatus();
  return InvalidArgument("it has more than ", kMaxColumns, " columns, which is the limit");
}

}  // namespace layertap
