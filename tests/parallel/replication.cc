// The ways in which feature extraction and DataParallel break each other in PyTorch, on every
// backend's devices. docs/data-parallel.md shows each beside its failure.
#include <atomic>
#include <functional>
#include <thread>

#include "layertap/extract/extract.h"
#include "layertap/extract/graft.h"
#include "layertap/tests/support/backends.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using Names = std::vector<std::string>;

const void* Identity(const Model& model, std::string_view name) {
  return Must(model.constants().Get(name)).identity();
}

class Replication : public BackendTest {
 protected:
  static Executor On(int devices, const Model& model) {
    ExecutorOptions options = GetParam().Options(devices);
    options.batch_size = 2;
    return Must(Executor::Create(model, options));
  }

  // Devices take rows as they become free, so this runs until each has shown its own results.
  static void ExpectOnEveryDevice(const Executor& executor, const TensorMap& inputs,
                                  const TensorMap& expected) {
    const std::vector<DeviceStats> before = executor.stats();
    for (size_t device = 0; device < before.size(); ++device) {
      for (int tries = 0; executor.stats()[device].rows == before[device].rows; ++tries) {
        ASSERT_LT(tries, 100'000) << before[device].device << " never takes rows";
        std::vector<PendingRun> runs;
        runs.reserve(4);
        for (int i = 0; i < 4; ++i) runs.push_back(Must(executor.Submit(inputs)));
        for (const PendingRun& run : runs) ASSERT_TRUE(IsClose(Must(run.Wait()), expected));
      }
    }
  }

  static void ExpectReferenceOnEveryDevice(const Executor& executor) {
    const TensorMap inputs = RandomInputs(executor.model(), 7);
    ExpectOnEveryDevice(executor, inputs, Expected(executor.model(), inputs));
  }
};

TEST_P(Replication, Case1ARootLevelClassTokenReachesEveryDevice) {
  for (const int image_size : {8, 12}) {
    const Model vit = SmallVit(image_size);
    const Model extractor = Must(Extract(vit, {"0=head"}));
    EXPECT_EQ(Identity(extractor, "cls_token"), Identity(vit, "cls_token"));
    const TensorMap inputs = RandomInputs(vit, 7);
    ExpectOnEveryDevice(On(3, extractor), inputs,
                        {{"0", Must(Expected(vit, inputs).Get("logits"))}});
  }
}

class Base {
 public:
  explicit Base(Scope scope) : scope_(std::move(scope)), step_(std::bind_front(&Base::Mid, this)) {}
  Base(const Base&) = delete;
  Base& operator=(const Base&) = delete;

 protected:
  Value Mid(const Value& x) const { return Linear(scope_ / "mid", x, {.out = 2, .bias = false}); }

