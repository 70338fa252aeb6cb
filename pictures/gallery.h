// A few photos with their features, all in memory.
#ifndef LAYERTAP_PICTURES_GALLERY_H_
#define LAYERTAP_PICTURES_GALLERY_H_

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/option_names.h"
#include "layertap/job/extractor.h"
#include "layertap/parallel/executor.h"
#include "layertap/pictures/tap_layout.h"

namespace layertap::pictures {

inline constexpr int64_t kMaxPhotos = 200;
inline constexpr int64_t kMaxTaps = 32;
// What is kept of all photos, and also the outputs of one.
inline constexpr int64_t kMaxValues = int64_t{1} << 27;
// Of all photos and maps, each at the size of the model's input.
inline constexpr int64_t kMaxPixels = int64_t{1} << 28;

struct GalleryOptions {
  // Images, folders, path lists, tar archives and tables.
  std::vector<std::string> inputs;
  // As in ListingOptions.
  std::string member;
  std::string column;
  std::vector<std::string> box;
  std::string table_name;
  ExecutorOptions executor;
  bool apply_exif = true;
  // How the reason for a skipped file names an option.
  std::string (*respell)(std::string_view) = WithFlags;
  // Ends the work with kCancelled.
  std::stop_token stop;
  // One line, safe to print.
  std::function<void(std::string_view)> on_message = [](std::string_view) {};
  std::function<void(int64_t done, int64_t all)> on_progress = [](int64_t, int64_t) {};
};

struct Gallery {
  struct Photo {
    std::string path;
    // The pixels that the model saw.
    std::string url;
  };
  struct Tap {
    TapLayout layout;
    // [photos, cells, channels]
    std::vector<float> values;
  };

  // Of the model's input.
  int height = 0;
  int width = 0;
  std::vector<Photo> photos;
  std::vector<Tap> taps;
  // The path and the reason for each file that could not be read.
  std::vector<std::pair<std::string, std::string>> skipped;
};

// What to show of a model when the user names nothing: its last block, that block's attention and
// its embedding, as far as it has them.
std::vector<std::string> UsualTaps(const Model& model);

// Checks the limits before anything runs. Fails if no photo can be read, and for a feature that is
// not finite.
absl::StatusOr<Gallery> MakeGallery(const Extractor& extractor, const GalleryOptions& options);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_GALLERY_H_
