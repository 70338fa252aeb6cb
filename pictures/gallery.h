// A few photos with their features, all in memory.
#ifndef LAYERTAP_PICTURES_GALLERY_H_
#define LAYERTAP_PICTURES_GALLERY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"
#include "layertap/pictures/tap_layout.h"
#include "layertap/pictures/view_options.h"

namespace layertap::pictures {

// Of all photos and maps, each at the size that the model saw.
inline constexpr int64_t kMaxPixels = int64_t{1} << 28;

struct Gallery {
  struct Photo {
    std::string path;
    // The pixels that the model saw.
    std::string url;
    int height = 0;
    int width = 0;
  };
  struct Tap {
    // At the model's usual size. Its name, kind and channels hold for every photo.
    TapLayout layout;
    // For each photo.
    std::vector<CellGrid> grids;
    // [cells, channels], with the cells of one photo after another.
    std::vector<float> values;
    // Each photo's first cell, and then the number of all cells.
    std::vector<int64_t> starts = {0};
  };

  // Whether each photo has its own size.
  bool sizes_vary = false;
  std::vector<Photo> photos;
  std::vector<Tap> taps;
  SkippedInputs skipped;
};

// `extractor` has a preprocessing of pictures. It fails as MakePage does.
absl::StatusOr<Gallery> MakeGallery(const Model& extractor, const ViewOptions& options);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_GALLERY_H_
