// What the last listing found out by opening files, so that unchanged ones need not be opened
// again.
#ifndef LAYERTAP_DATA_SOURCES_EARLIER_LISTING_H_
#define LAYERTAP_DATA_SOURCES_EARLIER_LISTING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "layertap/data/digest.h"
#include "layertap/data/sources/item_list.h"

namespace layertap {

class EarlierListing {
 public:
  // `items` may be null, and else must outlive this object.
  explicit EarlierListing(const ItemList* items);

  // Whether a file with this stamp and without an image's name was taken for an image.
  bool WasImage(const Stamp& stamp) const;
  // What ListTar gives, if the archive is unchanged.
  std::optional<ItemList> ListTar(Source& source) const;
  // Adds what ListTable would, if the table is unchanged and names no files. False if not.
  bool AddCells(const TableOrigin& table, ItemList& items) const;

 private:
  struct Archive {
    int source;
    // Positions in the list.
    std::vector<int32_t> members;
  };

  const ItemList* items_;
  // Sorted.
  std::vector<Digest> unnamed_images_;
  // By their roots.
  std::map<std::string_view, Archive> archives_;
  // The positions of each table's rows, by its path.
  std::map<std::string_view, std::vector<int32_t>> tables_of_cells_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_EARLIER_LISTING_H_
