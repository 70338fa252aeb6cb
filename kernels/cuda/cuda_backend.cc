#include "layertap/kernels/cuda/cuda_backend.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "layertap/core/device_name.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/kernels/cuda/broadcast.h"
#include "layertap/kernels/cuda/ops.h"

namespace layertap::cuda {
namespace {

class GpuDevice final : public Device {
 public:
  GpuDevice(Gpu gpu, DeviceInfo info, const CudaOptions& options)
      : gpu_(gpu),
        info_(std::move(info)),
        spare_bytes_(options.spare_bytes),
        max_batch_size_(options.max_batch_size) {}

  int ordinal() const { return gpu_.ordinal; }
  const DeviceInfo& info() const override { return info_; }

  // At most five sizes, since each has plans of its own, and some plans are compiled on the spot.
  std::vector<int64_t> BatchSizes(int64_t row_bytes, int64_t limit) const override {
    constexpr int64_t kLargestValue = 512 << 20;
    const int64_t largest =
        limit > 0
            ? limit
            : std::bit_floor(std::clamp<uint64_t>(kLargestValue / row_bytes, 1, max_batch_size_));
    std::set<int64_t> sizes = {1};
    for (const int64_t part : {1, 2, 4, 16}) sizes.insert((largest + part - 1) / part);
    return {sizes.begin(), sizes.end()};
  }

  absl::StatusOr<Buffer> Allocate(int64_t bytes) override {
    absl::StatusOr<Buffer> buffer;
    LAYERTAP_RETURN_IF_ERROR(OnGpu(ordinal(), [&] {
      buffer = AllocateOnGpu(ordinal(), bytes, spare_bytes_);
      return absl::OkStatus();
    }));
    return buffer;
  }
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) override {
    absl::StatusOr<Buffer> buffer;
    LAYERTAP_RETURN_IF_ERROR(OnGpu(ordinal(), [&] {
      buffer = AllocatePinned(ordinal(), bytes);
      return absl::OkStatus();
    }));
    return buffer;
  }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    LAYERTAP_ASSIGN_OR_RETURN(std::shared_ptr<Context> context, Enter());
    LAYERTAP_ASSIGN_OR_RETURN(auto stream, GpuStream::Create(ordinal(), context));
    context->Keep(*stream);
    return stream;
  }
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override {
    LAYERTAP_RETURN_IF_ERROR(Enter().status());
    return NewGpuEvent();
  }
  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const KernelSpec& spec) override {
    LAYERTAP_ASSIGN_OR_RETURN(std::shared_ptr<Context> context, Enter());
    auto sequence = std::make_unique<Sequence>(spec, std::move(context));
    const auto lower = [&](const auto& op) -> absl::Status {
      if constexpr (requires { Lower(op, *sequence); }) {
        return Lower(op, *sequence);
      } else {
        return Unimplemented("the GPU has no kernel for ", op.kName);
      }
    };
    LAYERTAP_RETURN_IF_ERROR(std::visit(lower, spec.op));
    return sequence;
  }

 private:
  // Makes this GPU the current device of the worker's thread, which it then stays.
  absl::StatusOr<std::shared_ptr<Context>> Enter() {
    LAYERTAP_RETURN_IF_ERROR(Check(cudaSetDevice(ordinal()), "use the GPU"));
    std::shared_ptr<Context> context = context_.lock();
    if (context == nullptr) context_ = context = std::make_shared<Context>(gpu_);
    return context;
  }

  const Gpu gpu_;
  const DeviceInfo info_;
  const int64_t spare_bytes_;
  const int64_t max_batch_size_;
  // Streams and kernels own it, so that it ends on the worker's thread, as they do.
  std::weak_ptr<Context> context_;
};

