// The table of families. docs/adding-a-family.md says how to add one.
#ifndef LAYERTAP_MODELS_FAMILIES_FAMILY_H_
#define LAYERTAP_MODELS_FAMILIES_FAMILY_H_

#include <memory>
#include <span>
#include <string_view>

#include "layertap/models/architecture/architecture.h"

namespace layertap::models {

// A mean and a std. kPlain leaves pixels from 0 to 1, and kSatellite is that of SAT-493M.
enum class Colours { kImageNet, kHalf, kClip, kPlain, kSatellite };

// Published weights of timm or torchvision that share their preprocessing.
struct Releases {
  // Each is NAME.TAG, with * before an architecture's default. Spaces part them.
  std::string_view names;
  int size = 224;
  // If it is 0, `resize` says how large a photo is before the crop.
  double crop_fraction = 0;
  Colours colours = Colours::kImageNet;
  Preprocessing::Interpolation interpolation = Preprocessing::Interpolation::kBilinear;
  Preprocessing::Fit fit = Preprocessing::Fit::kCrop;
  int resize = 256;
};

// A `model_type` of transformers.
struct ModelType {
  std::string_view name;
  // Gives the design, and the preprocessing of the first release. Errors are left in `config`.
  Architecture (*read)(Config& config);
  // Finds the fields that `read` takes, if they are not those at the top of the file.
  Config (*fields)(Config& top) = nullptr;
  // For LoadOptions::tower. A model with two towers has an entry for each, the default first.
  std::string_view tower;
};

struct Family {
  // The design for a name that is among the releases of timm or torchvision, or null if it is
  // another family's. `architecture` has the name, the library and the preprocessing.
  std::shared_ptr<Design> (*named)(const Architecture& architecture) = nullptr;
  // timm's releases are in a generated table, libraries/timm_releases.inc.
  std::span<const Releases> torchvision;
  std::span<const ModelType> transformers;
};

std::span<const Family* const> Families();

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_FAMILY_H_
