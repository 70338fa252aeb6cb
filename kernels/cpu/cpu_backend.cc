#include "layertap/kernels/cpu/cpu_backend.h"

#include <bit>
#include <cstring>
#include <ctime>
#include <numeric>

#include "layertap/core/cpu_count.h"
#include "layertap/kernels/cpu/chains.h"
#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/cpu/simd/int8.h"

namespace layertap {
namespace cpu {
namespace {

struct DoneEvent final : Event {
  absl::Status Synchronize() override { return absl::OkStatus(); }
};

struct InlineStream final : Stream {
  absl::Status Upload(const std::byte* host, std::byte* device, int64_t bytes) override {
    std::memcpy(device, host, bytes);
    return absl::OkStatus();
  }
  absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes) override {
    std::memcpy(host, device, bytes);
    return absl::OkStatus();
  }
  absl::Status Record(Event&) override { return absl::OkStatus(); }
  absl::Status Wait(Event&) override { return absl::OkStatus(); }
  absl::Status Synchronize() override { return absl::OkStatus(); }
};

class InlineKernel final : public Kernel {
 public:
  InlineKernel(CpuKernel kernel, const KernelSpec& spec)
      : kernel_(std::move(kernel)),
        own_scratch_(RoundUp(kernel_.scratch_words * 4, kDeviceAlignment)),
        packs_itself_(kernel_.weight_packing && !spec.operands[1].constant) {}

  std::optional<Packing> packing(int operand) const override {
    if (operand == 0 && kernel_.table_as_tensor)
      return Packing{.layout = "tensor", .as_tensor = true};
    return operand == 1 ? kernel_.weight_packing : std::nullopt;
  }
  int64_t scratch_bytes() const override {
    return own_scratch_ + (packs_itself_ ? kernel_.weight_packing->bytes : 0);
  }
  bool may_overwrite_last() const override { return kernel_.may_overwrite_last; }
  absl::Status Launch(Stream&, const KernelArgs& args) override {
    if (!packs_itself_) return kernel_.run(args);
    std::byte* packed = args.scratch + own_scratch_;
    LAYERTAP_RETURN_IF_ERROR(kernel_.weight_packing->pack(In(args, 1), packed));
    std::vector<const std::byte*> operands(args.operands.begin(), args.operands.end());
    operands[1] = packed;
    return kernel_.run({operands, args.result, args.scratch});
  }

 private:
  CpuKernel kernel_;
  int64_t own_scratch_;
  // A weight that the graph computes is packed in each launch.
  bool packs_itself_;
};

double ThreadSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

class ObservedKernel final : public Kernel {
 public:
  ObservedKernel(std::unique_ptr<Kernel> kernel, Chain chain, KernelObserver observer)
      : kernel_(std::move(kernel)),
        chain_(chain.begin(), chain.end()),
        observer_(std::move(observer)) {}

  std::optional<Packing> packing(int operand) const override { return kernel_->packing(operand); }
  int64_t scratch_bytes() const override { return kernel_->scratch_bytes(); }
  bool may_overwrite_last() const override { return kernel_->may_overwrite_last(); }
  absl::Status Launch(Stream& stream, const KernelArgs& args) override {
    const double start = ThreadSeconds();
    absl::Status status = kernel_->Launch(stream, args);
    observer_(chain_, ThreadSeconds() - start);
    return status;
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  std::vector<KernelSpec> chain_;
  KernelObserver observer_;
};

absl::StatusOr<std::unique_ptr<Kernel>> CompileKernel(const KernelSpec& spec, Context context) {
  const auto make = [&](const auto& op) -> absl::StatusOr<CpuKernel> {
    if constexpr (requires { Make(op, spec, context); }) {
      return Make(op, spec, context);
    } else {
      return Unimplemented("the CPU has no kernel for ", op.kName);
    }
  };
  LAYERTAP_ASSIGN_OR_RETURN(CpuKernel kernel, std::visit(make, spec.op));
  return std::make_unique<InlineKernel>(std::move(kernel), spec);
}

Context WithInt8(Context context, const CpuOptions& options) {
  if (context.precision != Precision::kInt8) return context;
  context.precision = Precision::kF32;
  context.int8 = &Int8LoopsFor(!options.imitate_vnni   ? BestByteProducts()
                               : *options.imitate_vnni ? ByteProducts::kImitatedQuads
                                                       : ByteProducts::kPairs);
  return context;
}

class CpuDevice final : public Device {
 public:
  CpuDevice(int ordinal, std::shared_ptr<ThreadPool> pool, Precision precision, CpuOptions options)
      : info_{.name = absl::StrCat("cpu:", ordinal),
              .memory_space = &kHostMemory,
              .slices_attention = true},
        pool_(std::move(pool)),
        precision_(precision),
        options_(std::move(options)) {}

