// From the inputs that a user names to the list of items.
#ifndef LAYERTAP_DATA_SOURCES_LISTING_H_
#define LAYERTAP_DATA_SOURCES_LISTING_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/sources/item_list.h"

namespace layertap {

struct Listing {
  ItemList items;
  // Files that are plainly not images, and folders that a link leads to a second time.
  int64_t passed_over = 0;
  // Sorted hashes of the stamps of those that had to be opened.
  std::vector<uint64_t> other_files;
};

struct ListingOptions {
  // The job's result folder. Its own files are not counted as passed over.
  std::string output;
  // Of each sample in an archive, only the picture with this ending, in any letter case.
  std::string member;
  // As in JobOptions.
  std::string column;
  std::vector<std::string> box;
  std::string table_name;
  // What this release listed before. Files and archives that are unchanged since are not opened.
  const ItemList* earlier = nullptr;
  std::span<const uint64_t> earlier_other_files;
  // How many archives may be listed at once.
  int threads = 1;
  // Called for each file with the number of items so far. An error ends the listing.
  std::function<absl::Status(int64_t)> on_file = [](int64_t) { return absl::OkStatus(); };
};

// A tar archive, or one of a kind that is never opened, such as .zip.
bool IsArchiveName(std::string_view path);

// Each input is an image, a folder (recursive, sorted by the bytes of each path), a tar archive, a
// table, or a list of any of these (.txt, .lst). A file that is given twice counts once, unless it
// is lists or tables that repeat it. An input that is missing is an error.
//
// A file within an input that cannot be reached becomes an item with a `problem`. So does an
// archive that lies in a folder and is not named itself, but as many of those as pictures are an
// error.
absl::StatusOr<Listing> ListImages(const std::vector<std::string>& inputs,
                                   const ListingOptions& options = {});

// Each input is a table, a file with one text on each line (.txt), or a tar archive whose samples
// have a text that ends in `options.member`, by default txt. Any other input is an error.
absl::StatusOr<Listing> ListTexts(const std::vector<std::string>& inputs,
                                  const ListingOptions& options = {});

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_LISTING_H_
