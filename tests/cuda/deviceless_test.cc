// Gives the backend's graphs to NVIDIA's real cuDNN, which can plan for a GPU that is only
// described.
#include <dlfcn.h>

#include <cstdlib>
#include <map>
#include <set>

#include "layertap/diagnostics/doctor.h"
#include "layertap/kernels/cuda/cudnn.h"
#include "layertap/runtime/passes.h"
#include "layertap/runtime/program.h"
#include "layertap/tests/cuda/full_size.h"
#include "layertap/tests/kernels/cases.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

using cuda::AttentionShape;
using cuda::ConvShape;

// An H100 SXM, from its data sheet, in the form in which cuDNN saves a device's properties.
constexpr char kH100[] = R"({
  "deviceName": "H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
  "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132, "warpSize": 32,
  "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxCtasPerSM": 32,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152,
  "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "totalGlobalMem": 85000000000, "l2CacheSize": 52428800,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";

// Notes what the runtime asks a GPU to compile.
class Recorder final : public Device {
 public:
  explicit Recorder(Precision precision)
      : precision_(precision),
        info_{.storage = cuda::StorageOf(precision),
              .fuses_residual_norm = true,
              .slices_attention = true} {}

  void Add(const Model& model, const Shape& batch_sizes) {
    const Graph graph = Must(Lower(model.graph(), true));
    ConstantTable constants;
    for (const int64_t rows : batch_sizes) Must(Program::Compile(graph, rows, *this, constants));
  }

  const DeviceInfo& info() const override { return info_; }
  std::vector<int64_t> BatchSizes(int64_t, int64_t) const override { return {}; }
  absl::StatusOr<Buffer> Allocate(int64_t) override { return nullptr; }
  absl::StatusOr<Buffer> AllocateStaging(int64_t) override { return nullptr; }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override { return nullptr; }
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override { return nullptr; }
  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const KernelSpec& spec) override {
    struct Nothing final : Kernel {
      absl::Status Launch(Stream&, const KernelArgs&) override { return absl::OkStatus(); }
    };
    if (std::holds_alternative<op::Conv>(spec.op))
      convolutions.insert(ConvShape::Of(spec, precision_, /*may_fold=*/true));
    if (std::holds_alternative<op::Attention>(spec.op) && !convolutions_only)
      attentions.insert(Must(AttentionShape::Of(spec, precision_, 90)));
    return std::make_unique<Nothing>();
  }

  bool convolutions_only = true;
  std::set<ConvShape> convolutions;
  std::set<AttentionShape> attentions;

 private:
  Precision precision_;
  DeviceInfo info_;
};

constexpr Precision kPrecisions[] = {Precision::kF32, Precision::kTF32, Precision::kF16,
                                     Precision::kBF16};

ConvShape Plain(ConvShape shape) {
  shape.activation.reset();
  shape.bias = shape.residual = false;
  return shape;
}

class Deviceless : public ::testing::Test {
 protected:
  void SetUp() override {
    // Engines that are compiled at run time are offered only if a driver can be loaded.
    const char* stub = std::getenv("LAYERTAP_DRIVER_STUB");
    has_stub_ = stub != nullptr && *stub != '\0' && dlopen(stub, RTLD_NOW | RTLD_GLOBAL) != nullptr;
    Must(cuda::Check(
        cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &h100_.description),
        "start"));
    Must(cuda::Check(
        cudnnBackendSetAttribute(h100_.description, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                 CUDNN_TYPE_CHAR, sizeof(kH100), kH100),
        "start"));
    Must(cuda::Check(cudnnBackendFinalize(h100_.description), "start"));
  }
  void TearDown() override { cudnnBackendDestroyDescriptor(h100_.description); }

  // The first fit engine that builds, which is the backend's choice unless it times them.
  template <typename Shape>
  absl::StatusOr<std::string> Engine(const Shape& shape) const {
    const cuda::Problem problem = cuda::Pose(h100_, shape);
    absl::Status failure;
    for (const cuda::Problem::List& list : problem.lists) {
      const auto candidates = list.ask();
      failure.Update(candidates.status());
      for (const cuda::Candidate& candidate : candidates.value_or(std::vector<cuda::Candidate>())) {
        if (!candidate.unfit.empty()) continue;
        const absl::Status built = candidate.build().status();
        // The stub lets cuDNN compile a kernel, and refuses only to load that.
        if (built.ok() || FailsWith(built, {"cuLibraryLoadData returned error"})) {
          return candidate.name.substr(candidate.name.find("engine"));
        }
        failure.Update(built);
      }
    }
    return absl::NotFoundError(problem.text + ": " + failure.ToString());
  }

  cuda::CudnnTarget h100_;
  bool has_stub_ = false;
};