  const DeviceInfo& info() const override { return info_; }
  std::vector<int64_t> BatchSizes(int64_t row_bytes, int64_t limit) const override {
    // More rows share each weight that is read, until their values no longer fit in the cache.
    const int64_t fitting = std::bit_floor(std::clamp<uint64_t>((8 << 20) / row_bytes, 1, 64));
    return DoublingSizes(limit > 0 ? std::min(limit, fitting) : fitting);
  }
  absl::StatusOr<Buffer> Allocate(int64_t bytes) override { return AllocateHost(bytes); }
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) override { return AllocateHost(bytes); }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return std::make_unique<InlineStream>();
  }
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override {
    return std::make_unique<DoneEvent>();
  }
  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const KernelSpec& spec) override {
    return Observed(CompileKernel(spec, context()), {&spec, 1});
  }
  int LinksToFuse(Chain chain) const override { return cpu::LinksToFuse(chain, context()); }
  absl::StatusOr<std::unique_ptr<Kernel>> CompileChain(Chain chain) override {
    return Observed(cpu::CompileChain(chain, context()), chain);
  }
  void SetBusy(bool busy) override { busy ? pool_->TakeCore() : pool_->ReturnCore(); }

 private:
  Context context() const { return WithInt8({BestSimd(), *pool_, precision_}, options_); }

  absl::StatusOr<std::unique_ptr<Kernel>> Observed(absl::StatusOr<std::unique_ptr<Kernel>> kernel,
                                                   Chain chain) const {
    if (!kernel.ok() || !options_.observer) return kernel;
    return std::make_unique<ObservedKernel>(*std::move(kernel), chain, options_.observer);
  }

  // Only its address matters.
  static constexpr char kHostMemory = 0;

  DeviceInfo info_;
  std::shared_ptr<ThreadPool> pool_;
  Precision precision_;
  CpuOptions options_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(CpuOptions options) : options_(std::move(options)) {}

  std::string_view name() const override { return "cpu"; }

  absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(const OpenOptions& options) override {
    LAYERTAP_RETURN_IF_ERROR(Check(options.precision));
    std::vector<int> ordinals = options.ordinals;
    if (ordinals.empty()) {
      ordinals.resize(options.threads > 0 ? options.threads : UsableCores());
      std::iota(ordinals.begin(), ordinals.end(), 0);
    }
    const int threads = options.threads > 0 ? options.threads : static_cast<int>(ordinals.size());
    if (threads < std::ssize(ordinals)) {
      return InvalidArgument(ordinals.size(), " CPU devices need as many threads, not ", threads);
    }
    const auto pool = std::make_shared<ThreadPool>(threads);
    std::vector<std::unique_ptr<Device>> devices;
    devices.reserve(ordinals.size());
    for (const int ordinal : ordinals) {
      devices.push_back(std::make_unique<CpuDevice>(ordinal, pool, options.precision, options_));
    }
    return devices;
  }

  absl::StatusOr<std::vector<Buffer>> Replicate(int64_t bytes,
                                                const std::function<absl::Status(std::byte*)>& fill,
                                                std::span<const Device* const> devices) override {
    LAYERTAP_ASSIGN_OR_RETURN(const Buffer buffer, AllocateHost(bytes));
    LAYERTAP_RETURN_IF_ERROR(fill(buffer.get()));
    return std::vector<Buffer>(devices.size(), buffer);
  }

 private:
  absl::Status Check(Precision precision) const {
    if (precision == Precision::kF16 || precision == Precision::kTF32) {
      return Unimplemented("the CPU runs f32, bf16 or int8, not ", PrecisionName(precision));
    }
    if (precision == Precision::kInt8 && !HasAvx2() && !options_.imitate_vnni.has_value()) {
      return Unimplemented("this processor lacks the instructions for int8 (AVX2)");
    }
    if (precision == Precision::kBF16 && !HasBF16() && (!options_.imitate_bf16 || HasAvx512())) {
      return Unimplemented("this processor has no bf16 instructions (AVX-512 BF16)");
    }
    return absl::OkStatus();
  }

  CpuOptions options_;
};

}  // namespace
}  // namespace cpu

std::shared_ptr<Backend> NewCpuBackend(CpuOptions options) {
  return std::make_shared<cpu::CpuBackend>(std::move(options));
}

double MeasurePeakFlops(Precision precision) {
  const cpu::Simd& simd = cpu::BestSimd();
  auto burn = precision == Precision::kBF16 && cpu::HasBF16() ? simd.bf16.burn : simd.f32.burn;
  if (precision == Precision::kInt8 && cpu::HasAvx2()) {
    burn = cpu::Int8LoopsFor(cpu::BestByteProducts()).burn;
  }
  const double start = cpu::ThreadSeconds();
  const double flops = burn(5'000'000);
  return flops / (cpu::ThreadSeconds() - start);
}

absl::Status ComputeOnHost(const KernelSpec& spec, std::span<const std::byte* const> operands,
                           std::byte* result) {
  ThreadPool this_thread(1);
  cpu::InlineStream stream;
  LAYERTAP_ASSIGN_OR_RETURN(
      const auto kernel, cpu::CompileKernel(spec, {cpu::BestSimd(), this_thread, Precision::kF32}));
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer scratch, AllocateHost(kernel->scratch_bytes()));
  return kernel->Launch(stream, {operands, result, scratch.get()});
}

}  // namespace layertap
