#include "layertap/kernels/cuda/cuda_backend.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <numeric>
#include <set>

#include "absl/strings/str_join.h"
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
      : gpu_(std::move(gpu)),
        info_(std::move(info)),
        spare_bytes_(options.spare_bytes),
        max_batch_size_(options.max_batch_size) {}

  int ordinal() const { return gpu_.card->ordinal(); }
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
    sequence->AddScanOfResults();
    return sequence;
  }
  absl::StatusOr<std::unique_ptr<Kernel>> CompileAlarms(
      int64_t rows, const std::optional<ArraySpec>& output) override {
    LAYERTAP_ASSIGN_OR_RETURN(std::shared_ptr<Context> context, Enter());
    return NewAlarmKernel(rows, output, std::move(context));
  }
  std::vector<std::string> TakeNotes() override { return notes_->Take(); }

 private:
  // Makes this GPU the current device of the worker's thread, which it then stays.
  absl::StatusOr<std::shared_ptr<Context>> Enter() {
    LAYERTAP_RETURN_IF_ERROR(Check(cudaSetDevice(ordinal()), "use the GPU"));
    std::shared_ptr<Context> context = context_.lock();
    if (context == nullptr) context_ = context = std::make_shared<Context>(gpu_, notes_);
    return context;
  }

  const Gpu gpu_;
  const DeviceInfo info_;
  const int64_t spare_bytes_;
  const int64_t max_batch_size_;
  const std::shared_ptr<Notes> notes_ = std::make_shared<Notes>();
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

absl::Status CheckOrdinal(int ordinal, int count) {
  if (ordinal >= 0 && ordinal < count) return absl::OkStatus();
  return InvalidArgument("there is no cuda:", ordinal, ": the last GPU is cuda:", count - 1);
}

