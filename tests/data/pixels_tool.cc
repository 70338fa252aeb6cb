// Decodes and preprocesses files for pixels_test.py. Each line of standard input is a request:
//
//   decode FILE APPLY_EXIF MAX_PIXELS [range LOW HIGH] [image] [on RED GREEN BLUE]
//   preprocess FILE HEIGHT WIDTH FIT RESIZE_HEIGHT RESIZE_WIDTH INTERPOLATION CROP_ROUNDING
//       RESIZE_ORDER CHANNELS JPEG_DRAFT
//
// The answer is the line "HEIGHT WIDTH ADJUSTED" and then the pixels, or the line "error: REASON".
#include <iostream>
#include <sstream>
#include <string>
#include <type_traits>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/image/preprocess.h"

namespace layertap {
namespace {

template <typename T>
T Next(std::istream& request) {
  double number = 0;
  request >> number;
  if constexpr (std::is_enum_v<T>)
    return static_cast<T>(static_cast<int>(number));
  else
    return static_cast<T>(number);
}

absl::StatusOr<Image> Answer(std::istream& request) {
  std::string command;
  std::string path;
  request >> command >> path;
  LAYERTAP_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxImageFileBytes));
  if (command == "decode") {
    const bool apply_exif = Next<bool>(request);
    DecodeOptions options = {.max_pixels = Next<int64_t>(request), .apply_exif = apply_exif};
    for (std::string word; request >> word;) {
      if (word == "range") options.pixel_range = {Next<double>(request), Next<double>(request)};
      if (word == "image") options.pixel_range = {.of_image = true};
      if (word != "on") continue;
      options.background = {Next<uint8_t>(request), Next<uint8_t>(request), Next<uint8_t>(request)};
    }
    return DecodeImage(bytes, options);
  }
  Preprocessing preprocessing = {Next<int>(request),
                                 Next<int>(request),
                                 Next<Preprocessing::Fit>(request),
                                 Next<int>(request),
                                 Next<int>(request),
                                 Next<Preprocessing::Interpolation>(request),
                                 Next<Preprocessing::CropRounding>(request)};
  preprocessing.resize_order = Next<Preprocessing::ResizeOrder>(request);
  preprocessing.channels = Next<Preprocessing::Channels>(request);
  preprocessing.jpeg_draft = Next<bool>(request);
  const DecodeOptions options;
  LAYERTAP_ASSIGN_OR_RETURN(const auto picture, OpenImage(bytes, options));
  LAYERTAP_ASSIGN_OR_RETURN(Image result,
                            Image::Allocate(preprocessing.width, preprocessing.height, {}));
  LAYERTAP_RETURN_IF_ERROR(Preprocess(*picture, preprocessing, result.row(0)));
  return result;
}

}  // namespace
}  // namespace layertap

int main() {
  for (std::string line; std::getline(std::cin, line); std::cout.flush()) {
    std::istringstream request(line);
    const auto image = layertap::Answer(request);
    if (!image.ok()) {
      std::cout << "error: " << image.status().message() << '\n';
      continue;
    }
    std::cout << image->height() << ' ' << image->width() << ' ' << image->adjusted() << '\n';
    std::cout.write(reinterpret_cast<const char*>(image->row(0)),
                    image->height() * image->stride());
  }
}
