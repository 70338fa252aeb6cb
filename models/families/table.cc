#include "layertap/models/families/family.h"

namespace layertap::models {

// Each is defined in the file of its name.
extern const Family kClip, kConvNext, kDinov3, kEfficientNet, kResNet, kSiglip, kVit;

// Those of texts.
extern const Family kBert, kDistilBert, kGpt2, kLlama, kModernBert, kMpNet;

std::span<const Family* const> Families() {
  static constexpr const Family* kFamilies[] = {
      &kResNet, &kVit,        &kDinov3, &kConvNext,   &kEfficientNet, &kClip, &kSiglip,
      &kBert,   &kDistilBert, &kMpNet,  &kModernBert, &kGpt2,         &kLlama};
  return kFamilies;
}

}  // namespace layertap::models