  Scope scope_;
  std::function<Value(const Value&)> step_;
};

struct Derived : Base {
  using Base::Base;
  Value Forward(const Value& x) const { return step_(step_(x)); }
};

TEST_P(Replication, Case2ABoundMethodUsesEachDevicesOwnWeights) {
  GraphBuilder b;
  b.Output("y", Derived(b.root()).Forward(b.Input("x", DType::kF32, {kBatch, 2})));
  const Model model = Must(std::move(b).Build({{"mid.weight", Floats({2, 2}, {0, 2, 3, 0})}}));
  EXPECT_EQ(model.constants().names(), Names{"mid.weight"});

  ExpectOnEveryDevice(On(3, Must(Extract(model, {"mid", "mid#1"}))),
                      {{"x", Floats({3, 2}, {1, 2, 3, 4, 5, 6})}},
                      {{"mid", Floats({3, 2}, {4, 3, 8, 9, 12, 15})},
                       {"mid#1", Floats({3, 2}, {6, 12, 18, 24, 30, 36})}});
}

TEST_P(Replication, Case3AnUnregisteredTensorReachesEveryDevice) {
  const Tensor gain = Floats({2}, {10, 100});
  GraphBuilder b;
  b.Output("y", b.Input("x", DType::kF32, {kBatch, 2}) * gain + gain);
  const Model model = Must(std::move(b).Build());
  EXPECT_EQ(model.constants().size(), 1);
  EXPECT_EQ(Identity(model, "constant"), gain.identity());
  ExpectOnEveryDevice(On(3, model), {{"x", Floats({3, 2}, {1, 2, 3, 4, 5, 6})}},
                      {{"y", Floats({3, 2}, {20, 300, 40, 500, 60, 700})}});
}

template <typename T>
concept Runnable = requires(const T& thing) { Executor::Create(thing); };
static_assert(Runnable<Model> && !Runnable<Executor>, "wrapping twice must not compile");

TEST_P(Replication, Case4NamesConstantsAndMetadataAreTheSameBehindAnExecutor) {
  const Model model = Must(Extract(SmallVit().WithMetadata("owner", "search"), {"blocks.0"}));
  const Model behind = On(2, model).model();
  EXPECT_EQ(behind.node_names(), model.node_names());
  EXPECT_EQ(behind.metadata().at("owner"), "search");
  for (const auto& [name, tensor] : model.constants()) {
    EXPECT_EQ(Identity(behind, name), tensor.identity());
  }
}

TEST_P(Replication, Case4WrappedCheckpointKeysLoadAndThePrefixIsTold) {
  for (const std::string prefix :
       {"module.", "module.module.", "_orig_mod.", "model.", "module._orig_mod."}) {
    GraphBuilder b;
    b.Output("y", Linear(b.root() / "fc", b.Input("x", DType::kF32, {kBatch, 1}), {.out = 1}));
    const Model model = Must(std::move(b).Build(
        {{prefix + "fc.weight", Floats({1, 1}, {3})}, {prefix + "fc.bias", Floats({1}, {1})}}));
    EXPECT_EQ(model.notes(), Names{"dropped the prefix '" + prefix + "' from the weights' names"});
    ExpectOnEveryDevice(On(2, model), {{"x", Floats({2, 1}, {1, 2})}},
                        {{"y", Floats({2, 1}, {4, 7})}});
  }
}

TEST_P(Replication, Case5DerivedConstantsFollowAnUpdateAndOtherExecutorsKeepTheirs) {
  const Model model = Must(Extract(SmallResNet(), {"layer1.0"}));
  Executor updated = On(2, model);
  const Executor other = On(2, model);
  const Model before = updated.model();
  const TensorMap changes = {{"bn1.running_mean", RandomTensor({4}, 8)},
                             {"layer1.0.conv2.weight", RandomTensor({4, 4, 3, 3}, 9)}};
  Must(updated.Update(changes));

  const TensorMap inputs = RandomInputs(model, 3);
  const TensorMap old_rows = Expected(model, inputs);
  const TensorMap new_rows = Expected(Must(model.WithConstants(changes)), inputs);
  ASSERT_FALSE(IsClose(new_rows, old_rows, 0.1));
  ExpectOnEveryDevice(updated, inputs, new_rows);
  ExpectOnEveryDevice(other, inputs, old_rows);
  EXPECT_EQ(Identity(before, "bn1.running_mean"), Identity(model, "bn1.running_mean"));
  EXPECT_EQ(Identity(updated.model(), "bn1.running_mean"), changes.begin()->second.identity());
}

TEST_P(Replication, Case5AFailedUpdateChangesNothing) {
  const Model model = SmallMlp();
  Executor executor = On(2, model);
  EXPECT_TRUE(FailsWith(executor.Update({{"fc1.bias", RandomTensor({9}, 1)},
                                         {"fc3.bias", RandomTensor({3}, 1)},
                                         {"fc2.bias", RandomTensor({4}, 1)}}),
                        {"'fc3.bias' is not a constant", "'fc2.bias' must be [3], not [4]"}));
  const TensorMap inputs = RandomInputs(model, 5);
  ExpectOnEveryDevice(executor, inputs, Expected(model, inputs));
}

TEST_P(Replication, Case5NoBatchSeesAMixtureOfTwoUpdates) {
  // With both constants at k, a row of ones gives k² + k.
  GraphBuilder b;
  b.Output("y", Linear(b.root() / "fc", b.Input("x", DType::kF32, {kBatch, 1}), {.out = 1}) *
                    b.root().Param("gain", {1}));
  const auto at = [](float k) -> TensorMap {
    return {{"fc.weight", Floats({1, 1}, {k})},
            {"fc.bias", Floats({1}, {1})},
            {"gain", Floats({1}, {k})}};
  };
  Executor executor = On(3, Must(std::move(b).Build(at(2))));
  std::atomic<int> updates = 0;
  const std::jthread updater([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(IsOk(executor.Update(at(++updates % 2 ? 5 : 2))));
  });
  const Tensor ones = Floats({12, 1}, std::vector<float>(12, 1));
  for (int runs = 0; runs < 50 || updates < 50; ++runs) {
    const std::vector<float> y = Must(Must(executor.Run({{"x", ones}})).Get("y")).ToFloats();
    ASSERT_TRUE(y[0] == 6 || y[0] == 30) << y[0];
    ASSERT_EQ(y, std::vector<float>(12, y[0]));
  }
}

TEST_P(Replication, Case6AHeadIsGraftedWithItsConstantsShared) {
  const Model base = SmallVit(8, 1);
  const Model donor = SmallVit(8, 2);
  const Model grafted = Must(Graft(base, donor, {.scope = "head"}));
  EXPECT_EQ(Identity(grafted, "head.weight"), Identity(donor, "head.weight"));
  EXPECT_EQ(Identity(grafted, "cls_token"), Identity(base, "cls_token"));

  const Model same =
      Must(base.WithConstants({{"head.weight", Must(donor.constants().Get("head.weight"))},
                               {"head.bias", Must(donor.constants().Get("head.bias"))}}));
  const TensorMap inputs = RandomInputs(base, 5);
  ExpectOnEveryDevice(On(2, grafted), inputs,
                      {{"head", Must(Expected(same, inputs).Get("logits"))}});
  EXPECT_TRUE(FailsWith(Graft(SmallResNet(), donor, {.scope = "head"}),
                        {"'head' takes f32[batch, 16]", "'@embedding' gives f32[batch, 32]"}));
}

TEST_P(Replication, ATiedWeightIsHeldOnceAndUpdatedTogether) {
  const auto stack = [](const Tensor& first, const Tensor& second) {
    GraphBuilder b;
    Value x = b.Input("x", DType::kF32, {kBatch, 64});
    for (const char* name : {"a", "b"}) x = Linear(b.root() / name, x, {.out = 64, .bias = false});
    return Must(std::move(b).Build({{"a.weight", first}, {"b.weight", second}}));
  };
  const Tensor weight = RandomTensor({64, 64}, 1);
  Executor tied = On(2, stack(weight, weight));
  const Executor equal = On(2, stack(RandomTensor({64, 64}, 1), RandomTensor({64, 64}, 1)));
  for (const int device : {0, 1}) {
    EXPECT_EQ(tied.stats()[device].constant_bytes, 64 * 64 * 4);
    EXPECT_EQ(tied.stats()[device].constant_uploads, 1);
    EXPECT_EQ(equal.stats()[device].constant_bytes, 2 * 64 * 64 * 4);
  }
  Must(tied.Update({{"a.weight", RandomTensor({64, 64}, 2)}}));
  EXPECT_EQ(Identity(tied.model(), "a.weight"), Identity(tied.model(), "b.weight"));
  ExpectReferenceOnEveryDevice(tied);
  EXPECT_TRUE(
      FailsWith(tied.Update({{"a.weight", weight}, {"b.weight", RandomTensor({64, 64}, 3)}}),
                {"'b.weight' is tied to 'a.weight'"}));
}

TEST_P(Replication, AnUpdateNeverTiesTwoConstants) {
  Executor executor = On(1, Must(Extract(SmallResNet(), {"layer1.0"})));
  const Tensor zeros = Floats({4}, {0, 0, 0, 0});
  Must(executor.Update({{"bn1.bias", zeros}, {"layer1.0.bn1.bias", zeros}}));
  Must(executor.Update({{"layer1.0.bn2.bias", zeros}}));
  Must(executor.Update({{"bn1.bias", RandomTensor({4}, 1)}}));
  for (const char* name : {"layer1.0.bn1.bias", "layer1.0.bn2.bias"}) {
    EXPECT_EQ(Must(executor.model().constants().Get(name)).ToFloats(), zeros.ToFloats());
  }
}

TEST_P(Replication, ExtractorsOfOneModelShareReplicasInEachMemory) {
  const Model model = SmallResNet();
  const Executor deep = On(2, Must(Extract(model, {"layer2:mean"})));
  const Executor shallow = On(3, Must(Extract(model, {"layer1:max"})));
  EXPECT_GT(deep.stats()[1].constant_uploads, 0);
  EXPECT_GT(shallow.stats()[1].constant_bytes, 0);
  EXPECT_EQ(shallow.stats()[0].constant_uploads, 0);
  EXPECT_EQ(shallow.stats()[1].constant_uploads, 0);
  EXPECT_EQ(shallow.stats()[2].constant_uploads > 0, GetParam().separate_memories);
}

TEST_P(Replication, RunsUploadNothingAndAnUpdateOnlyWhatChanged) {
  Executor executor = On(2, SmallMlp());
  const DeviceStats first = executor.stats()[1];
  EXPECT_EQ(first.constant_uploads, 4);
  EXPECT_GT(first.arena_bytes, 0);
  ExpectReferenceOnEveryDevice(executor);
  EXPECT_EQ(executor.stats()[1].constant_uploads, 4);
  EXPECT_EQ(executor.stats()[1].arena_bytes, first.arena_bytes);
  Must(executor.Update({{"fc2.bias", RandomTensor({3}, 1)}}));
  EXPECT_EQ(executor.stats()[1].constant_uploads, 5);
  EXPECT_EQ(executor.stats()[1].constant_bytes, first.constant_bytes);
}

TEST_P(Replication, ReplicasGoWithTheirLastExecutor) {
  const Model model = SmallMlp();
  On(1, model);
  EXPECT_EQ(On(1, model).stats()[0].constant_uploads, 4);
}

LAYERTAP_TEST_ON_EVERY_BACKEND(Replication);

}  // namespace
}  // namespace layertap::testing