// Fails if the GPU has less than `wanted` bytes free, or if another process holds it alone.
absl::Status CheckFree(int ordinal, int64_t wanted) {
  size_t free = 0;
  size_t total = 0;
  const absl::Status status =
      OnGpu(ordinal, [&] { return Check(cudaMemGetInfo(&free, &total), "use the GPU"); });
  if (!status.ok()) return FailedPrecondition("cuda:", ordinal, " is not free: ", status.message());
  if (static_cast<int64_t>(free) >= wanted) return absl::OkStatus();
  return FailedPrecondition("cuda:", ordinal, " is full: only ", FormatBytes(free), " of its ",
                            FormatBytes(total), " are free");
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const CudaOptions& options)
      : options_(options),
        broadcaster_(options),
        winners_(
            std::make_shared<Winners>(options.cache_folder.value_or(Winners::DefaultFolder()))) {}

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
    const absl::Status cudnn = options_.load_cudnn();
    return {driver > 0 ? "driver for " + cuda(driver) : "no driver",
            // Without a driver, the runtime does not tell its version.
            cuda(runtime > 0 ? runtime : CUDART_VERSION) + " runtime",
            "cuBLASLt " + dotted(cublasLtGetVersion()),
            cudnn.ok() ? "cuDNN " + dotted(cudnnGetVersion()) : std::string(cudnn.message()),
            broadcaster_.DescribeNccl()};
  }

  absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(const OpenOptions& options) override {
    LAYERTAP_ASSIGN_OR_RETURN(const int count, CountDevices());
    if (options.precision == Precision::kInt8) {
      return Unimplemented("int8 runs only on the CPU: for a GPU, choose options.precision=f16");
    }
    LAYERTAP_RETURN_IF_ERROR(options_.load_cudnn());
    LAYERTAP_ASSIGN_OR_RETURN(const Switches switches, ReadSwitches());
    const bool all = options.ordinals.empty();
    std::vector<int> ordinals = options.ordinals;
    if (all) {
      ordinals.resize(count);
      std::iota(ordinals.begin(), ordinals.end(), 0);
    }
    std::vector<std::unique_ptr<Device>> devices;
    std::vector<std::string> refusals;
    for (const int ordinal : ordinals) {
      LAYERTAP_RETURN_IF_ERROR(CheckOrdinal(ordinal, count));
      absl::StatusOr<std::unique_ptr<Device>> device =
          OpenOne(ordinal, options.precision, switches);
      absl::Status status = device.status();
      if (!all) LAYERTAP_RETURN_IF_ERROR(status);
      if (status.ok() && all && options.only_free)
        status = CheckFree(ordinal, options_.min_free_bytes);
      if (status.ok()) {
        devices.push_back(*std::move(device));
      } else {
        refusals.emplace_back(status.message());
      }
    }
    const std::scoped_lock lock(mutex_);
    if (all) left_out_.clear();
    if (devices.empty()) return FailedPrecondition(absl::StrJoin(refusals, "; "));
    for (const std::string& refusal : refusals)
      left_out_.push_back("left out a GPU, since " + refusal);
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

  std::vector<std::string> TakeNotes() override {
    const std::string failure = broadcaster_.TakeFailure();
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> notes = std::exchange(left_out_, {});
    if (!failure.empty()) {
      notes.push_back(
          absl::StrCat("the weights are spread by plain copies, and not by NCCL (", failure, ")"));
    }
    return notes;
  }

  absl::StatusOr<uintptr_t> SharedStream(int ordinal) override {
    LAYERTAP_ASSIGN_OR_RETURN(GpuStream* stream, Shared(ordinal));
    return reinterpret_cast<uintptr_t>(stream->get());
  }

  absl::Status AwaitShared(int ordinal, bool all_streams) override {
    LAYERTAP_ASSIGN_OR_RETURN(GpuStream* stream, Shared(ordinal));
    return OnGpu(ordinal, [&] {
      return all_streams ? Check(cudaDeviceSynchronize(), "finish the queued work")
                         : stream->Synchronize();
    });
  }

 private:
  absl::StatusOr<Switches> ReadSwitches() const {
    if (options_.switches) return *options_.switches;
    constexpr char kVariable[] = "LAYERTAP_CUDA_SWITCHES";
    const char* list = std::getenv(kVariable);
    absl::StatusOr<Switches> switches = Switches::Parse(list != nullptr ? list : "");
    if (!switches.ok()) return WithContext(switches.status(), kVariable, " is wrong");
    return switches;
  }

  absl::StatusOr<GpuStream*> Shared(int ordinal) {
    LAYERTAP_ASSIGN_OR_RETURN(const int count, CountDevices());
    LAYERTAP_RETURN_IF_ERROR(CheckOrdinal(ordinal, count));
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<GpuStream>& stream = shared_streams_[ordinal];
    if (stream != nullptr) return stream.get();
    LAYERTAP_RETURN_IF_ERROR(OnGpu(ordinal, [&] {
      LAYERTAP_ASSIGN_OR_RETURN(stream, GpuStream::Create(ordinal));
      return absl::OkStatus();
    }));
    return stream.get();
  }

  std::shared_ptr<Card> CardOf(int ordinal, const cudaDeviceProp& properties) {
    const int capability = properties.major * 10 + properties.minor;
    const std::string kind =
        absl::StrCat(properties.name, " ", capability, " ", properties.multiProcessorCount,
                     " cuDNN ", cudnnGetVersion(), " cuBLASLt ", cublasLtGetVersion());
    const std::scoped_lock lock(mutex_);
    std::weak_ptr<Card>& known = cards_[ordinal];
    std::shared_ptr<Card> card = known.lock();
    if (card == nullptr) known = card = std::make_shared<Card>(ordinal, capability, kind);
    return card;
  }

  absl::StatusOr<std::unique_ptr<Device>> OpenOne(int ordinal, Precision precision,
                                                  const Switches& switches) {
    const std::string name = absl::StrCat("cuda:", ordinal);
    cudaDeviceProp card{};
    LAYERTAP_RETURN_IF_ERROR(
        WithContext(Check(cudaGetDeviceProperties(&card, ordinal), "query the GPU"), name));
    const std::string description =
        absl::StrCat(Printable(card.name), ", compute capability ", card.major, ".", card.minor,
                     ", ", FormatBytes(card.totalGlobalMem));
    const Gpu gpu = {CardOf(ordinal, card),
                     precision,
                     switches,
                     {switches.tune ? winners_ : nullptr, options_.min_tuned_flops,
                      options_.on_trial, options_.try_all}};
    const bool needs_ampere = precision == Precision::kBF16 || precision == Precision::kTF32;
    if (gpu.card->capability() < (needs_ampere ? 80 : 75)) {
      return FailedPrecondition(name, " (", description, ") is too old: ", PrecisionName(precision),
                                " needs compute capability ", needs_ampere ? "8.0" : "7.5");
    }
    return std::make_unique<GpuDevice>(gpu,
                                       DeviceInfo{.name = name,
                                                  .memory_space = &spaces_[ordinal],
                                                  .discrete = true,
                                                  .storage = StorageOf(precision),
                                                  .fuses_residual_norm = true,
                                                  .slices_attention = true,
                                                  .raises_alarms = precision != Precision::kF32,
                                                  .wide_residuals = switches.wide_residuals,
                                                  .description = description},
                                       options_);
  }

  const CudaOptions options_;
  Broadcaster broadcaster_;
  const std::shared_ptr<Winners> winners_;
  std::mutex mutex_;
  std::map<int, std::weak_ptr<Card>> cards_;
  std::map<int, std::unique_ptr<GpuStream>> shared_streams_;
  // The notes of the latest Open.
  std::vector<std::string> left_out_;
  // Only the addresses matter.
  char spaces_[kMaxDevices] = {};
};

}  // namespace

std::unique_ptr<Backend> NewCudaBackend(const CudaOptions& options) {
  return std::make_unique<CudaBackend>(options);
}

}  // namespace layertap::cuda
