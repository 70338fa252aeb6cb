// Published weights, which are downloaded into the user's cache on the first run: 690 MB.
#include "layertap/graph/model_file.h"
#include "layertap/models/hub/repository.h"
#include "layertap/tests/models/parity.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

TEST(Published, ResNet18MatchesTimm) {
  ExpectParity("resnet18", {104, 168}, "timm/resnet18.a1_in1k");
}

TEST(Published, ResNet50MatchesTimm) {
  ExpectParity("resnet50", {104, 168}, "timm/resnet50.a1_in1k");
}

TEST(Published, ResNet50MatchesTransformers) {
  ExpectParity("resnet_50", {104, 168}, "microsoft/resnet-50");
}

TEST(Published, VitBaseMatchesTransformers) {
  ExpectParity("vit_base", {64, 256}, "google/vit-base-patch16-224");
}

TEST(Published, Dinov2MatchesTransformers) {
  ExpectParity("dinov2_small", {98, 168}, "facebook/dinov2-small");
}

TEST(Published, BF16KeepsTheDirectionOfEachPooledRow) {
  for (const char* resnet : {"timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"}) {
    ExpectBF16KeepsDirections(resnet, {"layer2:mean", "layer3:mean", "layer4:mean"});
  }
  for (const char* vit : {"google/vit-base-patch16-224", "facebook/dinov2-small"}) {
    ExpectBF16KeepsDirections(vit, {"@block.5:cls", "@block.11:cls"});
  }
}

TEST(Published, AnArchitectureWithItsWeightsIsTheHubsModel) {
  const std::string id = "timm/resnet18.a1_in1k";
  const std::string weights =
      Must(Must(models::HubRepository::Open(id, models::HubOptions::FromEnvironment()))
               .Fetch({"model.safetensors"}));
  EXPECT_EQ(Must(Fingerprint(Must(LoadModel("timm:resnet18", {.weights = weights})))),
            Must(Fingerprint(Must(LoadModel(id)))));
  EXPECT_TRUE(IsOk(LoadModel("torchvision:resnet18", {.weights = weights})));
  EXPECT_TRUE(FailsWith(LoadModel("timm:resnet34", {.weights = weights}),
                        {"layer1.2.conv1.weight", "layer4.2.bn2.running_var"}));
}

}  // namespace
}  // namespace layertap::testing
