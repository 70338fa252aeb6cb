// torchvision's architectures cannot be made small, so both sides compute the same weights.
#include "absl/strings/str_replace.h"
#include "layertap/models/assemble.h"
#include "layertap/models/libraries/libraries.h"
#include "layertap/tests/models/parity.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

void ExpectSeededParity(std::string_view reference, ImageSize size, std::string_view name) {
  const models::Architecture own =
      Must(models::ArchitectureNamed(absl::StrCat("torchvision:", name)));
  TensorMap weights;
  for (const auto& [key, tensor] : ReferenceWeights(models::ParametersOf(own))) {
    // As the published files spell them.
    weights.Set(
        absl::StrReplaceAll(key, {{"mlp.0.", "mlp.linear_1."}, {"mlp.3.", "mlp.linear_2."}}),
        tensor);
  }
  ExpectParity(reference, size, [&](std::optional<ImageSize> asked) {
    models::Architecture architecture = own;
    if (asked) Must(architecture.SetImageSize({asked->height, asked->width}));
    const Model model = Must(models::Assemble(architecture, models::ContentsOf(weights),
                                              models::WeightSource::kSeparate));
    return Must(model.WithPreprocessing(architecture.preprocessing));
  });
}

TEST(Torchvision, ResNetMatches) {
  ExpectSeededParity("torchvision_resnet18", {72, 100}, "resnet18");
}

TEST(Torchvision, ResNeXtMatches) {
  ExpectSeededParity("torchvision_resnext", {72, 100}, "resnext50_32x4d");
}

TEST(Torchvision, WideResNetMatches) {
  ExpectSeededParity("torchvision_wide", {72, 100}, "wide_resnet50_2");
}

TEST(Torchvision, VitMatches) { ExpectSeededParity("torchvision_vit", {64, 256}, "vit_b_16"); }

}  // namespace
}  // namespace layertap::testing
