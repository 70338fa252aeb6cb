#include "layertap/data/sources/earlier_listing.h"

#include <algorithm>

#include "layertap/data/image/decode.h"

namespace layertap {
namespace {

Digest DigestOf(const Stamp& stamp) {
  return layertap::DigestOf({reinterpret_cast<const char*>(&stamp), sizeof stamp});
}

}  // namespace

EarlierListing::EarlierListing(const ItemList* items) : items_(items) {
  for (int32_t i = 0; items != nullptr && i < items->size(); ++i) {
    const Item item = (*items)[i];
    const Source& source = items->sources()[item.source];
    if (source.kind == Source::Kind::kFiles && !HasImageName(item.key)) {
      unnamed_images_.push_back(DigestOf(item.stamp));
    } else if (source.kind == Source::Kind::kTar && !source.stamps.empty()) {
      // A list may name an archive twice.
      std::vector<int32_t>& members = archives_[source.root];
      if (members.empty() || (*items)[members[0]].source == item.source) members.push_back(i);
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
  const Item last = (*items_)[found->second.back()];
  const Source& before = items_->sources()[last.source];
  if (last.key.empty() || before.stamps != source.stamps || before.member != source.member) {
    return std::nullopt;
  }
  source.passed_over = before.passed_over;
  ItemList items;
  for (const int32_t member : found->second) items.Add((*items_)[member]);
  return items;
}

}  // namespace layertap
