// What only the simulation can show: that it bites, what the backend does when things go wrong, and
// what it asks of the GPUs.
#include <gmock/gmock.h>

#include "layertap/diagnostics/doctor.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/pixels.h"
#include "layertap/parallel/devices.h"
#include "layertap/runtime/passes.h"
#include "layertap/runtime/placement.h"
#include "layertap/tests/cuda/gpus.h"
#include "layertap/tests/cuda/sim/sim.h"
#include "layertap/tests/kernels/cases.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using sim::Schedule;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// With a backend of their own, which shares no constants with another.
ExecutorOptions On(std::string devices, Precision precision = Precision::kF32,
                   const cuda::CudaOptions& options = sim::BackendOptions()) {
  return {.devices = std::move(devices),
          .precision = precision,
          .backends = {cuda::NewCudaBackend(options)},
          .check_gpus = false};
}

::testing::AssertionResult RunsRight(const Executor& executor, int64_t rows = 9) {
  const TensorMap inputs = RandomInputs(executor.model(), rows);
  const absl::StatusOr<TensorMap> outputs = executor.Run(inputs);
  if (!outputs.ok()) return IsOk(outputs);
  return IsClose(*outputs, Expected(executor.model(), inputs), Tolerance(executor.precision()));
}

::testing::AssertionResult RunsRight(const Model& model, const ExecutorOptions& options) {
  const absl::StatusOr<Executor> executor = Executor::Create(model, options);
  return executor.ok() ? RunsRight(*executor) : IsOk(executor);
}

TEST(TheSimulation, CatchesADroppedStreamWait) {
  for (const Schedule schedule : {Schedule::kLazy, Schedule::kRandom}) {
    sim::Configure({.schedule = schedule});
    EXPECT_TRUE(RunsRight(SmallMlp(), On("cuda:0")));
    sim::Configure({.schedule = schedule, .faults = {.drop_stream_waits = true}});
    EXPECT_FALSE(RunsRight(SmallMlp(), On("cuda:0")));
    // The kernels that nothing waited for may find their memory gone.
    sim::TakeViolations();
  }
}

TEST(TheSimulation, CatchesADroppedBarrier) {
  for (const bool reduces : {false, true}) {
    GraphBuilder b;
    const Value x = b.Input("x", DType::kF32, {kBatch, 20, 40});
    b.Output("y", reduces ? Sum(x, {.axes = {1}}) : Transpose(x, {0, 2, 1}));
    const Model model = Seeded(b);
    sim::Configure({});
    EXPECT_TRUE(RunsRight(model, On("cuda:0")));
    sim::Configure({.faults = {.drop_barriers = true}});
    EXPECT_FALSE(RunsRight(model, On("cuda:0")));
  }
}

TEST(TheSimulation, CatchesAWrongCurrentDevice) {
  EXPECT_TRUE(RunsRight(SmallMlp(), On("cuda:0,cuda:1")));
  sim::Configure({.faults = {.drop_set_device = true}});
  Executor::Create(SmallMlp(), On("cuda:0,cuda:1")).IgnoreError();
  EXPECT_THAT(sim::TakeViolations(), Contains("NCCL: a GPU is listed twice"));
}

// What one row asks of a GPU, once the kernels have been chosen.
sim::Counts CountOneRow(const Model& model, Precision precision) {
  const Executor executor = Must(Executor::Create(model, On("cuda:0", precision)));
  sim::ClearCounts();
  EXPECT_TRUE(RunsRight(executor, 1));
  return sim::ReadCounts();
}