TEST_F(Deviceless, CudnnBuildsEveryConvolutionOfResNet50AndTheDoctorTriesItsUsualEngine) {
  const Model model = ResNet50();
  for (const Precision precision : kPrecisions) {
    Recorder recorder(precision);
    recorder.Add(model, {1, 8, 32, 64, 128});
    EXPECT_EQ(recorder.convolutions.size(), 5 * 24);
    std::map<std::string, int> uses;
    for (const ConvShape& shape : recorder.convolutions) {
      absl::StatusOr<std::string> engine = Engine(shape);
      // Without TF32, not every shape has an engine with the epilogue.
      if (!engine.ok() && precision == Precision::kF32) engine = Engine(Plain(shape));
      ASSERT_TRUE(IsOk(engine));
      uses[*engine] += shape.x[0] == 128 ? 1 : 0;
    }
    Recorder doctor(precision);
    for (const DoctorCase& each : Must(JobSizedCases())) doctor.Add(each.model, {kJobSizedRows});
    std::set<std::string> tried;
    for (const ConvShape& shape : doctor.convolutions) tried.insert(Must(Engine(shape)));
    const auto usual =
        std::ranges::max_element(uses, {}, [](const auto& use) { return use.second; });
    EXPECT_TRUE(tried.contains(usual->first))
        << PrecisionName(precision) << ::testing::PrintToString(std::pair(uses, tried));
  }
}

TEST_F(Deviceless, CudnnBuildsEveryConvolutionOfTheConformanceTable) {
  for (const Precision precision : kPrecisions) {
    Recorder recorder(precision);
    for (const ConformanceCase& each : ConformanceCases()) recorder.Add(each.model, {2});
    EXPECT_GT(recorder.convolutions.size(), 10);
    for (const ConvShape& shape : recorder.convolutions) EXPECT_TRUE(IsOk(Engine(Plain(shape))));
  }
}

// The patch embedding is a matrix product, so ViT gives cuDNN only its attention.
TEST_F(Deviceless, CudnnCompilesEveryAttentionOfVitB16) {
  if (!has_stub_) GTEST_SKIP() << "the toolkit has no stub of the driver";
  const Model model = VitB16();
  for (const Precision precision : {Precision::kF16, Precision::kBF16}) {
    Recorder recorder(precision);
    recorder.convolutions_only = false;
    // Each takes about a second to compile.
    const Shape sizes = precision == Precision::kF16 ? Shape{1, 8, 32, 64, 128} : Shape{128};
    recorder.Add(model, sizes);
    // For each batch size: all tokens, and in the last block only the class token.
    ASSERT_EQ(recorder.attentions.size(), 2 * sizes.size());
    for (const AttentionShape& shape : recorder.attentions) EXPECT_TRUE(IsOk(Engine(shape)));
  }
}

TEST_F(Deviceless, CudnnCompilesAttentionWithAMaskOrSharedHeads) {
  if (!has_stub_) GTEST_SKIP() << "the toolkit has no stub of the driver";
  // As in BERT, in its last block for one token, in Swin, and in a decoder with and without a mask.
  const AttentionShape shapes[] = {
      {Precision::kF16, 8, 12, 77, 77, 64, {768, 768, 768}, 12, cuda::Four{8, 1, 77, 80}},
      {Precision::kF16, 8, 12, 1, 77, 64, {768, 768, 768}, 12, cuda::Four{8, 1, 1, 80}},
      {Precision::kBF16, 64, 3, 49, 49, 32, {288, 288, 288}, 3, cuda::Four{1, 3, 49, 56}},
      {Precision::kBF16, 8, 16, 64, 64, 128, {2048, 1024, 1024}, 8, cuda::Four{1, 1, 64, 64}},
      {Precision::kBF16, 8, 16, 64, 64, 128, {2048, 1024, 1024}, 8}};
  for (const AttentionShape& shape : shapes) EXPECT_TRUE(IsOk(Engine(shape)));
}

TEST_F(Deviceless, CudnnCompilesALinearLayerWithGelu) {
  if (!has_stub_) GTEST_SKIP() << "the toolkit has no stub of the driver";
  EXPECT_TRUE(IsOk(Engine(
      cuda::LinearShape{Precision::kF16, 128 * 197, 3072, 768, true, op::UnaryKind::kGelu})));
}

TEST_F(Deviceless, CudnnCompilesAConvolutionWithSilu) {
  if (!has_stub_) GTEST_SKIP() << "the toolkit has no stub of the driver";
  ConvShape shape = {Precision::kBF16, {8, 64, 56, 56}, {64, 64, 3, 3}, {8, 64, 56, 56},
                     {1, 1},           {1, 1},          {1, 1}};
  shape.bias = true;
  shape.activation = op::UnaryKind::kSilu;
  EXPECT_TRUE(IsOk(Engine(shape)));
}

TEST_F(Deviceless, CudnnDescribesItsCandidatesAndRefusesAGraphThatIsUnsound) {
  ConvShape shape = {Precision::kF16, {8, 64, 56, 56}, {64, 64, 3, 3}, {8, 64, 56, 56},
                     {1, 1},          {1, 1},          {1, 1}};
  EXPECT_TRUE(IsOk(Engine(shape)));
  const std::string notes = Must(cuda::Pose(h100_, shape, /*all=*/true).lists[0].ask()).at(0).notes;
  EXPECT_TRUE(notes.starts_with("tensor cores") && notes.find("knob") != std::string::npos)
      << notes;
  shape.out[2] = 55;
  EXPECT_FALSE(IsOk(Engine(shape)));
}

}  // namespace
}  // namespace layertap::testing
