#include "layertap/data/sources/table_listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <map>
#include <optional>
#include <system_error>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/paths.h"
#include "layertap/data/sources/boxes.h"
#include "layertap/data/sources/path_list.h"
#include "layertap/data/sources/table_cells.h"
#include "layertap/data/tables/formats.h"

namespace layertap {
namespace {

constexpr size_t kMaxFieldBytes = 64 << 20;

CellMeaning Useless(std::string why) {
  return {.kind = CellMeaning::Kind::kUseless, .problem = std::move(why)};
}

class TableLister {
 public:
  TableLister(const TableOrigin& table, CellMeaning (*meaning_of)(const Cell&), ItemList& items)
      : table_(table), meaning_of_(meaning_of), items_(items) {
    if (table.temporary) base_ = "";
  }

  absl::Status List(const std::function<absl::Status(int64_t)>& on_row) {
    LAYERTAP_RETURN_IF_ERROR(InTable(Open()));
    TableRow row;
    for (int64_t number = 0;; ++number) {
      LAYERTAP_RETURN_IF_ERROR(on_row(items_.size()));
      const absl::StatusOr<bool> more = reader_->Next(row);
      if (!more.value_or(false)) return InTable(more.status());
      LAYERTAP_RETURN_IF_ERROR(Add(number, row));
    }
  }

 private:
  absl::Status InTable(const absl::Status& status) const {
    return WithContext(status, Quote(table_.shown_path));
  }

  absl::Status Open() {
    LAYERTAP_ASSIGN_OR_RETURN(reader_, OpenTable(table_.temporary ? table_.path : table_.shown_path,
                                                 {.column = table_.column, .texts = table_.texts}));
    if (IsLinesName(table_.path)) return absl::OkStatus();
    LAYERTAP_ASSIGN_OR_RETURN(column_, FindColumn(reader_->columns(), table_.column));
    LAYERTAP_ASSIGN_OR_RETURN(box_columns_, FindBoxColumns(reader_->columns(), table_.box));
    return absl::OkStatus();
  }

  absl::Status Add(int64_t number, TableRow& row) {
    Cell cell;
    if (const auto found = std::ranges::find(row, column_, &Cell::column); found != row.end()) {
      cell = std::move(*found);
      row.erase(found);
    }
    CellMeaning meaning = cell.value.empty() && !table_.texts
                              ? Useless(absl::StrCat("the cell of ", Quote(column_), " is empty"))
                              : meaning_of_(cell);
    Item item = {.position = number, .null = meaning.kind == CellMeaning::Kind::kNull};
    std::string key = absl::StrCat(number);
    if (meaning.kind == CellMeaning::Kind::kPath) {
      key = std::move(cell.value);
      LAYERTAP_RETURN_IF_ERROR(FindFile(key, item, meaning.problem));
    } else {
      item.source = SourceOfCells(meaning.kind == CellMeaning::Kind::kBase64Content);
      item.stamp.size = meaning.bytes;
    }
    item.key = key;
    if (!box_columns_.empty()) {
      const absl::StatusOr<Box> box = BoxOf(row, box_columns_, reader_->has_semicolons());
      if (box.ok()) item.box = *box;
      if (meaning.problem.empty()) meaning.problem = box.status().message();
    }
    if (!meaning.problem.empty()) item.problem = meaning.problem;
    if (!column_.empty()) LAYERTAP_RETURN_IF_ERROR(KeepFields(row, item));
    items_.Add(item);
    return absl::OkStatus();
  }

  absl::Status KeepFields(const TableRow& row, Item& item) {
    const std::string fields = PackRow(row);
    if (fields.size() > kMaxFieldBytes) {
      return InTable(InvalidArgument("the other columns of row ", item.position,
                                     " hold more than the limit of 64 MiB"));
    }
    LAYERTAP_ASSIGN_OR_RETURN(item.fields, table_.spool->Add(fields));
    return absl::OkStatus();
  }

  absl::Status FindFile(std::string& key, Item& item, std::string& problem) {
    const auto base = [&] { return std::string(base_.value_or(FolderOf(table_.shown_path))); };
    if (key.find('\\') != std::string::npos && !Exists(PathIn(base(), key)))
      std::ranges::replace(key, '\\', '/');
    if (!base_) {
      LAYERTAP_ASSIGN_OR_RETURN(base_, BaseOfPath(table_.shown_path, key));
    }
    const std::string folder = base();
    const auto [source, is_new] = file_sources_.try_emplace(folder);
    if (is_new)
      source->second =
          items_.AddSource({.root = AbsolutePath(folder), .shown_root = folder, .table = table_});
    item.source = source->second;
    struct stat status{};
    if (stat(PathIn(folder, key).c_str(), &status) != 0) {
      problem = "cannot find the file: " + std::generic_category().message(errno);
    } else if (!S_ISREG(status.st_mode)) {
      problem = "it is not a file, and a table's row names one";
    } else {
      item.stamp = StampOf(status);
    }
    return absl::OkStatus();
  }

  int SourceOfCells(bool base64) {
    const auto [source, is_new] = cell_sources_.try_emplace(base64);
    if (is_new) {
      Source cells = {.kind = Source::Kind::kCells,
                      .root = table_.path,
                      .shown_root = table_.shown_path,
                      .table = table_};
      cells.table->base64 = base64;
      source->second = items_.AddSource(std::move(cells));
    }
    return source->second;
  }

  const TableOrigin& table_;
  CellMeaning (*meaning_of_)(const Cell&);
  ItemList& items_;
  std::unique_ptr<TableReader> reader_;
  std::string column_;
  std::vector<std::string> box_columns_;
  // Where relative paths start, once one of them has been found.
  std::optional<std::string_view> base_;
  std::map<std::string, int> file_sources_;
  std::map<bool, int> cell_sources_;
};

}  // namespace

CellMeaning PictureIn(const Cell& cell) {
  // A shorter name could spell the start of a picture by chance.
  constexpr size_t kShortestBase64 = 40;
  const std::string& value = cell.value;
  if (cell.kind == Cell::Kind::kBytes) return {.bytes = std::ssize(value)};
  if (cell.kind == Cell::Kind::kNested)
    return Useless("the cell is a list or an object, not a path");
  if (value.size() >= kShortestBase64) {
    const std::optional<std::string> bytes = FromBase64(value);
    if (bytes && LooksLikeImage(*bytes))
      return {.kind = CellMeaning::Kind::kBase64Content, .bytes = std::ssize(*bytes)};
  }
  if (value.starts_with("http://") || value.starts_with("https://"))
    return Useless("the cell is a web address: download the picture, and give its path");
  if (value.size() >= PATH_MAX || value.find('\0') != std::string::npos)
    return Useless("the cell is neither a path nor a picture in base64");
  return {.kind = CellMeaning::Kind::kPath};
}

absl::Status ListTable(const TableOrigin& table, CellMeaning (*meaning_of)(const Cell&),
                       const std::function<absl::Status(int64_t)>& on_row, ItemList& items) {
  return TableLister(table, meaning_of, items).List(on_row);
}

}  // namespace layertap
