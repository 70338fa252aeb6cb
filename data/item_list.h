// The inputs of a job, one item for each row that it may give.
#ifndef LAYERTAP_DATA_ITEM_LIST_H_
#define LAYERTAP_DATA_ITEM_LIST_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layertap {

// Where a run of items comes from.
struct Source {
  // Files store these numbers: add new values at the end.
  enum class Kind {
    kFiles,   // `root` is a folder, and a key is a path below it.
    kTar,     // `root` is an archive, and a key is a member's name.
    kArrays,  // `root` is the first of `arrays`, and a key is a row's number.
  };

  bool operator==(const Source&) const = default;

  Kind kind = Kind::kFiles;
  // Absolute.
  std::string root;
  // `root` as the user wrote it.
  std::string shown_root;
  // One absolute path for each of the model's inputs, in their order.
  std::vector<std::string> arrays;
};

struct Item {
  bool operator==(const Item&) const = default;

  // An index into ItemList::sources.
  int source = 0;
  std::string_view key;
  // With the key, these tell whether an item has changed. The size is -1 for an item that the
  // listing could not reach.
  int64_t size = -1;
  int64_t modified_ns = 0;
  // The number of the tar member or of the array's row.
  int64_t position = 0;
  // The text of the tar sample's .cls and .txt members.
  std::optional<std::string_view> cls;
  std::optional<std::string_view> txt;
  // Why the listing could not reach it.
  std::optional<std::string_view> problem;
};

// Holds millions of items in 33 bytes each, plus their text.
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

  // The path to show for an item: "photos/a.jpg", "shard.tar/a.jpg" or "batch.npy".
  std::string ShownPath(const Item& item) const;

 private:
  struct Entry {
    uint64_t text_end;
    int64_t size;
    int64_t modified_ns;
    int32_t source;
    uint32_t position;
  };

  std::vector<Source> sources_;
  std::deque<Entry> entries_;
  // For each item: its key, a zero, and then a tag, a length and the text of each optional field.
  std::string text_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_ITEM_LIST_H_
