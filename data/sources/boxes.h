// Boxes from a table's columns, and the order that lets a photo be decoded once for all of them.
#ifndef LAYERTAP_DATA_SOURCES_BOXES_H_
#define LAYERTAP_DATA_SOURCES_BOXES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/image/box.h"
#include "layertap/data/sources/item_list.h"
#include "layertap/data/tables/cell.h"

namespace layertap {

// The table's names for `wanted`, which is empty or names a left, top, right and bottom.
absl::StatusOr<std::vector<std::string>> FindBoxColumns(const std::vector<std::string>& columns,
                                                        const std::vector<std::string>& wanted);

// The edges are rounded as in Pillow's crop. An error is the reason for skipping the row.
// `has_semicolons` is as in TableReader.
absl::StatusOr<Box> BoxOf(const TableRow& row, const std::vector<std::string>& columns,
                          bool has_semicolons);

// Whether the two items are boxes of one file.
bool ShareAPhoto(const Item& a, const Item& b);

inline constexpr int kMaxOpenPhotos = 16;

// Reorders positions in `items`, so that a file's boxes follow its first at steps of at most
// `open_photos`, or kMaxOpenPhotos. So many photos take turns, which lets as many threads decode.
// All other items keep their order.
std::vector<int32_t> PhotoByPhoto(const ItemList& items, std::vector<int32_t> positions,
                                  int open_photos);

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_BOXES_H_
