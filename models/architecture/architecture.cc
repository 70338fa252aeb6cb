#include "layertap/models/architecture/architecture.h"

#include <algorithm>

#include "layertap/core/errors.h"

namespace layertap::models {

std::vector<std::string> WeightLayout::SpellingsOf(std::string_view name) const {
  std::vector<std::string> names = {std::string(name)};
  for (const Spelling spelling : spellings) {
    std::string other = absl::StrCat("^", name);
    for (const auto& [from, to] : spelling) {
      const size_t at = other.find(from);
      if (at != std::string::npos) other.replace(at, from.size(), to);
    }
    other.erase(0, 1);
    if (std::ranges::find(names, other) == names.end()) names.push_back(std::move(other));
  }
  return names;
}

absl::StatusOr<SideRange> Design::Sides(const Architecture& architecture) const {
  return InvalidArgument(architecture.name, " takes pictures of one size only");
}

Design& Architecture::EditDesign() {
  const std::shared_ptr<Design> own = design->Clone();
  design = own;
  return *own;
}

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

}  // namespace layertap::models
