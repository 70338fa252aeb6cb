// Lists and reads texts for the tests, and prints a line of JSON for each:
//
//   texts_tool COLUMN MEMBER INPUT...
//
// A line is the text, null, or a list with the reason for which it would be skipped.
#include <iostream>
#include <string>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/data/json.h"
#include "layertap/data/sources/listing.h"
#include "layertap/data/sources/table_cells.h"
#include "layertap/data/sources/tar.h"

namespace layertap {
namespace {

absl::Status Run(const std::vector<std::string>& inputs, const ListingOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(const Listing listing, ListTexts(inputs, options));
  CellReader cells;
  TarReader tar;
  for (int64_t i = 0; i < listing.items.size(); ++i) {
    const Item item = listing.items[i];
    const Source& source = listing.items.sources()[item.source];
    if (item.problem) {
      std::cout << "[" << JsonString(*item.problem) << "]\n";
    } else if (item.null) {
      std::cout << "null\n";
    } else {
      LAYERTAP_ASSIGN_OR_RETURN(const std::string text,
                                source.table ? cells.Read(source, item) : tar.Read(source, item));
      if (std::ssize(text) != item.stamp.size) return Internal("it was listed with another size");
      std::cout << JsonString(text) << "\n";
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace layertap

int main(int count, char** arguments) {
  if (count < 4) return 2;
  const absl::Status status = layertap::Run({arguments + 3, arguments + count},
                                            {.member = arguments[2], .column = arguments[1]});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
