#include "layertap/data/sources/earlier_listing.h"

#include <algorithm>

#include "layertap/data/image/decode.h"
#include "layertap/data/sources/tar.h"

namespace layertap {
EarlierListing::EarlierListing(const ItemList* items) : items_(items) {
  if (items == nullptr) return;
  for (int number = 0; number < std::ssize(items->sources()); ++number) {
    const Source& source = items->sources()[number];
    // A list may name an archive twice.
    if (source.kind == Source::Kind::kTar && !source.stamps.empty())
      archives_.try_emplace(source.root, Archive{number});
    if (source.kind == Source::Kind::kCells) tables_of_cells_.try_emplace(source.root);
  }
  const auto is_listed_table = [](const Source& source) {
    return source.table && source.table->stamp.size >= 0;
  };
  for (const Source& source : items->sources()) {
    if (source.kind == Source::Kind::kFiles && is_listed_table(source))
      tables_of_cells_.erase(source.table->path);
  }
  for (int32_t i = 0; i < items->size(); ++i) {
    const Item item = (*items)[i];
    const Source& source = items->sources()[item.source];
    if (source.table) {
      const auto rows = tables_of_cells_.find(source.table->path);
      if (rows != tables_of_cells_.end() && is_listed_table(source)) rows->second.push_back(i);
    } else if (source.kind == Source::Kind::kFiles && !HasImageName(item.key)) {
      unnamed_images_.push_back(DigestOf(item.stamp));
    } else if (source.kind == Source::Kind::kTar && !source.stamps.empty()) {
      Archive& archive = archives_[source.root];
      if (archive.source == item.source) archive.members.push_back(i);
    }
  }
  std::ranges::sort(unnamed_images_);
}

bool EarlierListing::WasImage(const Stamp& stamp) const {
  return std::ranges::binary_search(unnamed_images_, DigestOf(stamp));
}

std::optional<ItemList> EarlierListing::ListTar(Source& source) const {
  const auto found = archives_.find(source.root);
  if (found == archives_.end()) return std::nullopt;
  const auto& [number, members] = found->second;
  const Source& before = items_->sources()[number];
  if (before.stamps != source.stamps || before.member != source.member) return std::nullopt;
  // Damage stays, but a failure to read may pass.
  const Item last = members.empty() ? Item() : (*items_)[members.back()];
  if (last.problem && last.key.empty() && !last.problem->starts_with(kDamagedArchive))
    return std::nullopt;
  source.passed_over = before.passed_over;
  ItemList items;
  for (const int32_t member : members) items.Add((*items_)[member]);
  return items;
}

bool EarlierListing::AddCells(const TableOrigin& table, ItemList& items) const {
  const auto found = tables_of_cells_.find(table.path);
  if (found == tables_of_cells_.end() || found->second.empty()) return false;
  TableOrigin before = *items_->sources()[(*items_)[found->second[0]].source].table;
  before.base64 = false;
  if (before != table) return false;
  std::map<int, int> numbers;
  for (const int32_t position : found->second) {
    Item item = (*items_)[position];
    const auto [number, is_new] = numbers.try_emplace(item.source);
    if (is_new) number->second = items.AddSource(items_->sources()[item.source]);
    item.source = number->second;
    items.Add(item);
  }
  return true;
}

}  // namespace layertap