// Runs one op on `device`. In an arena, a kernel could overrun one array into the next unseen.
absl::Status RunAlone(Device& device, const KernelSpec& spec, Device& owner, int64_t short_by = 0) {
  std::vector<Buffer> buffers;
  const auto allocate = [&](int64_t bytes) {
    return buffers.emplace_back(Must(owner.Allocate(bytes))).get();
  };
  const std::unique_ptr<Kernel> kernel = Must(device.Compile(spec));
  const std::unique_ptr<Stream> stream = Must(device.NewStream());
  std::vector<const std::byte*> operands;
  for (int i = 0; i < std::ssize(spec.operands); ++i) {
    const std::optional<Packing> packing =
        spec.operands[i].constant ? kernel->packing(i) : std::nullopt;
    operands.push_back(allocate(packing ? packing->bytes : spec.operands[i].bytes()));
  }
  absl::Status status = kernel->Launch(
      *stream, {operands, allocate(spec.result.bytes() - short_by),
                allocate(kernel->scratch_bytes()), nullptr, allocate(AlarmBytes(spec.rows))});
  status.Update(stream->Synchronize());
  return status;
}

TEST(TheSimulation, CatchesAnotherDevicesMemoryAndAnOverrunOfOneElement) {
  const OpenDevices open = Must(Open(On("cuda:0,cuda:1")));
  Device& first = *open.entries[0].device;
  const KernelSpec spec = {op::Unary{}, {{.shape = {5}}}, {.shape = {5}}};
  EXPECT_TRUE(IsOk(RunAlone(first, spec, first)));
  EXPECT_FALSE(IsOk(RunAlone(first, spec, *open.entries[1].device)));
  EXPECT_THAT(sim::TakeViolations(), Contains(HasSubstr("another device's memory")));
  sim::Configure({});
  EXPECT_FALSE(IsOk(RunAlone(first, spec, first, 4)));
  EXPECT_THAT(sim::TakeViolations(), Contains(HasSubstr("leaves its allocation")));
}

TEST(Kernels, StayInsideArraysThatAreAllocatedOneByOne) {
  std::vector<Model> models;
  for (const ConformanceCase& each : ConformanceCases()) models.push_back(each.model);
  for (const DoctorCase& each : Must(DoctorCases())) models.push_back(each.model);
  const OpenDevices open = Must(Open(On("cuda:0", Precision::kF16)));
  Device& device = *open.entries[0].device;
  for (const Model& model : models) {
    const Graph graph = Must(Lower(model.graph(), true));
    const std::vector<Placement> places = PlaceValues(graph, {.storage = DType::kF16});
    const std::vector<bool> invariant = graph.Invariant();
    const auto array = [&](NodeId id) {
      return ArraySpec{places[id].dtype, Resolve(graph.nodes[id].type.dims, 2), invariant[id]};
    };
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph.nodes[id];
      if (invariant[id] || places[id].owner != id || node.operands.empty()) continue;
      KernelSpec spec = {.op = node.op, .result = array(id)};
      for (const NodeId operand : node.operands) spec.operands.push_back(array(operand));
      ASSERT_TRUE(IsOk(RunAlone(device, spec, device))) << ToString(model);
    }
  }
}

TEST(Kernels, AreFusedWhereTheLibrariesAllowItAndRightWhereTheyDoNot) {
  for (const bool refuses : {false, true}) {
    sim::Configure({.faults = {.no_fused_kernels = refuses}});
    // The stem, two in each of eight blocks, and three shortcuts.
    EXPECT_EQ(CountOneRow(SmallResNet(), Precision::kF16).fused_convolutions, refuses ? 0 : 20);
    EXPECT_EQ(CountOneRow(SmallVit(), Precision::kF16).fused_attentions, refuses ? 0 : 2);
  }
}

TEST(Kernels, NeverFallBackToTheCpu) {
  sim::Configure({.faults = {.no_kernels = true}});
  EXPECT_TRUE(FailsWith(Executor::Create(SmallResNet(), On("auto")),
                        {"cuda:0", "node", "cuDNN has no fit kernel"}));
}

