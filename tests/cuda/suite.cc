// What only GPUs do. It runs on the simulation, and in tools/gpu_check on real ones.
#include <algorithm>
#include <set>

#include "layertap/diagnostics/doctor.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/pixels.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/marks.h"
#include "layertap/parallel/devices.h"
#include "layertap/tests/cuda/gpus.h"
#include "layertap/tests/kernels/cases.h"
#include "layertap/tests/stream/any_size.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

class Gpus : public BackendTest {
 protected:
  static ExecutorOptions Options(int devices, Precision precision = Precision::kF32) {
    ExecutorOptions options = GetParam().Options(devices);
    options.batch_size = 2;
    options.precision = precision;
    return options;
  }

  // Those that the GPUs have.
  static std::vector<Precision> Precisions() {
    std::vector<Precision> all = {Precision::kF32, Precision::kTF32, Precision::kF16,
                                  Precision::kBF16};
    std::erase_if(all, [](Precision precision) { return !Open(Options(8, precision)).ok(); });
    return all;
  }

  // As a caller with CUDA code of its own would.
  static Tensor ToHost(const Tensor& tensor) {
    const size_t bytes = tensor.size() * ByteSize(tensor.dtype());
    const OpenDevices open =
        Must(Open({.devices = tensor.device(), .backends = GetParam().base.backends}));
    Device& device = *open.entries[0].device;
    const Buffer pinned = Must(device.AllocateStaging(bytes));
    const std::unique_ptr<Stream> stream = Must(device.NewStream());
    if (bytes > 0) Must(stream->Download(tensor.address(), pinned.get(), bytes));
    Must(stream->Synchronize());
    return Must(Tensor::FromBytes(tensor.dtype(), tensor.shape(), {pinned.get(), bytes}));
  }
};

TEST_P(Gpus, EachCaseMatchesTheReferenceInEveryReducedPrecision) {
  // The simulation's schedules do not change its arithmetic, so each takes a share of the cases.
  const std::vector<TestBackend> backends = TestBackends();
  size_t turn = 0;
  for (const Precision precision : Precisions()) {
    if (precision == Precision::kF32) continue;
    for (const auto& [name, model] : ConformanceCases()) {
      if (backends[turn++ % backends.size()].name != GetParam().name) continue;
      const TensorMap inputs = RandomInputs(model, 3);
      EXPECT_TRUE(IsClose(Must(Must(Executor::Create(model, Options(1, precision))).Run(inputs)),
                          Expected(model, inputs), Tolerance(precision)))
          << name << " in " << PrecisionName(precision);
    }
  }
}

TEST_P(Gpus, WholeVectorsMatchTheReferenceInEveryPrecision) {
  std::set<size_t> ops;
  for (const DoctorCase& each : Must(DoctorCases())) {
    for (const Node& node : each.model.graph().nodes) ops.insert(node.op.index());
    const TensorMap inputs = RandomInputs(each.model, 3);
    for (const Precision precision : Precisions()) {
      EXPECT_TRUE(
          IsClose(Must(Must(Executor::Create(each.model, Options(1, precision))).Run(inputs)),
                  Expected(each.model, inputs), Tolerance(precision)))
          << each.name << " in " << PrecisionName(precision);
    }
  }
  EXPECT_EQ(ops.size(), std::variant_size_v<Op>) << "`layertap doctor` leaves out an op";
}

TEST_P(Gpus, AResNetAndAVitGiveTheirTapsOnOneToEightGpus) {
  const Model resnet =
      Must(Extract(SmallResNet(), {"bn1", "layer2", "layer3:gem", "layer4:mean:l2", "fc"}));
  const Model vit =
      Must(Extract(SmallVit(), {"blocks.0", "@block.1.attention", "blocks.1:map", "head"}));
  for (const Model& model : {Must(WithPixelInput(resnet)), Must(WithPixelInput(vit))}) {
    const TensorMap inputs = RandomInputs(model, 9);
    const TensorMap expected = Expected(model, inputs);
    for (const Precision precision : Precisions()) {
      for (const int devices : {1, 2, 4, 8}) {
        EXPECT_TRUE(
            IsClose(Must(Must(Executor::Create(model, Options(devices, precision))).Run(inputs)),
                    expected, Tolerance(precision)))
            << PrecisionName(precision) << " on " << devices;
      }
    }
  }
}

TEST_P(Gpus, PoolsDoNotOverflowInF16) {
  GraphBuilder b;
  Linear(b.root() / "fc", b.Input("x", DType::kF32, {kBatch, 8}) * 1000, {.out = 8});
  const Model model = Must(Extract(Seeded(b), {"fc:l2"}));
  const TensorMap inputs = RandomInputs(model, 3);
  EXPECT_TRUE(IsClose(Must(Must(Executor::Create(model, Options(1, Precision::kF16))).Run(inputs)),
                      Expected(model, inputs), Tolerance(Precision::kF16)));
}

TEST_P(Gpus, AFilterMayBeAnInput) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 3, 6, 6});
  b.Output("y", AddLayer(b.root() / "conv", op::Conv{},
                         {x, b.Input("w", DType::kF32, {5, 3, 3, 2})}, Where::current()));
  const Model model = Seeded(b);
  const TensorMap inputs = RandomInputs(model, 3);
  for (const Precision precision : Precisions()) {
    EXPECT_TRUE(IsClose(Must(Must(Executor::Create(model, Options(1, precision))).Run(inputs)),
                        Expected(model, inputs), Tolerance(precision)));
  }
}

