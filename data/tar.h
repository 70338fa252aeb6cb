// Tar archives of images, such as WebDataset shards, read as streams.
#ifndef LAYERTAP_DATA_TAR_H_
#define LAYERTAP_DATA_TAR_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/listing.h"

namespace layertap {

// ".tar", also compressed with gzip, bzip2, xz or zstd.
bool IsTarName(std::string_view path);

// What the members of one WebDataset sample share: the name up to the base name's first dot.
std::string_view SampleKey(std::string_view member);

// Adds the images of the listing's source number `source`, in the archive's order. Where an archive
// is damaged, the images before that point are kept, and an item with a `problem` follows them.
absl::Status ListTar(int source, const ListingOptions& options, Listing& listing);

class TarStream;

// Reads listed members. It is fast when they are asked for in the archive's order.
class TarReader {
 public:
  TarReader();
  ~TarReader();

  // Fails if the archive no longer holds this item.
  absl::StatusOr<std::string> Read(const std::string& archive, const Item& item);

 private:
  std::unique_ptr<TarStream> stream_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_TAR_H_