TEST(Kernels, ASumAndItsLayerNormAreOneAndAttentionReadsSlicesInPlace) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 5, 8});
  const Value sum = x + b.Input("residual", DType::kF32, {kBatch, 5, 8});
  const Value all = Linear(b.root() / "qkv", LayerNorm(b.root() / "norm", sum), {.out = 24});
  const Value mixed =
      Attention(Slice(all, 2, 0, 8), Slice(all, 2, 8, 16), Slice(all, 2, 16, 24), {});
  b.Output("y", mixed * sum);
  const Model model = Seeded(b);
  EXPECT_EQ(CountOneRow(model, Precision::kBF16).own_kernels, 3)
      << "the norm, the last product, and the executor's look for overflows";
  EXPECT_EQ(CountOneRow(model, Precision::kF16).own_kernels, 6)
      << "also a scan, and the alarms of two outputs";
}

TEST(Transfers, PixelsGoUpAsBytesAndOnlyPooledFeaturesComeDownWithNothingPlanned) {
  const Model model = Must(WithPixelInput(Must(Extract(SmallResNet(), {"layer2:mean"}))));
  const Executor executor = Must(Executor::Create(model, On("cuda:0")));
  sim::Configure({});
  EXPECT_TRUE(RunsRight(executor, 8));
  EXPECT_EQ(sim::ReadCounts().uploaded_bytes, 8 * 32 * 32 * 3);
  EXPECT_EQ(sim::ReadCounts().downloaded_bytes, 8 * 8 * 4);
  EXPECT_EQ(sim::ReadCounts().allocations + sim::ReadCounts().plans, 0);
}

TEST(Transfers, AnyBatchSizeHasAtMostFiveBuckets) {
  const OpenDevices open = Must(Open(On("cuda:0", Precision::kF32, {})));
  const Device& device = *open.entries[0].device;
  EXPECT_EQ(device.BatchSizes(64 * 112 * 112 * 4, 0), (Shape{1, 8, 32, 64, 128}));
  EXPECT_EQ(device.BatchSizes(1, 1000), (Shape{1, 63, 250, 500, 1000}));
  EXPECT_EQ(device.BatchSizes(int64_t{1} << 32, 0), Shape{1});
}

// SmallMlp's four constants.
constexpr int64_t kMlpBytes = (9 * 6 + 9 + 3 * 9 + 3) * 4;

TEST(Constants, AreUploadedOnceAndBroadcastAtCreationAndAtAnUpdate) {
  Executor executor = Must(Executor::Create(SmallMlp(), On("cuda")));
  EXPECT_EQ(executor.stats().size(), 8);
  EXPECT_EQ(sim::ReadCounts().uploaded_bytes, kMlpBytes);
  EXPECT_EQ(sim::ReadCounts().broadcasts, 4);
  Must(executor.Update({{"fc2.bias", RandomTensor({3}, 1)}}));
  EXPECT_EQ(sim::ReadCounts().uploaded_bytes, kMlpBytes + 3 * 4);
  EXPECT_EQ(sim::ReadCounts().broadcasts, 5);
  EXPECT_EQ(sim::ReadCounts().peer_copies, 0);
  EXPECT_TRUE(RunsRight(executor, 64));
}

TEST(Constants, LargerThanTheStagingBufferArriveWhole) {
  GraphBuilder b;
  Linear(b.root() / "fc", b.Input("x", DType::kF32, {kBatch, 512}), {.out = 2100});
  EXPECT_TRUE(RunsRight(Must(Executor::Create(Seeded(b), On("cuda:0,cuda:1"))), 2));
}

TEST(Constants, GoByPlainCopiesWithoutNcclAndNeedNoneForAGpuListedTwice) {
  cuda::CudaOptions without = sim::BackendOptions();
  without.load_nccl = [] { return absl::NotFoundError("no such file"); };
  const Executor executor =
      Must(Executor::Create(SmallMlp(), On("cuda:2,cuda:0,cuda:1", Precision::kF32, without)));
  EXPECT_EQ(sim::ReadCounts().uploaded_bytes, kMlpBytes);
  EXPECT_EQ(sim::ReadCounts().peer_copies, 2 * 4);
  EXPECT_TRUE(RunsRight(executor, 64));
  EXPECT_TRUE(RunsRight(SmallMlp(), On("cuda:1,cuda:1")));
  EXPECT_EQ(sim::ReadCounts().broadcasts, 0);
  EXPECT_TRUE(RunsRight(SmallMlp(), On("cuda:1,cuda:3,cuda:1")));
}

