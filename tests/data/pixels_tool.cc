// Decodes and preprocesses files for pixels_test.py. Each line of standard input is a request:
//
//   decode FILE APPLY_EXIF MAX_PIXELS
//   preprocess FILE HEIGHT WIDTH FIT RESIZE_HEIGHT RESIZE_WIDTH INTERPOLATION CROP_ROUNDING
//
// The answer is the line "HEIGHT WIDTH" and then the pixels, or the line "error: REASON".
#include <iostream>
#include <sstream>
#include <string>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/data/decode.h"
#include "layertap/data/preprocess.h"

namespace layertap {
namespace {

template <typename T>
T Next(std::istream& request) {
  int64_t number = 0;
  request >> number;
  return static_cast<T>(number);
}

absl::StatusOr<Image> Answer(std::istream& request) {
  std::string command;
  std::string path;
  request >> command >> path;
  LAYERTAP_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxImageFileBytes));
  if (command == "decode") {
    const bool apply_exif = Next<bool>(request);
    return DecodeImage(bytes, {.max_pixels = Next<int64_t>(request), .apply_exif = apply_exif});
  }
  const Preprocessing preprocessing = {Next<int>(request),
                                       Next<int>(request),
                                       Next<Preprocessing::Fit>(request),
                                       Next<int>(request),
                                       Next<int>(request),
                                       Next<Preprocessing::Interpolation>(request),
                                       Next<Preprocessing::CropRounding>(request)};
  LAYERTAP_ASSIGN_OR_RETURN(const Image image, DecodeImage(bytes));
  LAYERTAP_ASSIGN_OR_RETURN(Image result,
                            Image::Allocate(preprocessing.width, preprocessing.height, {}));
  Preprocess(image, preprocessing, result.row(0));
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
    std::cout << image->height() << ' ' << image->width() << '\n';
    std::cout.write(reinterpret_cast<const char*>(image->row(0)),
                    image->height() * image->stride());
  }
}
