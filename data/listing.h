// From the inputs that a user names to the list of items.
#ifndef LAYERTAP_DATA_LISTING_H_
#define LAYERTAP_DATA_LISTING_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/item_list.h"

namespace layertap {

struct Listing {
  ItemList items;
  // Files that are plainly not images, and folders that a link leads to a second time.
  int64_t passed_over = 0;
  // How many of those are tar archives.
  int64_t archives_passed_over = 0;
};

struct ListingOptions {
  // A folder to stay out of: the job's own output.
  std::string excluded_folder;
  // Called for each file with the number of items so far. An error ends the listing.
  std::function<absl::Status(int64_t)> on_file = [](int64_t) { return absl::OkStatus(); };
};

// Each input is an image, a folder (recursive, sorted by the bytes of each path), a list of paths
// (.txt, .lst) or a tar archive. An input that is missing is an error. A file within one that
// cannot be reached becomes an item with a `problem`.
absl::StatusOr<Listing> ListImages(const std::vector<std::string>& inputs,
                                   const ListingOptions& options = {});

}  // namespace layertap

#endif  // LAYERTAP_DATA_LISTING_H_
