// Which kernels and cards the backend takes, what it takes instead, and that it says so.
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "layertap/core/file.h"
#include "layertap/diagnostics/doctor.h"
#include "layertap/tests/cuda/gpus.h"
#include "layertap/tests/cuda/sim/sim.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using cuda::CudaOptions;
using cuda::Trial;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum Precision;

absl::StatusOr<Executor> Start(const Model& model, Precision precision,
                               const CudaOptions& options = sim::BackendOptions(),
                               const std::string& devices = "cuda:0") {
  return Executor::Create(model, {.devices = devices,
                                  .batch_size = 1,
                                  .precision = precision,
                                  .backends = {cuda::NewCudaBackend(options)},
                                  .check_gpus = false});
}

// Runs `rows` rows, and expects the reference's results. Returns what those rows alone asked for.
sim::Counts RunRight(const Executor& executor, int64_t rows = 1) {
  const TensorMap inputs = RandomInputs(executor.model(), rows);
  sim::ClearCounts();
  EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(executor.model(), inputs),
                      Tolerance(executor.precision())));
  return sim::ReadCounts();
}

std::vector<std::string> NotesAfterARun(const Model& model, Precision precision) {
  const Executor executor = Must(Start(model, precision));
  RunRight(executor);
  return executor.notes();
}

Model TwoConvolutions(Value (*activation)(const Value&, Where) = Relu) {
  GraphBuilder b;
  Value x = b.Input("x", DType::kF32, {kBatch, 8, 4, 4});
  for (int i = 0; i < 2; ++i) {
    x = activation(
        Conv2d(b.root() / "conv" / i, x, {.out = 8, .kernel = 3, .pad = 1, .bias = true}),
        Where::current());
  }
  b.Output("y", x);
  return Seeded(b);
}

std::string DoctorsReport() {
  std::string report;
  const auto print = [&](std::string_view line) {
    report.append(line).append("\n");
    return absl::OkStatus();
  };
  EXPECT_TRUE(IsOk(Diagnose(print, {cuda::NewCudaBackend(sim::BackendOptions())}))) << report;
  return report;
}

TEST(Fallbacks, AreNotTakenOrMentionedWhenAllWorks) {
  for (const Precision precision : {kF32, kTF32, kF16, kBF16}) {
    EXPECT_THAT(NotesAfterARun(TwoConvolutions(), precision), IsEmpty());
    EXPECT_THAT(NotesAfterARun(SmallVit(), precision), IsEmpty());
  }
}

TEST(Fallbacks, AttentionThatCannotBeCompiledRunsUnfusedAndSaysWhyOnce) {
  sim::Configure({.faults = {.no_compiler = true}});
  EXPECT_THAT(NotesAfterARun(SmallVit(), kF16),
              ElementsAre(AllOf(HasSubstr("without cuDNN's fused kernel"),
                                HasSubstr("compilation failed"))));
  sim::Configure({.cards = {{75}}});
  EXPECT_THAT(NotesAfterARun(SmallVit(), kF16), ElementsAre(HasSubstr("compute capability 8.0")));
}

TEST(Fallbacks, AKernelThatRefusesToRunIsReplacedBeforeTheFirstBatch) {
  sim::Configure({.faults = {.late_refusal = true}});
  for (const Model& model : {SmallMlp(), TwoConvolutions()}) {
    const Executor executor = Must(Start(model, kF16));
    EXPECT_THAT(executor.notes(), ElementsAre(HasSubstr("first choice of kernel failed")));
    EXPECT_EQ(RunRight(executor).plans, 0);
  }
}

TEST(Fallbacks, AProductSplitsItsSumsOnlyEvenlyAndInF32AndElseTakesAnOwnKernel) {
  sim::Configure({.faults = {.only_splits = true}});
  // Its first layer sums 6 products, and its second 9.
  EXPECT_THAT(NotesAfterARun(SmallMlp(), kF32), AllOf(Contains(HasSubstr("second choice")),
                                                      Contains(HasSubstr("of Layertap's own"))));
  sim::Configure({.faults = {.no_kernels = true}});
  for (const Precision precision : {kF32, kF16}) {
    EXPECT_THAT(NotesAfterARun(SmallVit(), precision), Contains(HasSubstr("of Layertap's own")));
  }
}

