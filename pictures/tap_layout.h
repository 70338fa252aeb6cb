// How each of an extractor's outputs is shown.
#ifndef LAYERTAP_PICTURES_TAP_LAYOUT_H_
#define LAYERTAP_PICTURES_TAP_LAYOUT_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"
#include "layertap/pictures/geometry.h"

namespace layertap::pictures {

struct TapLayout {
  enum class Kind {
    kVector,
    kMap,
    // The class token's attention to each patch. Its channels are the heads.
    kAttention,
  };

  int64_t cells() const { return grid[0].cells * grid[1].cells; }
  // Appends one photo's cells to `kept`, row by row, each with its channels together.
  void Keep(std::span<const float> row, std::vector<float>& kept) const;

  std::string name;
  Kind kind = Kind::kVector;
  // A vector has one cell.
  CellGrid grid;
  int64_t channels = 0;
  // Where a number lies in one photo's row of the output, after WithShownAttention.
  int64_t offset = 0;
  int64_t cell_stride = 0;
  int64_t channel_stride = 1;
};

// One for each output of `extractor`, which has one input of images. Fails for an output whose
// positions are not known.
absl::StatusOr<std::vector<TapLayout>> LayOutTaps(const Model& extractor);

// `extractor`, with only the class token's row of each attention. The whole grows with the square
// of a photo's area.
absl::StatusOr<Model> WithShownAttention(const Model& extractor);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_TAP_LAYOUT_H_
