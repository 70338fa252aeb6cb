#include "layertap/models/families/family.h"

namespace layertap::models {

// Each is defined in the file of its name.
extern const Family kClip, kConvNext, kResNet, kVit;

std::span<const Family* const> Families() {
  static constexpr const Family* kFamilies[] = {&kResNet, &kVit, &kConvNext, &kClip};
  return kFamilies;
}

}  // namespace layertap::models
