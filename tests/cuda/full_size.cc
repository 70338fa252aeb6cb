#include "layertap/tests/cuda/full_size.h"

#include "layertap/extract/extract.h"
#include "layertap/extract/pixels.h"
#include "layertap/models/libraries/libraries.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

Model Embedder(std::string_view spec) {
  const models::Architecture architecture = Must(models::ArchitectureNamed(spec));
  GraphBuilder builder;
  architecture.design->Define(architecture, builder);
  const Model model = Must(Seeded(builder).WithPreprocessing({.height = 224, .width = 224}));
  return Must(WithPixelInput(Must(Extract(model, {"@embedding"}))));
}

}  // namespace

Model ResNet50() { return Embedder("torchvision:resnet50"); }
Model VitB16() { return Embedder("timm:vit_base_patch16_224"); }

}  // namespace layertap::testing
