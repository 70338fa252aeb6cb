// timm's and torchvision's architectures by name, with the preprocessing of their published
// weights.
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/families/family.h"
#include "layertap/models/libraries/libraries.h"

namespace layertap::models {
namespace {

constexpr Releases kTimmReleases[] = {
#include "timm_releases.inc"
};

std::vector<Releases> ReleasesOf(Library library) {
  if (library == Library::kTimm) return {std::begin(kTimmReleases), std::end(kTimmReleases)};
  std::vector<Releases> all;
  for (const Family* family : Families()) {
    all.insert(all.end(), family->torchvision.begin(), family->torchvision.end());
  }
  return all;
}

void SetColours(Colours colours, Preprocessing& p) {
  switch (colours) {
    case Colours::kImageNet:
      break;
    case Colours::kHalf:
      p.mean = p.std = kHalf;
      break;
    case Colours::kClip:
      p.mean = kClipMean;
      p.std = kClipStd;
      break;
    case Colours::kPlain:
      p.mean = {0, 0, 0};
      p.std = {1, 1, 1};
      break;
    case Colours::kSatellite:
      p.mean = {0.430F, 0.411F, 0.296F};
      p.std = {0.213F, 0.156F, 0.143F};
      break;
  }
}

absl::StatusOr<Architecture> Make(Library library, std::string_view name, const Releases& group,
                                  std::string_view assumed_release) {
  Architecture architecture = {.name = std::string(name),
                               .library = library,
                               .preprocessing = {.height = group.size,
                                                 .width = group.size,
                                                 .fit = group.fit,
                                                 .resize_height = group.resize,
                                                 .resize_width = group.resize,
                                                 .interpolation = group.interpolation},
                               .crop_fraction = group.crop_fraction,
                               .assumed_release = std::string(assumed_release)};
  SetColours(group.colours, architecture.preprocessing);
  LAYERTAP_RETURN_IF_ERROR(architecture.SetImageSize(group.size));
  for (const Family* family : Families()) {
    if (family->named != nullptr) architecture.design = family->named(architecture);
    if (architecture.design == nullptr) continue;
    architecture.EditDesign().classes = 1000;
    return architecture;
  }
  return Internal("no family builds ", Quote(name));
}

}  // namespace

std::vector<std::string> TimmReleases() {
  std::vector<std::string> releases;
  for (const Releases& group : kTimmReleases) {
    for (const std::string_view release : absl::StrSplit(group.names, ' ')) {
      releases.emplace_back(absl::StripPrefix(release, "*"));
    }
  }
  return releases;
}

absl::StatusOr<Architecture> ArchitectureNamed(std::string_view spec) {
  const std::string_view owner = spec.substr(0, spec.find(':'));
  const Library library = owner == "timm" ? Library::kTimm : Library::kTorchvision;
  const std::string_view name = spec.substr(spec.find(':') + 1);
  const std::string_view base = name.substr(0, name.find('.'));
  std::vector<std::string> architectures;
  std::string tags;
  for (const Releases& group : ReleasesOf(library)) {
    for (std::string_view release : absl::StrSplit(group.names, ' ')) {
      const bool is_default = absl::ConsumePrefix(&release, "*");
      const std::string_view own = release.substr(0, release.find('.'));
      if (is_default) architectures.emplace_back(own);
      if (own != base) continue;
      if (name == base && is_default) return Make(library, base, group, release);
      if (name == release) return Make(library, base, group, "");
      absl::StrAppend(&tags, tags.empty() ? "" : ", ", release);
    }
  }
  if (tags.empty()) return UnknownArchitecture(owner, base, architectures);
  return InvalidArgument(owner, " has no weights ", Quote(name), ": it has ", tags);
}

absl::Status UnknownArchitecture(std::string_view library, std::string_view name,
                                 const std::vector<std::string>& known) {
  return Unimplemented("the ", library, " architecture ", Quote(name), " is not built in",
                       SuggestNames(name, known));
}

}  // namespace layertap::models
