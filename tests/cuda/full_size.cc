#include "layertap/tests/cuda/full_size.h"

#include "layertap/extract/extract.h"
#include "layertap/extract/pixels.h"
#include "layertap/models/families/resnet.h"
#include "layertap/models/families/vit.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

template <typename Config>
Model Embedder() {
  GraphBuilder builder;
  models::Define(Config(), builder, builder.ImageInput({.height = 224, .width = 224}));
  return Must(WithPixelInput(Must(Extract(Seeded(builder), {"@embedding"}))));
}

}  // namespace

Model ResNet50() { return Embedder<models::ResNetConfig>(); }
Model VitB16() { return Embedder<models::VitConfig>(); }

}  // namespace layertap::testing