TEST_P(Gpus, TwoWorkersShareOneCardAndItsConstants) {
  const Model model = SmallVit();
  ExecutorOptions options = Options(1);
  options.devices = "cuda:0,cuda:0";
  const Executor executor = Must(Executor::Create(model, options));
  for (int seed = 0; std::ranges::count(executor.stats(), 0, &DeviceStats::rows) > 0; ++seed) {
    ASSERT_LT(seed, 1000) << "one worker never takes rows";
    const TensorMap inputs = RandomInputs(model, 7, seed);
    ASSERT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs)));
  }
  EXPECT_EQ(Must(Executor::Create(model, Options(1))).stats()[0].constant_uploads, 0);
}

TEST_P(Gpus, OneExecutorsOutputsStayOnAGpuAsTheNextOnesInputs) {
  const Model model = SmallMlp();
  ExecutorOptions gathering = Options(3);
  gathering.batch_size = 16;
  gathering.output_device = "cuda:0";
  const Executor front = Must(Executor::Create(Must(Extract(model, {"h=fc1"})), gathering));
  const Executor back =
      Must(Executor::Create(Must(Extract(model, {"y=fc2"}, {.inputs = {"h=fc1"}})), gathering));
  for (const int64_t rows : {0, 1, 8, 70}) {
    const TensorMap inputs = RandomInputs(model, rows, rows);
    const TensorMap hidden = Must(front.Run(inputs));
    const Tensor y = Must(Must(back.Run(hidden)).Get("y"));
    EXPECT_EQ(y.device(), "cuda:0");
    EXPECT_TRUE(IsClose({{"y", ToHost(y)}}, Expected(model, inputs))) << rows;
  }
}

TEST_P(Gpus, IntegersAreCheckedAlsoIfTheOutputsStayOnAGpu) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 2});
  b.Output("y", x * x);
  Graph graph = Must(std::move(b).Build()).graph();
  graph.aliases[MarkName(Mark::kIntegers)] = {graph.outputs[0].node};
  ExecutorOptions gathering = Options(2);
  gathering.output_device = "cuda:0";
  const Executor executor = Must(Executor::Create(Must(Model::FromGraph(graph)), gathering));
  const Tensor y = Must(Must(executor.Run({{"x", Floats({2, 2}, {1, 2, 3, 4})}})).Get("y"));
  EXPECT_TRUE(IsClose(ToHost(y), Floats({2, 2}, {1, 4, 9, 16})));
  EXPECT_TRUE(FailsWith(executor.Run({{"x", Floats({2, 2}, {1, 2, 3, 5000})}}), {"2^24"}));
}

TEST_P(Gpus, PaddingOnTheLeftIsRefusedAlsoInIdsThatLieOnAGpu) {
  const Executor executor = Must(Executor::Create(AnyEncoder({"mean"}), Options(1)));
  GraphBuilder b;
  b.Output("input_ids", b.Input("x", DType::kI32, {kBatch, 3}));
  ExecutorOptions gathering = Options(1);
  gathering.output_device = "cuda:0";
  const Executor upload = Must(Executor::Create(Seeded(b), gathering));
  const auto run = [&](const std::vector<int32_t>& ids) {
    return executor.Run(Must(upload.Run({{"x", Must(Tensor::FromVector({2, 3}, ids))}})));
  };
  EXPECT_TRUE(run({1, 2, -1, 3, -1, -1}).ok());
  EXPECT_TRUE(FailsWith(run({1, 2, 3, -1, 3, 4}), {"pad on the right"}));
}

TEST_P(Gpus, ATensorOnAGpuIsRefusedWhereTheHostWouldReadIt) {
  const Model model = SmallMlp();
  const std::vector<float> host(9);
  const Tensor x = Must(Tensor::OnDevice(DType::kF32, {1, 6}, "cuda:0", host.data(), nullptr));
  const Tensor bias = Must(Tensor::OnDevice(DType::kF32, {9}, "cuda:0", host.data(), nullptr));
  EXPECT_TRUE(x.bytes().empty() && x.values<float>().empty() && x.ToFloats().empty());
  Executor executor = Must(Executor::Create(model, Options(1)));
  EXPECT_TRUE(FailsWith(executor.Run({{"x", x}}), {"cuda:0", "its address is not"}));
  EXPECT_TRUE(FailsWith(executor.Update({{"fc1.bias", bias}}), {"needed on the host"}));
  EXPECT_TRUE(FailsWith(Must(Executor::Create(model, {.devices = "cpu:0"})).Run({{"x", x}}),
                        {"'x' is on 'cuda:0'", "runs on cpu"}));
  EXPECT_TRUE(FailsWith(Executor::Create(model, {.devices = "cpu:0", .output_device = "cpu:0"}),
                        {"cannot be gathered on 'cpu:0'"}));
  const TensorMap inputs = RandomInputs(model, 3);
  EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs)));
}

LAYERTAP_TEST_ON_EVERY_BACKEND(Gpus);

}  // namespace
}  // namespace layertap::testing