TEST(Fallbacks, AConvolutionWithoutAFusedEngineSaysSo) {
  sim::Configure({.faults = {.no_fused_kernels = true}});
  EXPECT_THAT(NotesAfterARun(TwoConvolutions(), kF16),
              ElementsAre(HasSubstr("apart from their bias"), HasSubstr("fallback engines")));
}

TEST(Fallbacks, AReluThatLosesNanIsFoundByMeasuringAndHidesNothing) {
  sim::Configure({.faults = {.relu_loses_nan = true}});
  const Model model = TwoConvolutions();
  std::vector<float> values = RandomTensor({2, 8, 4, 4}, 1).ToFloats();
  values[0] = NAN;
  const TensorMap inputs = {{"x", Floats({2, 8, 4, 4}, values)}};
  const std::vector<float> expected = Must(Expected(model, inputs).Get("y")).ToFloats();
  for (const Precision precision : {kF32, kTF32, kF16, kBF16}) {
    const Executor executor = Must(Start(model, precision));
    EXPECT_THAT(executor.notes(), ElementsAre(HasSubstr("turn NaN into a number")));
    const std::vector<float> y = Must(Must(executor.Run(inputs)).Get("y")).ToFloats();
    for (size_t i = 0; i < y.size(); ++i) {
      ASSERT_EQ(std::isnan(y[i]), std::isnan(expected[i])) << PrecisionName(precision) << " " << i;
    }
  }
}

TEST(Fallbacks, Bf16ScansNothingWhereNanSurvives) {
  const int64_t without = RunRight(Must(Start(TwoConvolutions(), kBF16))).own_kernels;
  sim::Configure({.faults = {.relu_loses_nan = true}});
  EXPECT_EQ(RunRight(Must(Start(TwoConvolutions(), kBF16))).own_kernels, without + 4)
      << "a scan for each layer, and the alarms of the output and of the executor's look at it";
}

TEST(Fallbacks, AllShowInTheDoctor) {
  sim::Configure(
      {.cards = {{}, {.memory = 100}, {}},
       .faults = {
           .late_refusal = true, .no_compiler = true, .relu_loses_nan = true, .no_network = true}});
  const std::string report = DoctorsReport();
  for (const char* part :
       {"cuda:1 is full", "first choice of kernel failed", "without cuDNN's fused kernel",
        "turn NaN into a number", "plain copies", "tf32: 8 of 8"}) {
    EXPECT_THAT(report, HasSubstr(part));
  }
}

