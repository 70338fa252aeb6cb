// The pictures of a tar archive, each with the labels of its WebDataset sample.
#ifndef LAYERTAP_DATA_SOURCES_TAR_LISTING_H_
#define LAYERTAP_DATA_SOURCES_TAR_LISTING_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "layertap/data/sources/item_list.h"

namespace layertap {

// The items come in the archive's order, and `source.passed_over` is set. Where an archive is
// damaged, the pictures before that point are kept, and an item with a `problem` and no key follows
// them. `on_member` gets the number of items so far, and its error ends the listing.
absl::StatusOr<ItemList> ListTar(Source& source,
                                 const std::function<absl::Status(int64_t)>& on_member);

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_TAR_LISTING_H_
