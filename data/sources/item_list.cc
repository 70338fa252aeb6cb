#include "layertap/data/sources/item_list.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>
#include <utility>

#include "layertap/core/status_macros.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

constexpr std::array kOptionalFields = {&Item::cls, &Item::txt, &Item::problem};
// The tags before these are positions in kOptionalFields.
constexpr char kBoxTag = kOptionalFields.size();
constexpr char kFieldsTag = kBoxTag + 1;
constexpr char kNullTag = kFieldsTag + 1;

template <typename Value>
void Put(char tag, const Value& value, std::string& text) {
  (text += tag).append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <typename Value>
Value Get(const std::string& text, uint64_t& at) {
  Value value{};
  std::memcpy(&value, &text[at], sizeof value);
  at += sizeof value;
  return value;
}

}  // namespace

bool TableOrigin::operator==(const TableOrigin& other) const {
  const auto members = [](const TableOrigin& t) {
    return std::tie(t.path, t.shown_path, t.temporary, t.stamp, t.column, t.box, t.base64, t.texts);
  };
  return members(*this) == members(other);
}

std::string Source::PathOf(std::string_view key) const {
  return kind == Kind::kFiles ? PathIn(root, key) : root + "/" + std::string(key);
}

std::vector<std::string> Source::files() const {
  return kind == Kind::kTar ? std::vector{root} : arrays;
}

bool Source::HasChanged() const {
  const std::vector<std::string> paths = files();
  for (size_t i = 0; i < std::min(paths.size(), stamps.size()); ++i) {
    if (!StampOf(paths[i]).HasSizeAndTimesOf(stamps[i])) return true;
  }
  return false;
}

int ItemList::AddSource(Source source) {
  sources_.push_back(std::move(source));
  return sources_.size() - 1;
}

void ItemList::Add(const Item& item) {
  text_.append(item.key.substr(0, item.key.find('\0'))).push_back('\0');
  for (size_t tag = 0; tag < kOptionalFields.size(); ++tag) {
    const std::optional<std::string_view>& field = item.*kOptionalFields[tag];
    if (!field) continue;
    Put(static_cast<char>(tag), static_cast<uint32_t>(field->size()), text_);
    text_.append(*field);
  }
  if (item.box) Put(kBoxTag, *item.box, text_);
  if (item.fields) Put(kFieldsTag, *item.fields, text_);
  if (item.null) text_ += kNullTag;
  entries_.push_back({text_.size(), item.stamp, item.source, static_cast<uint32_t>(item.position)});
}

Item ItemList::operator[](int64_t index) const {
  const Entry& entry = entries_[index];
  const uint64_t begin = index == 0 ? 0 : entries_[index - 1].text_end;
  Item item = {entry.source, text_.data() + begin, entry.stamp, entry.position};
  for (uint64_t at = begin + item.key.size() + 1; at < entry.text_end;) {
    if (const char tag = text_[at++]; tag == kBoxTag) {
      item.box = Get<Box>(text_, at);
    } else if (tag == kFieldsTag) {
      item.fields = Get<Spool::Piece>(text_, at);
    } else if (tag == kNullTag) {
      item.null = true;
    } else {
      const auto length = Get<uint32_t>(text_, at);
      item.*kOptionalFields[tag] = std::string_view(text_).substr(at, length);
      at += length;
    }
  }
  return item;
}

std::string ItemList::ShownPath(const Item& item) const {
  const Source& source = sources_[item.source];
  if (source.kind == Source::Kind::kArrays || item.key.empty()) return source.shown_root;
  if (source.kind != Source::Kind::kFiles) return source.shown_root + "/" + std::string(item.key);
  return PathIn(source.shown_root, item.key);
}

absl::StatusOr<TableRow> ItemList::FieldsOf(const Item& item) const {
  if (!item.fields) return TableRow();
  LAYERTAP_ASSIGN_OR_RETURN(const std::string packed,
                            sources_[item.source].table->spool->Read(*item.fields));
  return UnpackRow(packed);
}

}  // namespace layertap
