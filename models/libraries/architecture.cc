#include "layertap/models/libraries/architecture.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::models {

absl::Status Architecture::SetImageSize(Size2d size) {
  Preprocessing& p = preprocessing;
  const auto resize = [&, old = p](int64_t side) {
    const double resized = crop_fraction > 0 ? static_cast<double>(side) / crop_fraction
                                             : std::min(side * old.resize_height / old.height,
                                                        side * old.resize_width / old.width);
    return static_cast<int>(std::clamp(resized, -1e9, 1e9));
  };
  p.resize_height = resize(size.height);
  p.resize_width = resize(size.width);
  p.height = static_cast<int>(size.height);
  p.width = static_cast<int>(size.width);
  return CheckPreprocessing(p);
}

void Architecture::GiveUpGeometry(const absl::Status& why) {
  if (why.ok()) return;
  gaps.geometry = why;
  crop_fraction = 1;
  preprocessing.fit = Preprocessing::Fit::kStretch;
  preprocessing.resize_height = preprocessing.height;
  preprocessing.resize_width = preprocessing.width;
}

absl::Status UnknownArchitecture(std::string_view library, std::string_view name,
                                 const std::vector<std::string>& known) {
  return Unimplemented("the ", library, " architecture ", Quote(name), " is not built in",
                       SuggestNames(name, known));
}

}  // namespace layertap::models
