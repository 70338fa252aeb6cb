// Selection and replication with published weights.
#include <algorithm>

#include "layertap/models/load.h"
#include "layertap/tests/extract/every_node.h"

namespace layertap::testing {
namespace {

// Small images keep the reference loops quick. The graph and the weights are the same.
Model ResNet18() { return Must(LoadModel("timm/resnet18.a1_in1k", {.image_size = {{96, 64}}})); }

TEST(ResNet18, EveryNodeIsTheSameAloneWithOthersAndOnTheReference) {
  ExpectEveryNodeAgrees(ResNet18());
}

TEST(ResNet18, Bn1KeepsItsNegativeValuesWhenLayer1IsTappedToo) {
  const Model model = Must(Extract(ResNet18(), {"bn1", "layer1"}));
  const TensorMap inputs = RandomInputs(model, 1);
  const TensorMap outputs = Must(Must(Executor::Create(model)).Run(inputs));
  EXPECT_LT(std::ranges::min(outputs.Find("bn1")->values<float>()), -1);
  EXPECT_TRUE(IsClose(outputs, Expected(model, inputs)));
}

TEST(VitBase, GivesTheSameBytesOnTwoDevicesAsOnOneAtTwoSizes) {
  for (const int size : {224, 256}) {
    const Model vit =
        Must(LoadModel("google/vit-base-patch16-224", {.image_size = {{size, size}}}));
    const Model model = Must(Extract(vit, {"0=@logits", "@block.5:cls"}));
    const TensorMap inputs = RandomInputs(model, 3);
    const Executor one = Must(Executor::Create(model, {.devices = "cpu:0"}));
    const Executor two = Must(Executor::Create(model, {.devices = "cpu:0,cpu:1"}));
    const TensorMap outputs = Must(two.Run(inputs));
    EXPECT_EQ(outputs.Find("0")->shape(), (Shape{3, 1000}));
    EXPECT_TRUE(HasSameBytes(outputs, Must(one.Run(inputs))));
    for (const DeviceStats& stats : two.stats()) EXPECT_GT(stats.rows, 0);
  }
}

}  // namespace
}  // namespace layertap::testing
