#include "layertap/data/tables/json_lines.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/json.h"
#include "layertap/data/tables/text_file.h"

namespace layertap {
namespace {

constexpr int kRowsThatNameColumns = 1000;
constexpr int kMaxDepth = 64;

// Fills a row from the events of nlohmann's parser, which keep the digits of a number as written.
class RowBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit RowBuilder(TableRow& row) : row_(row) {}

  const std::string& fault() const { return fault_; }

  bool null() override { return Add({}); }
  bool boolean(bool value) override {
    return Add({.kind = Cell::Kind::kBoolean, .value = value ? "true" : "false"});
  }
  bool number_integer(int64_t value) override { return AddNumber(absl::StrCat(value)); }
  bool number_unsigned(uint64_t value) override { return AddNumber(absl::StrCat(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return AddNumber(text); }
  bool string(std::string& text) override {
    return Add({.kind = Cell::Kind::kText, .value = std::move(text)});
  }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(size_t /*size*/) override { return depth_ == 0 ? ++depth_ > 0 : Open("{"); }
  bool end_object() override { return Close('}'); }
  bool start_array(size_t /*size*/) override { return Open("["); }
  bool end_array() override { return Close(']'); }
  bool key(std::string& name) override {
    if (depth_ == 1) {
      row_.push_back({std::move(name)});
    } else {
      AddNested(JsonString(name) + ": ");
    }
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    fault_ = absl::StrCat("is not JSON at byte ", position);
    return false;
  }

 private:
  bool AddNumber(const std::string& text) {
    const bool whole = text.find_first_of(".eE") == std::string::npos;
    return Add({.kind = whole ? Cell::Kind::kInteger : Cell::Kind::kReal, .value = text});
  }

  bool Add(Cell cell) {
    if (depth_ == 0) return false;
    if (depth_ > 1) {
      AddNested(ToJson(cell));
    } else {
      row_.back().kind = cell.kind;
      row_.back().value = std::move(cell.value);
    }
    return true;
  }

  void AddNested(std::string_view text) {
    std::string& json = row_.back().value;
    const bool follows_value = json.back() != '[' && json.back() != '{' && json.back() != ' ';
    absl::StrAppend(&json, follows_value ? ", " : "", text);
  }

  bool Open(const char* bracket) {
    if (!Add({.kind = Cell::Kind::kNested, .value = bracket})) return false;
    if (++depth_ <= kMaxDepth) return true;
    fault_ = absl::StrCat("is nested deeper than the limit of ", kMaxDepth);
    return false;
  }

  bool Close(char bracket) {
    if (--depth_ > 0) row_.back().value += bracket;
    return true;
  }

  TableRow& row_;
  int depth_ = 0;
  std::string fault_ = "is no JSON object";
};

// Python's json module writes these words, which are not JSON.
constexpr std::pair<std::string_view, std::string_view> kPythonWords[] = {
    {"NaN", "null"}, {"Infinity", R"("inf")"}, {"-Infinity", R"("-inf")"}};

std::string WithoutPythonWords(std::string_view line) {
  std::string json;
  bool in_string = false;
  while (!line.empty()) {
    const auto* word = std::ranges::find_if(
        kPythonWords, [&](const auto& each) { return !in_string && line.starts_with(each.first); });
    const bool is_word = word != std::end(kPythonWords);
    const std::string_view piece = is_word ? word->first : line.substr(0, line[0] == '\\' ? 2 : 1);
    if (piece == "\"") in_string = !in_string;
    json += is_word ? word->second : piece;
    line.remove_prefix(piece.size());
  }
  return json;
}

class JsonLinesReader final : public TableReader {
 public:
  JsonLinesReader(TextFile file, std::string_view column)
      : file_(std::move(file)), column_(column) {}

  absl::Status FindColumns() {
    TableRow row;
    for (int i = 0; i < kRowsThatNameColumns; ++i) LAYERTAP_RETURN_IF_ERROR(Next(row).status());
    file_.Rewind();
    for (auto& [name, line] : last_lines_) line = 0;
    return absl::OkStatus();
  }

  const std::vector<std::string>& columns() const override { return columns_; }

  absl::StatusOr<bool> Next(TableRow& row) override {
    std::string_view line;
    int64_t number = 0;
    while (absl::StripAsciiWhitespace(line).empty()) {
      number = file_.line();
      LAYERTAP_ASSIGN_OR_RETURN(line, file_.Peek());
      if (line.empty()) return false;
      LAYERTAP_RETURN_IF_ERROR(file_.Take(line.size()));
    }
    std::string mended;
    if (absl::StrContains(line, "NaN") || absl::StrContains(line, "Infinity")) {
      line = mended = WithoutPythonWords(line);
    }
    row.clear();
    if (RowBuilder builder(row); !nlohmann::json::sax_parse(line, &builder)) {
      return InvalidArgument("line ", number, " ", builder.fault(),
                             "; a .jsonl table has one object on each line");
    }
    Respell(row);
    for (const Cell& cell : row) {
      const auto [last, is_new] = last_lines_.try_emplace(cell.column);
      if (is_new) columns_.push_back(cell.column);
      LAYERTAP_RETURN_IF_ERROR(CheckColumnCount(columns_.size()));
      if (std::exchange(last->second, number) == number)
        return InvalidArgument("line ", number, " has the key ", Quote(cell.column), " twice");
    }
    return true;
  }

 private:
  // Rows from several sources may write the wanted key in another letter case. The first counts.
  void Respell(TableRow& row) {
    const auto is_it = [&](const Cell& cell) { return IsSameName(cell.column, column_); };
    if (std::ranges::count_if(row, is_it) != 1) return;
    Cell& cell = *std::ranges::find_if(row, is_it);
    if (!spelling_) spelling_ = cell.column;
    cell.column = *spelling_;
  }

  TextFile file_;
  const std::string column_;
  std::optional<std::string> spelling_;
  std::vector<std::string> columns_;
  // For each column, the last line that had it.
  absl::flat_hash_map<std::string, int64_t> last_lines_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableReader>> OpenJsonLines(const std::string& path,
                                                           std::string_view column) {
  LAYERTAP_ASSIGN_OR_RETURN(TextFile file, TextFile::Open(path));
  auto reader = std::make_unique<JsonLinesReader>(std::move(file), column);
  LAYERTAP_RETURN_IF_ERROR(reader->FindColumns());
  return reader;
}

}  // namespace layertap