TEST(Constants, GoByPlainCopiesOnceNcclHasFailedOrStalled) {
  cuda::CudaOptions hasty = sim::BackendOptions();
  hasty.collective_timeout = std::chrono::milliseconds(500);
  const std::pair<sim::Faults, const char*> cases[] = {
      {{.no_network = true}, "cannot connect"},
      {{.stall_connection = true}, "did not connect the GPUs (cuda:0, cuda:1) within 0.5 s"},
      {{.stall_broadcast = true}, "did not broadcast"},
      {{.fail_broadcast = true}, "cannot broadcast"}};
  for (const auto& [faults, reason] : cases) {
    sim::Configure({.faults = faults});
    const Executor executor =
        Must(Executor::Create(SmallMlp(), On("cuda:0,cuda:1", Precision::kF32, hasty)));
    EXPECT_THAT(executor.notes(), ElementsAre(AllOf(HasSubstr("plain copies"), HasSubstr(reason))));
    EXPECT_EQ(sim::ReadCounts().peer_copies, 4);
    EXPECT_LE(sim::ReadCounts().broadcasts, 1);
    EXPECT_TRUE(RunsRight(executor, 64));
  }
  sim::Configure({});
  Executor executor = Must(Executor::Create(SmallMlp(), On("cuda:0,cuda:1")));
  sim::Configure({.faults = {.fail_broadcast = true}});
  Must(executor.Update({{"fc2.bias", RandomTensor({3}, 1)}}));
  EXPECT_THAT(executor.notes(), ElementsAre(HasSubstr("plain copies")));
  EXPECT_TRUE(RunsRight(executor, 64));
}

