#include "layertap/data/tables/csv.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/number_text.h"
#include "layertap/data/tables/csv_records.h"

namespace layertap {
namespace {

constexpr std::string_view kSeparators = ",;\t|";
// The header is among the first so many rows that are not empty.
constexpr int kMaxHeaderRow = 100;

int64_t FilledValues(const CsvRecord& record) {
  return std::ranges::count_if(record.values, [](const CsvValue& v) { return !v.text.empty(); });
}

struct Header {
  bool IsBetterThan(const Header& other) const {
    return std::tie(has_column, names) > std::tie(other.has_column, other.names);
  }

  char separator = ',';
  int64_t line = 0;
  bool has_column = false;
  int64_t names = 0;
};

absl::StatusOr<Header> FindHeader(CsvRecords& records, std::string_view column, char separator) {
  records.Restart(separator);
  Header best = {separator};
  CsvRecord record;
  // A row that holds nothing but the column's name may be a title, so the search goes on.
  for (int row = 0; row < kMaxHeaderRow && !(best.has_column && best.names > 1); ++row) {
    const absl::StatusOr<bool> more = records.Next(record);
    // A wrong separator may make nonsense of a row. With the right one, the error comes again.
    if (!more.ok() && best.line == 0) return more.status();
    if (!more.value_or(false)) break;
    const auto is_it = [&](const CsvValue& value) { return IsSameName(value.text, column); };
    const Header header = {separator, record.line,
                           !column.empty() && std::ranges::any_of(record.values, is_it),
                           FilledValues(record)};
    if (header.IsBetterThan(best)) best = header;
  }
  return best;
}

// Sorting a sheet may take its header down among the rows, which must not pass for titles then.
bool CouldBeARow(const CsvRecord& record, const Header& header) {
  if (record.values[0].text.starts_with('#')) return false;
  return (header.names > 1 && FilledValues(record) >= header.names) ||
         std::ranges::any_of(record.values, HasImageName, &CsvValue::text);
}

class CsvReader final : public TableReader {
 public:
  explicit CsvReader(CsvRecords records) : records_(std::move(records)) {}

  absl::Status ReadHeader(const Header& header, const TableUse& use) {
    const auto is_it = [&](const CsvValue& value) { return IsSameName(value.text, use.column); };
    records_.Restart(header.separator);
    while (record_.line < header.line) {
      LAYERTAP_ASSIGN_OR_RETURN(const bool more, records_.Next(record_));
      if (!more) return absl::AbortedError("it has changed while it was read");
      if (record_.line < header.line && header.has_column && CouldBeARow(record_, header)) {
        return InvalidArgument("line ", record_.line,
                               " could be a row, but the header is below it, ", "on line ",
                               header.line, ": remove that line, or move the header up");
      }
      // A text may hold a separator and the column's name.
      if (record_.line < header.line && header.has_column && use.texts &&
          std::ranges::any_of(record_.values, is_it)) {
        return InvalidArgument("line ", record_.line, " or line ", header.line, " could be the ",
                               "header: remove the first, or put quotes round the second");
      }
    }
    LAYERTAP_RETURN_IF_ERROR(record_.fault);
    for (const CsvValue& value : record_.values) {
      columns_.emplace_back(absl::StripAsciiWhitespace(value.text));
      if (!columns_.back().empty()) width_ = columns_.size();
    }
    names_ = UniqueNames(columns_);
    if (header.has_column) unseen_column_ = use.column;
    if (const auto name = FindColumn(columns_, use.column); use.texts && name.ok()) {
      const size_t at = std::ranges::find(columns_, *name) - columns_.begin();
      // Where the header has blanks round its names, they are only layout.
      records_.ReadTexts(at, std::ranges::count(record_.padded, true) == 0, columns_.size() == 1);
      texts_ = true;
    }
    return absl::OkStatus();
  }

  const std::vector<std::string>& columns() const override { return columns_; }
  bool has_semicolons() const override { return records_.separator() == ';'; }

  absl::StatusOr<bool> Next(TableRow& row) override {
    LAYERTAP_ASSIGN_OR_RETURN(const bool more, records_.Next(record_));
    if (!more) return false;
    LAYERTAP_RETURN_IF_ERROR(CheckRecord());
    LAYERTAP_RETURN_IF_ERROR(CheckFirstRow());
    row.clear();
    for (size_t i = 0; i < std::min(record_.values.size(), names_.size()); ++i) {
      std::string& text = record_.values[i].text;
      if (!text.empty() || !columns_[i].empty())
        row.push_back({names_[i], Cell::Kind::kText, std::move(text)});
    }
    return true;
  }

 private:
  // A value too many or too few would put the others under the wrong names.
  absl::Status CheckRecord() const {
    LAYERTAP_RETURN_IF_ERROR(record_.fault);
    const std::vector<CsvValue>& values = record_.values;
    size_t count = values.size();
    while (count > names_.size() && values[count - 1].text.empty()) --count;
    if (count < width_ || count > names_.size()) {
      return InvalidArgument(
          "line ", record_.line, " has ", Counted(count, "value"), ", and the header has ", width_,
          count < width_ ? ": give each column a value, if only an empty one"
                         : ": put quotes round a value that holds the separator");
    }
    for (const auto& [text, quoted] : values) {
      if (records_.separator() == '\t' && quoted &&
          text.find_first_of("\r\n") != std::string::npos &&
          std::cmp_greater_equal(std::ranges::count(text, '\t') + 1, width_)) {
        return InvalidArgument("line ", record_.line,
                               " opens a quote that closes on a later line, ",
                               "and the lines between could be rows: save the table as CSV");
      }
    }
    return absl::OkStatus();
  }

  // A title may name the column too, and the true header would then pass for the first row.
  absl::Status CheckFirstRow() {
    const std::string column = std::exchange(unseen_column_, "");
    const auto is_it = [&](const CsvValue& value) { return IsSameName(value.text, column); };
    if (column.empty() || std::ranges::none_of(record_.values, is_it)) return absl::OkStatus();
    const auto at =
        std::ranges::find_if(columns_,
                             [&](const std::string& name) { return IsSameName(name, column); }) -
        columns_.begin();
    // Where the column holds a picture or another text, the word is only a label.
    if (at < std::ssize(record_.values) &&
        (texts_ ? !is_it(record_.values[at]) : HasImageName(record_.values[at].text)))
      return absl::OkStatus();
    return InvalidArgument("line ", record_.line, " names the column ", Quote(column),
                           " like the row above it: remove the one that is not the header");
  }

  CsvRecords records_;
  CsvRecord record_;
  // The wanted column, until the first row has been read.
  std::string unseen_column_;
  std::vector<std::string> columns_;
  // As the cells have them.
  std::vector<std::string> names_;
  // Up to the last column that has a name.
  size_t width_ = 0;
  bool texts_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableReader>> OpenCsv(const std::string& path, const TableUse& use,
                                                     char usual_separator) {
  const std::string_view column = use.column;
  LAYERTAP_ASSIGN_OR_RETURN(CsvRecords records, CsvRecords::Open(path));
  LAYERTAP_ASSIGN_OR_RETURN(Header best, FindHeader(records, column, usual_separator));
  for (const char separator : kSeparators) {
    if (separator == usual_separator) continue;
    const absl::StatusOr<Header> header = FindHeader(records, column, separator);
    if (header.ok() && header->IsBetterThan(best)) best = *header;
  }
  auto reader = std::make_unique<CsvReader>(std::move(records));
  LAYERTAP_RETURN_IF_ERROR(reader->ReadHeader(best, use));
  return reader;
}

}  // namespace layertap
