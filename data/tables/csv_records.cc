#include "layertap/data/tables/csv_records.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "layertap/core/errors.h"

namespace layertap {

absl::StatusOr<CsvRecords> CsvRecords::Open(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const ParquetLibrary* arrow, LoadParquetLibrary());
  LAYERTAP_ASSIGN_OR_RETURN(TextFile file, TextFile::Open(path));
  return CsvRecords(std::move(file), *arrow);
}

void CsvRecords::Restart(char separator) {
  separator_ = separator;
  file_.Rewind();
}

void CsvRecords::ReadTexts(size_t column, bool keep_blanks, bool alone) {
  keeps_empty_records_ = true;
  keeps_blank_lines_ = alone;
  if (keep_blanks) column_with_blanks_ = column;
}

bool CsvRecords::IsBlank(std::string_view line) const {
  if (keeps_blank_lines_) return line[0] == '\r' || line[0] == '\n';
  return absl::StripAsciiWhitespace(line).empty() &&
         (!keeps_empty_records_ || line.find(separator_) == std::string_view::npos);
}

absl::StatusOr<bool> CsvRecords::Next(CsvRecord& record) {
  while (true) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::string_view line, file_.Peek());
    if (line.empty()) return false;
    if (IsBlank(line)) {
      // Python's csv module may end each line in CR CR LF.
      const bool is_rest = std::exchange(after_return_, false) && line == "\r\n";
      blank_lines_ += keeps_blank_lines_ && !is_rest;
      LAYERTAP_RETURN_IF_ERROR(file_.Take(line.size()));
      continue;
    }
    if (blank_lines_ > 0) {
      record = {.values = {CsvValue()}, .line = file_.line() - blank_lines_--};
      return true;
    }
    LAYERTAP_RETURN_IF_ERROR(Read(record));
    const auto is_filled = [](const CsvValue& value) { return !value.text.empty(); };
    if (keeps_empty_records_ || record.values.size() == 1 ||
        std::ranges::any_of(record.values, is_filled))
      return true;
  }
}

absl::Status CsvRecords::Read(CsvRecord& record) {
  record.line = file_.line();
  record.fault = absl::OkStatus();
  size_t used = 0;
  // A value in quotes may hold line ends, so the record is looked for in ever more lines.
  for (size_t beyond = 0; used == 0 && record.fault.ok();) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::string_view lines, file_.Peek(beyond));
    LAYERTAP_ASSIGN_OR_RETURN(used, Split(lines, record));
    if (used == 0 && (lines.size() <= beyond || beyond == kMaxLineBytes)) {
      record.fault.Update(
          InvalidArgument("line ", record.line, " opens a quote that never closes"));
    }
    beyond = std::min(2 * lines.size(), kMaxLineBytes);
  }
  if (!record.fault.ok()) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::string_view line, file_.Peek());
    LAYERTAP_ASSIGN_OR_RETURN(used, arrow_->split_csv(line, separator_, false, record.values));
    // Many programs write values between tabs as they are, so a quote is then only a character.
    if (separator_ == '\t') record.fault = absl::OkStatus();
  }
  LAYERTAP_ASSIGN_OR_RETURN(const std::string_view whole, file_.Peek(used > 0 ? used - 1 : 0));
  after_return_ = whole.ends_with('\r');
  record.fault.Update(file_.Take(used));
  record.padded.clear();
  for (auto& [text, quoted] : record.values) {
    const size_t size = text.size();
    if (!quoted && record.padded.size() != column_with_blanks_) absl::StripAsciiWhitespace(&text);
    record.padded.push_back(text.size() < size);
  }
  return absl::OkStatus();
}

// Returns the record's length, or 0 if it is not whole or has a fault. Arrow takes a quote after a
// blank for text, and joins what follows a closing quote to the value, so both are checked here.
absl::StatusOr<size_t> CsvRecords::Split(std::string_view text, CsvRecord& record) const {
  std::string tidied;
  size_t dropped = 0;
  while (true) {
    LAYERTAP_ASSIGN_OR_RETURN(const size_t used,
                              arrow_->split_csv(text, separator_, true, record.values));
    if (used == 0) return 0;
    size_t at = 0;
    size_t blanks = 0;
    for (const auto& [value, quoted] : record.values) {
      if (!quoted) {
        const size_t first = value.find_first_not_of(' ');
        if (separator_ != '\t' && first != std::string::npos && value[first] == '"') blanks = first;
        if (blanks > 0) break;
        at += value.size() + 1;
        continue;
      }
      const std::string written =
          absl::StrCat("\"", absl::StrReplaceAll(value, {{"\"", "\"\""}}), "\"");
      if (!text.substr(at).starts_with(written)) {
        record.fault = InvalidArgument("line ", record.line, " has a value that goes on after its ",
                                       "closing quote: write each quote within a value twice");
        return 0;
      }
      at += written.size() + 1;
    }
    if (blanks == 0) return used + dropped;
    tidied = absl::StrCat(text.substr(0, at), text.substr(at + blanks));
    text = tidied;
    dropped += blanks;
  }
}

}  // namespace layertap
