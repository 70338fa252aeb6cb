#include "layertap/models/families/family.h"

namespace layertap::models {

// Each is defined in the file of its name.
extern const Family kClip, kConvNext, kResNet, kVit;

// Those of texts.
extern const Family kBert, kDistilBert, kGpt2, kLlama, kModernBert, kMpNet;

std::span<const Family* const> Families() {
  static constexpr const Family* kFamilies[] = {&kResNet, &kVit,        &kConvNext, &kClip,
                                                &kBert,   &kDistilBert, &kMpNet,    &kModernBert,
                                                &kGpt2,   &kLlama};
  return kFamilies;
}

}  // namespace layertap::models
