// Gives the backend's graphs to NVIDIA's real cuDNN, which can plan for a GPU that is only
// described.
#include <dlfcn.h>

#include <cstdlib>
#include <set>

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
using cuda::CudnnPlan;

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
  explicit Recorder(DType dtype)
      : info_{.storage = dtype, .fuses_residual_norm = true, .slices_attention = true} {}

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
      convolutions.insert(ConvShape::Of(spec, info_.storage));
    if (std::holds_alternative<op::Attention>(spec.op))
      attentions.insert(AttentionShape::Of(spec, info_.storage, 90));
    return std::make_unique<Nothing>();
  }

  std::set<ConvShape> convolutions;
  std::set<std::optional<AttentionShape>> attentions;

 private:
  DeviceInfo info_;
};

std::string Describe(const ConvShape& shape) {
  return std::string(DTypeName(shape.dtype)) +
         ::testing::PrintToString(std::tuple(shape.x, shape.filter, shape.stride, shape.pad,
                                             shape.residual, shape.relu));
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

  cuda::CudnnTarget h100_;
  bool has_stub_ = false;
};

TEST_F(Deviceless, CudnnBuildsEveryConvolutionOfResNet50) {
  const Model model = ResNet50();
  for (const DType dtype : {DType::kF32, DType::kF16, DType::kBF16}) {
    Recorder recorder(dtype);
    recorder.Add(model, {1, 8, 32, 64, 128});
    EXPECT_EQ(recorder.convolutions.size(), 5 * 24);
    for (const ConvShape& shape : recorder.convolutions) {
      const auto plan = CudnnPlan::Create(h100_, shape);
      ASSERT_TRUE(IsOk(plan)) << Describe(shape);
      // Without TF32, not every shape has an engine with the epilogue.
      EXPECT_TRUE((*plan)->fused() || dtype == DType::kF32) << Describe(shape);
    }
  }
}

TEST_F(Deviceless, CudnnBuildsEveryConvolutionOfTheConformanceTable) {
  for (const DType dtype : {DType::kF32, DType::kF16, DType::kBF16}) {
    Recorder recorder(dtype);
    for (const ConformanceCase& each : ConformanceCases()) recorder.Add(each.model, {2});
    EXPECT_GT(recorder.convolutions.size(), 10);
    for (const ConvShape& shape : recorder.convolutions) {
      EXPECT_TRUE(IsOk(CudnnPlan::Create(h100_, shape))) << Describe(shape);
    }
  }
}

// The patch embedding is a matrix product, so ViT gives cuDNN only its attention.
TEST_F(Deviceless, CudnnCompilesEveryAttentionOfVitB16) {
  if (!has_stub_) GTEST_SKIP() << "the toolkit has no stub of the driver";
  const Model model = VitB16();
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    Recorder recorder(dtype);
    // Each takes seconds to compile.
    const Shape sizes = dtype == DType::kF16 ? Shape{1, 8, 32, 64, 128} : Shape{128};
    recorder.Add(model, sizes);
    // For each batch size: all tokens, and in the last block only the class token.
    ASSERT_EQ(recorder.attentions.size(), 2 * sizes.size());
    for (const std::optional<AttentionShape>& shape : recorder.attentions) {
      ASSERT_TRUE(shape.has_value());
      // The stub lets cuDNN choose an engine and compile its kernel, and refuses only to load that.
      const auto plan = CudnnPlan::Create(h100_, *shape);
      EXPECT_TRUE(plan.ok() || FailsWith(plan, {"cuLibraryLoadData returned error"}))
          << plan.status();
    }
  }
}

TEST_F(Deviceless, CudnnRefusesAGraphThatIsUnsound) {
  ConvShape shape = {DType::kF16, {8, 64, 56, 56}, {64, 64, 3, 3}, {8, 64, 56, 56},
                     {1, 1},      {1, 1},          {1, 1}};
  EXPECT_TRUE(IsOk(CudnnPlan::Create(h100_, shape)));
  shape.out[2] = 55;
  EXPECT_FALSE(IsOk(CudnnPlan::Create(h100_, shape)));
}

}  // namespace
}  // namespace layertap::testing
