// Where a stream gets its items' bytes.
#ifndef LAYERTAP_STREAM_READER_H_
#define LAYERTAP_STREAM_READER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/npy.h"
#include "layertap/data/sources/item_list.h"
#include "layertap/data/sources/table_cells.h"
#include "layertap/data/sources/tar.h"
#include "layertap/stream/recipe.h"
#include "layertap/stream/shared_photos.h"

namespace layertap {

class Reader {
 public:
  // Gives one content for each input of the model. Any thread may call it, once.
  using Fetch = std::function<absl::StatusOr<std::vector<Content>>()>;

  virtual ~Reader() = default;

  virtual int64_t size() const = 0;
  // For messages.
  virtual std::string NameOf(int64_t item) const = 0;
  // Does the part of the reading that must happen in order. One thread at a time calls it, for each
  // item in turn.
  virtual Fetch Start(int64_t item) = 0;
};

// Reads a whole file, for a model with one input.
Reader::Fetch FetchFile(std::string path);

// Reads files, tar members, tables' cells and rows of arrays. An item fails with kAborted if its
// file has changed since it was listed.
class ListReader final : public Reader {
 public:
  // `positions` are in `items`, and both must outlive the reader. Arrays are converted for `ports`.
  ListReader(const ItemList& items, std::span<const int32_t> positions, std::vector<Port> ports)
      : items_(items), positions_(positions), ports_(std::move(ports)) {}

  int64_t size() const override { return std::ssize(positions_); }
  std::string NameOf(int64_t item) const override;
  Fetch Start(int64_t item) override;

 private:
  Fetch StartWhole(const Item& listed);
  Fetch StartRow(const Source& source, const Item& item);

  const ItemList& items_;
  std::span<const int32_t> positions_;
  std::vector<Port> ports_;
  TarReader tar_;
  CellReader cells_;
  SharedPhotos photos_{items_, positions_};
  int arrays_source_ = -1;
  std::shared_ptr<const absl::StatusOr<std::vector<NpyArray>>> arrays_;
};

}  // namespace layertap

#endif  // LAYERTAP_STREAM_READER_H_
