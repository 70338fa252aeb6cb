// What is particular to the listing of texts.
#ifndef LAYERTAP_DATA_SOURCES_TEXT_LISTING_H_
#define LAYERTAP_DATA_SOURCES_TEXT_LISTING_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/data/sources/item_list.h"
#include "layertap/data/sources/table_listing.h"

namespace layertap {

// For a column of texts: the cell is the text itself.
CellMeaning TextIn(const Cell& cell);

// As ListTar, for the members that end in `source.member`. A sample that has a picture and no such
// member gives a null.
absl::StatusOr<ItemList> ListCaptions(Source& source,
                                      const std::function<absl::Status(int64_t)>& on_member);

// Says what to give in place of this input.
absl::Status NoTextsIn(const std::string& path, bool is_folder);

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_TEXT_LISTING_H_