absl::StatusOr<int> CountDevices() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && count > 0) return std::min(count, kMaxDevices);
  cudaGetLastError();
  if (error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary) {
    return FailedPrecondition("no NVIDIA driver for CUDA 13 is installed (version 580 or later)");
  }
  if (error == cudaSuccess || error == cudaErrorNoDevice) {
    return FailedPrecondition("the NVIDIA driver finds no GPU (see CUDA_VISIBLE_DEVICES)");
  }
  return FailedPrecondition("CUDA cannot start (", cudaGetErrorString(error), ")");
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const CudaOptions& options) : options_(options), broadcaster_(options) {}

  std::string_view name() const override { return "cuda"; }

  std::vector<std::string> Libraries() override {
    int driver = 0;
    int runtime = 0;
    cudaDriverGetVersion(&driver);
    cudaRuntimeGetVersion(&runtime);
    const auto cuda = [](int v) { return absl::StrCat("CUDA ", v / 1000, ".", v / 10 % 100); };
    const auto dotted = [](size_t v) {
      return absl::StrCat(v / 10000, ".", v / 100 % 100, ".", v % 100);
    };
    return {driver > 0 ? "driver for " + cuda(driver) : "no driver",
            // Without a driver, the runtime does not tell its version.
            cuda(runtime > 0 ? runtime : CUDART_VERSION) + " runtime",
            "cuBLASLt " + dotted(cublasLtGetVersion()), "cuDNN " + dotted(cudnnGetVersion()),
            broadcaster_.DescribeNccl()};
  }

  absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(const OpenOptions& options) override {
    LAYERTAP_ASSIGN_OR_RETURN(const int count, CountDevices());
    const bool all = options.ordinals.empty();
    std::vector<int> ordinals = options.ordinals;
    if (all) {
      ordinals.resize(count);
      std::iota(ordinals.begin(), ordinals.end(), 0);
    }
    std::vector<std::unique_ptr<Device>> devices;
    absl::Status refusal;
    for (const int ordinal : ordinals) {
      if (ordinal >= count) {
        return InvalidArgument("there is no cuda:", ordinal, ": the last GPU is cuda:", count - 1);
      }
      absl::StatusOr<std::unique_ptr<Device>> device = OpenOne(ordinal, options.precision);
      refusal.Update(device.status());
      if (device.ok()) devices.push_back(*std::move(device));
    }
    if (!refusal.ok() && (!all || devices.empty())) return refusal;
    return devices;
  }

  absl::StatusOr<std::vector<Buffer>> Replicate(int64_t bytes,
                                                const std::function<absl::Status(std::byte*)>& fill,
                                                std::span<const Device* const> devices) override {
    std::vector<int> gpus;
    gpus.reserve(devices.size());
    for (const Device* device : devices)
      gpus.push_back(static_cast<const GpuDevice*>(device)->ordinal());
    LAYERTAP_ASSIGN_OR_RETURN(const Buffer host, AllocateHost(bytes));
    LAYERTAP_RETURN_IF_ERROR(fill(host.get()));
    return broadcaster_.Spread({host.get(), static_cast<size_t>(bytes)}, gpus);
  }

 private:
  absl::StatusOr<std::unique_ptr<Device>> OpenOne(int ordinal, Precision precision) {
    const std::string name = absl::StrCat("cuda:", ordinal);
    cudaDeviceProp card{};
    LAYERTAP_RETURN_IF_ERROR(
        WithContext(Check(cudaGetDeviceProperties(&card, ordinal), "query the GPU"), name));
    const std::string description =
        absl::StrCat(Printable(card.name), ", compute capability ", card.major, ".", card.minor,
                     ", ", FormatBytes(card.totalGlobalMem));
    const Gpu gpu = {ordinal, card.major * 10 + card.minor,
                     precision == Precision::kF32   ? DType::kF32
                     : precision == Precision::kF16 ? DType::kF16
                                                    : DType::kBF16};
    if (const bool bf16 = precision == Precision::kBF16; gpu.capability < (bf16 ? 80 : 75)) {
      return FailedPrecondition(name, " (", description, ") is too old: ", PrecisionName(precision),
                                " needs compute capability ", bf16 ? "8.0" : "7.5");
    }
    return std::make_unique<GpuDevice>(gpu,
                                       DeviceInfo{.name = name,
                                                  .memory_space = &spaces_[ordinal],
                                                  .discrete = true,
                                                  .storage = gpu.dtype,
                                                  .fuses_residual_norm = true,
                                                  .slices_attention = true,
                                                  .description = description},
                                       options_);
  }

  const CudaOptions options_;
  Broadcaster broadcaster_;
  // Only the addresses matter.
  char spaces_[kMaxDevices] = {};
};

}  // namespace

std::unique_ptr<Backend> NewCudaBackend(const CudaOptions& options) {
  return std::make_unique<CudaBackend>(options);
}

}  // namespace layertap::cuda