TEST(Memory, RunningOutLowersTheBatchSizeAndSaysSo) {
  ExecutorOptions options = On("cuda:0,cuda:1");
  options.batch_size = 64;
  const Model model = Must(Extract(SmallResNet(), {"layer1"}));
  sim::Configure({.cards = {{}, {.memory = 200'000}}});
  {
    const Executor executor = Must(Executor::Create(model, options));
    EXPECT_EQ(executor.stats()[0].batch_size, 64);
    EXPECT_EQ(executor.stats()[1].batch_size, 4);
    EXPECT_THAT(executor.notes().back(), AllOf(HasSubstr("lowered the batch size of cuda:1 to 4"),
                                               HasSubstr("cannot allocate")));
    EXPECT_TRUE(RunsRight(executor));
  }
  sim::Configure({.cards = {{}, {.memory = 10'000}}});
  EXPECT_TRUE(FailsWith(Executor::Create(model, options), {"cuda:1", "out of memory"}));
}

TEST(Memory, AnyOneAllocationMayFail) {
  sim::Configure({.cards = {{}, {}}});
  Must(Executor::Create(SmallMlp(), On("cuda")));
  const int64_t allocations = sim::ReadCounts().allocations;
  for (int64_t failed = 1; failed <= allocations; ++failed) {
    sim::Configure({.cards = {{}, {}}, .faults = {.failed_allocation = failed}});
    const absl::StatusOr<Executor> executor = Executor::Create(SmallMlp(), On("cuda"));
    EXPECT_TRUE(executor.ok() ? RunsRight(*executor) : IsOk(executor)) << failed;
  }
}

TEST(AStickyError, FailsAllPendingAndLaterWorkAndNamesTheGpu) {
  for (const Schedule schedule : {Schedule::kLazy, Schedule::kEager, Schedule::kRandom}) {
    sim::Configure({});
    const Executor executor = Must(Executor::Create(SmallMlp(), On("cuda:0,cuda:1")));
    sim::Configure({.schedule = schedule, .faults = {.sticky_kernel = 5, .sticky_gpu = 1}});
    const TensorMap inputs = RandomInputs(executor.model(), 400);
    const TensorMap expected = Expected(executor.model(), inputs);
    std::vector<PendingRun> runs;
    absl::StatusOr<PendingRun> next;
    while ((next = executor.Submit(inputs)).ok()) runs.push_back(*std::move(next));
    EXPECT_TRUE(absl::IsAborted(next.status()));
    EXPECT_TRUE(FailsWith(next, {"cuda:1", "illegal memory access", "GPU is lost"}));
    int failures = 0;
    for (const PendingRun& run : runs) {
      const absl::StatusOr<TensorMap> outputs = run.Wait();
      failures += outputs.ok() ? 0 : 1;
      EXPECT_TRUE(outputs.ok() ? IsClose(*outputs, expected)
                               : FailsWith(outputs, {"cuda:1", "lost"}));
    }
    EXPECT_GT(failures, 0);
  }
}

TEST(AStickyError, WhileAKernelIsTriedIsNoReasonToTryAnother) {
  // Three arrays are filled first.
  sim::Configure({.faults = {.sticky_kernel = 4}});
  EXPECT_TRUE(FailsWith(Executor::Create(SmallMlp(), On("cuda:0")), {"cuda:0", "GPU is lost"}));
}

TEST(Choosing, WithoutADriverOrAGpuCudaFailsAndAutoTakesTheCpu) {
  for (const auto& [error, reason] : {std::pair(cudaErrorInsufficientDriver, "no NVIDIA driver"),
                                      std::pair(cudaErrorNoDevice, "finds no GPU")}) {
    sim::Configure({.faults = {.start = error}});
    EXPECT_TRUE(FailsWith(Executor::Create(SmallMlp(), On("cuda")), {reason}));
    const Executor executor = Must(Executor::Create(SmallMlp(), On("auto")));
    EXPECT_EQ(executor.backend(), "cpu");
    EXPECT_THAT(executor.notes()[0], HasSubstr(reason));
  }
}

TEST(Choosing, MixedArchitecturesWorkTogetherAndOldOnesAreLeftOut) {
  sim::Configure({.cards = {{70}, {75}, {90}, {120}}});
  const Executor executor = Must(Executor::Create(SmallVit(), On("auto", Precision::kF16)));
  EXPECT_THAT(executor.notes().back(),
              HasSubstr("every usable GPU: cuda:1 (Simulated GPU, compute capability 7.5"));
  EXPECT_EQ(executor.stats().size(), 3);
  EXPECT_TRUE(RunsRight(executor, 24));
  EXPECT_EQ(Must(Open(On("cuda", Precision::kBF16))).entries.size(), 2);
  EXPECT_TRUE(FailsWith(Open(On("cuda:0")), {"cuda:0", "needs compute capability 7.5"}));
  EXPECT_TRUE(
      FailsWith(Open(On("cuda:1", Precision::kBF16)), {"bf16 needs compute capability 8.0"}));
  EXPECT_TRUE(FailsWith(Open(On("cuda:4")), {"there is no cuda:4"}));
}

TEST(TheDoctor, NamesTheGpuAndTheOpThatDisagree) {
  sim::Configure({.cards = {{75}, {90}}, .faults = {.wrong_gpu = 1}});
  std::string report;
  const auto print = [&](std::string_view line) {
    report.append(line).append("\n");
    return absl::OkStatus();
  };
  EXPECT_TRUE(FailsWith(Diagnose(print, On("cuda").backends), {"failed checks"}));
  const size_t second = report.find("cuda:1: Simulated GPU");
  EXPECT_THAT(report.substr(0, second),
              HasSubstr("f16: 8 of 8 checks agree with the CPU\n  bf16: not checked"));
  EXPECT_THAT(report.substr(second), HasSubstr("f32: FAILED products: 'linear_sum_gelu' differs"));
}

}  // namespace
}  // namespace layertap::testing
