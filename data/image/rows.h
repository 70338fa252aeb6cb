// A picture that is read from the top, a few rows at a time, so that it need not be held whole.
#ifndef LAYERTAP_DATA_IMAGE_ROWS_H_
#define LAYERTAP_DATA_IMAGE_ROWS_H_

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "layertap/data/image/image.h"

namespace layertap {

// Call Shrink if at all, then Start, Read and Finish.
class PictureRows {
 public:
  // RGB pixels, in rows that are `stride` bytes apart.
  struct Band {
    const uint8_t* pixels;
    int64_t stride;
  };

  virtual ~PictureRows() = default;

  // Of the upright picture.
  int64_t width() const { return turn_.transposed ? rows_ : columns_; }
  int64_t height() const { return turn_.transposed ? columns_ : rows_; }
  // What makes the stored rows upright.
  const Turn& turn() const { return turn_; }
  // As Image::adjusted.
  virtual bool adjusted() const { return false; }

  // Makes the picture smaller if its decoder can, but no smaller than this, as Pillow's `draft`.
  virtual void Shrink(int64_t /*width*/, int64_t /*height*/) {}
  // Says which of the stored columns will be read.
  virtual absl::Status Start(int64_t first_column, int64_t columns) = 0;
  // Those columns of some stored rows, until the next call. No call starts above an earlier one.
  virtual absl::StatusOr<Band> Read(int64_t first_row, int64_t rows) = 0;
  // Fails if the rest of the file is damaged.
  virtual absl::Status Finish() { return absl::OkStatus(); }

 protected:
  // As stored.
  int64_t columns_ = 0;
  int64_t rows_ = 0;
  Turn turn_;
};

// The rows of a decoded picture, which it holds if `Held` is Image, and borrows if a reference.
template <typename Held>
class ImageRows final : public PictureRows {
 public:
  explicit ImageRows(Held image) : image_(std::forward<Held>(image)) {
    columns_ = image_.width();
    rows_ = image_.height();
  }

  bool adjusted() const override { return image_.adjusted(); }
  absl::Status Start(int64_t first_column, int64_t /*columns*/) override {
    first_column_ = first_column;
    return absl::OkStatus();
  }
  absl::StatusOr<Band> Read(int64_t first_row, int64_t /*rows*/) override {
    return Band{image_.row(first_row) + 3 * first_column_, image_.stride()};
  }

 private:
  Held image_;
  int64_t first_column_ = 0;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_ROWS_H_
