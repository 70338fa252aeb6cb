// The rows of a table as items, each with the table's other columns.
#ifndef LAYERTAP_DATA_SOURCES_TABLE_LISTING_H_
#define LAYERTAP_DATA_SOURCES_TABLE_LISTING_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "layertap/data/sources/item_list.h"
#include "layertap/data/tables/cell.h"

namespace layertap {

// What the cell in a table's column of inputs turns out to be.
struct CellMeaning {
  enum class Kind { kPath, kContent, kBase64Content, kNull, kUseless };

  Kind kind = Kind::kContent;
  // Of the content.
  int64_t bytes = 0;
  // Why it is useless.
  std::string problem;
};

// For a column of pictures: a path, or the bytes of a file, which text may spell in base64.
CellMeaning PictureIn(const Cell& cell);

// Adds an item for each row of `table`, with a `problem` if its cell or its box is useless. So is
// an empty cell, unless the cells are texts. `on_row` gets the number of items so far, and
// its error ends the listing. So does a table that is damaged or ambiguous.
absl::Status ListTable(const TableOrigin& table, CellMeaning (*meaning_of)(const Cell&),
                       const std::function<absl::Status(int64_t)>& on_row, ItemList& items);

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_TABLE_LISTING_H_
