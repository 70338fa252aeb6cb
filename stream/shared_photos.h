// Lets the boxes of one photo share its reading and its decoding.
#ifndef LAYERTAP_STREAM_SHARED_PHOTOS_H_
#define LAYERTAP_STREAM_SHARED_PHOTOS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/sources/item_list.h"
#include "layertap/stream/recipe.h"

namespace layertap {

// A photo is held until its last box is prepared, and no longer. Its boxes share it if they come in
// the order of PhotoByPhoto, or if they are adjacent rows of a table that hold the same bytes.
class SharedPhotos {
 public:
  // As Reader::Fetch.
  using Fetch = std::function<absl::StatusOr<std::vector<Content>>()>;

  // The arguments are those of the ListReader.
  SharedPhotos(const ItemList& items, std::span<const int32_t> positions)
      : items_(items), positions_(positions) {}

  // As Reader::Start, for an item that has a box. `whole` would fetch its picture as a std::string.
  Fetch Start(int64_t item, Fetch whole);

 private:
  class Reading;

  const ItemList& items_;
  std::span<const int32_t> positions_;
  // By the item that is its next box.
  std::map<int64_t, std::shared_ptr<Reading>> awaited_;
  std::shared_ptr<Photo> last_cell_;
};

}  // namespace layertap

#endif  // LAYERTAP_STREAM_SHARED_PHOTOS_H_
