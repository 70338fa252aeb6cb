#include "layertap/data/tables/lines.h"

#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/data/tables/text_file.h"

namespace layertap {
namespace {

class LinesReader final : public TableReader {
 public:
  explicit LinesReader(TextFile file) : file_(std::move(file)) {}

  const std::vector<std::string>& columns() const override { return columns_; }

  absl::StatusOr<bool> Next(TableRow& row) override {
    LAYERTAP_ASSIGN_OR_RETURN(const std::string_view line, file_.Peek());
    row.clear();
    if (line.empty()) return false;
    // Zeros are valid UTF-8, so such a file would give nonsense without an error.
    if (file_.line() == 1 && line.find('\0') != std::string_view::npos)
      return InvalidArgument("it has zeros in its first line, as UTF-16 has: save it as UTF-8");
    // Files that were joined have byte order marks in the middle too.
    const std::string_view text =
        absl::StripPrefix(line.substr(0, line.find_first_of("\r\n")), "\xef\xbb\xbf");
    row.push_back({.kind = Cell::Kind::kBytes, .value = std::string(text)});
    file_.Take(line.size()).IgnoreError();
    return true;
  }

 private:
  TextFile file_;
  const std::vector<std::string> columns_ = {""};
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableReader>> OpenLines(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(TextFile file, TextFile::Open(path));
  return std::make_unique<LinesReader>(std::move(file));
}

}  // namespace layertap
