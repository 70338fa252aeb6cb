// The inputs of a job, one item for each row that it may give.
#ifndef LAYERTAP_DATA_SOURCES_ITEM_LIST_H_
#define LAYERTAP_DATA_SOURCES_ITEM_LIST_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/image/box.h"
#include "layertap/data/stamp.h"
#include "layertap/data/tables/cell.h"
#include "layertap/data/tables/spool.h"

namespace layertap {

// The table that a source's items are rows of, and how it was read.
struct TableOrigin {
  // It leaves out `spool`.
  bool operator==(const TableOrigin& other) const;

  // Absolute.
  std::string path;
  std::string shown_path;
  // Whether a program wrote it for one job, so that `shown_path` names no file.
  bool temporary = false;
  // When it was listed. The source of vanished rows has none.
  Stamp stamp;
  // As the user wrote them. A file with one text on each line has no column.
  std::string column;
  std::vector<std::string> box;
  // Whether the cells of this source spell their bytes in base64.
  bool base64 = false;
  // Whether the cells are texts, which keep their blanks and may be empty.
  bool texts = false;
  // It holds Item::fields.
  std::shared_ptr<Spool> spool;
};

// Where a run of items comes from.
struct Source {
  // Files store these numbers: add new values at the end.
  enum class Kind {
    kFiles,   // `root` is a folder, and a key is a path below it.
    kTar,     // `root` is an archive, and a key is a member's name.
    kArrays,  // `root` is the first of `arrays`, and a key is a row's number.
    kCells,   // `root` is a table or a file of texts, and a key is a row's or line's number.
  };

  bool operator==(const Source&) const = default;
  // The absolute path of the item with this key. It names a file only for kFiles.
  std::string PathOf(std::string_view key) const;
  // The files that `stamps` belong to.
  std::vector<std::string> files() const;
  // Whether one of them differs from its stamp now, or is gone.
  bool HasChanged() const;

  Kind kind = Kind::kFiles;
  // Absolute.
  std::string root;
  // `root` as the user wrote it.
  std::string shown_root;
  // One absolute path for each of the model's inputs, in their order.
  std::vector<std::string> arrays;
  // Of the archive or of each array, when it was listed.
  std::vector<Stamp> stamps;
  // Of an archive: the ListingOptions::member that it was listed with, and how many of its members
  // gave no item.
  std::string member;
  int64_t passed_over = 0;
  // Always of kCells, and of kFiles if it is a table that names them.
  std::optional<TableOrigin> table;
};

struct Item {
  bool operator==(const Item&) const = default;

  // An index into ItemList::sources.
  int source = 0;
  std::string_view key;
  // A tar member has a size, a modification time and, for an inode, the offset of its bytes (0 if
  // it must be read from a stream). A table's cell has only a size, and an array's row has nothing.
  // For these, the stamps of the source tell whether they have changed.
  Stamp stamp;
  // The number of the tar member, or of the array's or table's row.
  int64_t position = 0;
  // The text of the tar sample's .cls and .txt members.
  std::optional<std::string_view> cls;
  std::optional<std::string_view> txt;
  // Why the listing could not reach it.
  std::optional<std::string_view> problem;
  // The part of the picture that the model gets.
  std::optional<Box> box;
  // The other columns of a table's row, as PackRow gives them.
  std::optional<Spool::Piece> fields;
  // Whether a table has no value where this text should be. It stands for the empty text.
  bool null = false;
};

// Holds millions of items in 49 bytes each, plus their text.
class ItemList {
 public:
  static constexpr int64_t kMaxItems = (int64_t{1} << 31) - 1;

  // Returns the source's index.
  int AddSource(Source source);
  // Copies the item's text, which must not lie in this list.
  void Add(const Item& item);

  const std::vector<Source>& sources() const { return sources_; }
  int64_t size() const { return entries_.size(); }
  // Its text is valid until the list changes.
  Item operator[](int64_t index) const;

  // The path to show for an item: "photos/a.jpg", "shard.tar/a.jpg", "data.parquet/7" or
  // "batch.npy".
  std::string ShownPath(const Item& item) const;
  // Empty for an item that is no table's row.
  absl::StatusOr<TableRow> FieldsOf(const Item& item) const;

 private:
  struct Entry {
    uint64_t text_end;
    Stamp stamp;
    int32_t source;
    uint32_t position;
  };

  std::vector<Source> sources_;
  std::deque<Entry> entries_;
  // For each item: its key, a zero, and then a tag and the bytes of each optional field. A text
  // starts with its length.
  std::string text_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_ITEM_LIST_H_