TEST(Products, WithMoreMatricesThanAGridHoldsRunInPieces) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 70'000, 1, 2});
  b.Output("y", MatMul(x, Reshape(x, {kBatch, 70'000, 2, 1})));
  RunRight(Must(Start(Seeded(b), kF32)));
}

TEST(Products, RoundToTf32OnlyWhenAskedTo) {
  for (const Model& model : {SmallMlp(), TwoConvolutions()}) {
    const TensorMap inputs = RandomInputs(model, 2);
    const TensorMap expected = Expected(model, inputs);
    const TensorMap rounded = Must(Must(Start(model, kTF32)).Run(inputs));
    EXPECT_TRUE(IsClose(Must(Must(Start(model, kF32)).Run(inputs)), expected, 1e-5));
    EXPECT_FALSE(IsClose(rounded, expected, 1e-5));
    EXPECT_TRUE(IsClose(rounded, expected, 1e-3));
  }
  sim::Configure({.cards = {{75}}});
  EXPECT_TRUE(FailsWith(Start(SmallMlp(), kTF32), {"tf32 needs compute capability 8.0"}));
}

TEST(Products, OfTwoWorkersNeverOverlapOnACardWithTensorMemory) {
  sim::Configure({.cards = {{100}}});
  const Executor executor = Must(Start(SmallMlp(), kF16, sim::BackendOptions(), "cuda:0,cuda:0"));
  for (int round = 0; round < 20; ++round) RunRight(executor, 40);
  // Two backends know nothing of each other, which shows that the simulation would notice.
  EXPECT_THAT(sim::TakeViolations(), IsEmpty());
  const Executor stranger = Must(Start(SmallMlp(), kF16));
  const TensorMap inputs = RandomInputs(executor.model(), 400);
  for (int round = 0; sim::TakeViolations().empty(); ++round) {
    ASSERT_LT(round, 1000);
    const PendingRun beside = Must(stranger.Submit(inputs));
    Must(executor.Run(inputs));
  }
}

CudaOptions With(std::string_view switches) {
  CudaOptions options = sim::BackendOptions();
  options.switches = Must(cuda::Switches::Parse(switches));
  return options;
}

TEST(Switches, AreAListOfNames) {
  const cuda::Switches switches = Must(cuda::Switches::Parse(" -Tune, fused-activations,"));
  EXPECT_TRUE(!switches.tune && switches.fused_activations && switches.folded_stem);
  EXPECT_TRUE(FailsWith(cuda::Switches::Parse("-tunes"), {"no switch 'tunes'", "'tune'"}));
}

TEST(Switches, FuseGeluAndSiluIntoTheirLayers) {
  for (const auto activation : {Gelu, QuickGelu, Silu}) {
    GraphBuilder b;
    const Value wide =
        Linear(b.root() / "fc1", b.Input("x", DType::kF32, {kBatch, 3, 8}), {.out = 16});
    b.Output("y", Linear(b.root() / "fc2", activation(wide, Where::current()), {.out = 8}));
    for (const auto& [model, layers] :
         {std::pair(Seeded(b), 1), std::pair(TwoConvolutions(activation), 2)}) {
      sim::Configure({});
      EXPECT_EQ(RunRight(Must(Start(model, kF16))).fused_activations, 0);
      const CudaOptions fusing = With("+fused-activations");
      EXPECT_EQ(RunRight(Must(Start(model, kF32, fusing))).fused_activations, 0);
      for (const Precision precision : {kTF32, kF16}) {
        EXPECT_EQ(RunRight(Must(Start(model, precision, fusing))).fused_activations, layers);
      }
      sim::Configure({.faults = {.no_compiler = true}});
      const Executor unfused = Must(Start(model, kF16, fusing));
      EXPECT_THAT(unfused.notes(), ElementsAre(HasSubstr("activations run apart")));
      RunRight(unfused);
    }
  }
}

TEST(Switches, FuseAttentionWithABiasHiddenKeysAndSharedHeads) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 5, 32});
  const Value shared = Slice(x, 2, 8, 24);
  b.Output("bias", Attention(x, x, x, {.heads = 4, .bias = b.root().Param("bias", {1, 4, 5, 5})}));
  b.Output("window", Attention(x, x, x, {.heads = 4, .window = 1}));
  b.Output("causal", Attention(Slice(x, 1, 0, 3), shared, shared, {.heads = 4, .causal = true}));
  b.Output("shared", Attention(x, shared, shared, {.heads = 4}));
  const Model model = Seeded(b);
  EXPECT_EQ(RunRight(Must(Start(model, kF16))).fused_attentions, 4);
  EXPECT_EQ(RunRight(Must(Start(model, kF16, With("-fused-attention")))).fused_attentions, 0);
}

TEST(Switches, FoldAStemOfAnyKernelPaddingAndSize) {
  for (const auto& [kernel, pad, channels] :
       {std::tuple(Size2d(7), Size2d(3), 3), std::tuple(Size2d(3), Size2d(0), 1),
        std::tuple(Size2d(4, 5), Size2d(1, 2), 4)}) {
    GraphBuilder b;
    b.Output("y", Conv2d(b.root() / "stem", b.Input("x", DType::kF32, {kBatch, channels, 9, 12}),
                         {.out = 8, .kernel = kernel, .stride = 2, .pad = pad}));
    const Model model = Seeded(b);
    for (const bool folds : {true, false}) {
      CudaOptions options = With(folds ? "" : "-folded-stem");
      std::string problem;
      options.on_trial = [&](const Trial& trial) { problem = trial.problem; };
      RunRight(Must(Start(model, kF16, options)));
      EXPECT_THAT(problem, HasSubstr(folds ? "stride=1,1" : "stride=2,2"));
    }
  }
}

TEST(Tuning, TakesTheFastestAndRemembersItOnDisk) {
  const std::filesystem::path folder = std::filesystem::path(::testing::TempDir()) / "winners";
  for (const Model& model : {SmallMlp(), TwoConvolutions()}) {
    std::filesystem::remove_all(folder);
    CudaOptions options = sim::BackendOptions();
    options.cache_folder = folder;
    EXPECT_EQ(RunRight(Must(Start(model, kF32, options))).fastest_runs, 0)
        << "it is too small to time";
    options.min_tuned_flops = 0;
    const auto times = [&] {
      sim::ClearCounts();
      const Executor executor = Must(Start(model, kF32, options));
      const bool timed = sim::ReadCounts().timings > 0;
      EXPECT_EQ(RunRight(executor).fastest_runs, 2);
      return timed;
    };
    EXPECT_TRUE(times());
    EXPECT_FALSE(times());
    // One of these is no candidate, and the other is unfit.
    for (const char* damage : {"\xff", "A0 engine 0"}) {
      for (const auto& file : std::filesystem::directory_iterator(folder)) {
        Must(WriteFileAtomically(file.path(), damage));
      }
      EXPECT_TRUE(times());
      EXPECT_FALSE(times());
    }
    sim::Configure({.cards = {{120}}});
    EXPECT_TRUE(times()) << "another kind of card";
    sim::Configure({});
    options.switches = {.tune = false};
    EXPECT_EQ(RunRight(Must(Start(model, kF32, options))).fastest_runs, 0);
  }
}

