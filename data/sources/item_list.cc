#include "layertap/data/sources/item_list.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "layertap/data/paths.h"

namespace layertap {
namespace {

constexpr std::array kOptionalFields = {&Item::cls, &Item::txt, &Item::problem};

}  // namespace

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
    const uint32_t length = field->size();
    text_.push_back(static_cast<char>(tag));
    text_.append(reinterpret_cast<const char*>(&length), sizeof length).append(*field);
  }
  entries_.push_back({text_.size(), item.stamp, item.source, static_cast<uint32_t>(item.position)});
}

Item ItemList::operator[](int64_t index) const {
  const Entry& entry = entries_[index];
  const uint64_t begin = index == 0 ? 0 : entries_[index - 1].text_end;
  Item item = {entry.source, text_.data() + begin, entry.stamp, entry.position};
  for (uint64_t at = begin + item.key.size() + 1; at < entry.text_end;) {
    uint32_t length = 0;
    std::memcpy(&length, &text_[at + 1], sizeof length);
    item.*kOptionalFields[text_[at]] =
        std::string_view(text_).substr(at + 1 + sizeof length, length);
    at += 1 + sizeof length + length;
  }
  return item;
}

std::string ItemList::ShownPath(const Item& item) const {
  const Source& source = sources_[item.source];
  if (source.kind == Source::Kind::kArrays || item.key.empty()) return source.shown_root;
  if (source.kind == Source::Kind::kTar) return source.shown_root + "/" + std::string(item.key);
  return PathIn(source.shown_root, item.key);
}

}  // namespace layertap