TEST(Tuning, GoesOnWithoutItsFolder) {
  CudaOptions options = sim::BackendOptions();
  options.min_tuned_flops = 0;
  options.cache_folder = "/dev/null/winners";
  const Executor executor = Must(Start(SmallMlp(), kF32, options));
  EXPECT_THAT(executor.notes(),
              ElementsAre(AllOf(HasSubstr("timed again"), HasSubstr("/dev/null"))));
  EXPECT_EQ(RunRight(executor).fastest_runs, 2);
}

TEST(Tuning, CanMeasureEveryCandidateAndStillChoosesTheSame) {
  for (const Model& model : {SmallMlp(), TwoConvolutions()}) {
    CudaOptions options = sim::BackendOptions();
    std::vector<Trial> trials;
    options.on_trial = [&](const Trial& trial) { trials.push_back(trial); };
    options.try_all = true;
    EXPECT_EQ(RunRight(Must(Start(model, kF32, options))).fastest_runs, 0);
    EXPECT_GT(std::ranges::count(trials, true, &Trial::chosen), 0);
    EXPECT_GT(std::ranges::max(trials, {}, &Trial::error).error, 0.1);
    for (const Trial& trial : trials) {
      if (!trial.status.ok()) continue;
      EXPECT_TRUE(trial.seconds > 0 && trial.keeps_nan) << trial.candidate;
      EXPECT_EQ(trial.error > 0, !trial.unfit.empty()) << trial.candidate;
    }
  }
}

TEST(Cards, ThatAreFullOrHeldByOthersAreLeftOutUnlessNamed) {
  sim::Configure({.cards = {{.entry = cudaErrorDevicesUnavailable},
                            {},
                            {.memory = 4000},
                            {.entry = cudaErrorMemoryAllocation}}});
  for (const char* devices : {"auto", "cuda"}) {
    const Executor executor = Must(Start(SmallMlp(), kF16, sim::BackendOptions(), devices));
    ASSERT_EQ(executor.stats().size(), 1);
    EXPECT_THAT(
        executor.notes(),
        AllOf(Contains(AllOf(HasSubstr("cuda:0 is not free"), HasSubstr("busy"))),
              Contains(HasSubstr("cuda:2 is full: only 4.0")),
              Contains(AllOf(HasSubstr("cuda:3 is not free"), HasSubstr("out of memory")))));
    RunRight(executor);
  }
  EXPECT_TRUE(FailsWith(Start(SmallMlp(), kF32), {"cuda:0", "busy"}));
  sim::Configure({.cards = {{.memory = 10}, {.memory = 10}}});
  const Executor executor = Must(Start(SmallMlp(), kF32, sim::BackendOptions(), "auto"));
  EXPECT_EQ(executor.backend(), "cpu");
  EXPECT_THAT(executor.notes(),
              ElementsAre(AllOf(HasSubstr("cuda:0 is full"), HasSubstr("cuda:1 is full"))));
}

TEST(Cards, AreRefusedWithAnIncompleteCudnnSoAutoTakesTheCpu) {
  CudaOptions options = sim::BackendOptions();
  options.load_cudnn = [] { return absl::FailedPreconditionError("cuDNN is incomplete"); };
  const Executor executor = Must(Start(SmallMlp(), kF32, options, "auto"));
  EXPECT_THAT(executor.notes(), ElementsAre(AllOf(HasSubstr("the CPU"), HasSubstr("incomplete"))));
}

TEST(TheDoctor, HasCasesOfAJobsSizeThatAreRight) {
  for (const DoctorCase& each : Must(JobSizedCases())) RunRight(Must(Start(each.model, kF16)));
}

}  // namespace
}  // namespace layertap::testing
