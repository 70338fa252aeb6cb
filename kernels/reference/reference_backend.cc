#include "layertap/kernels/reference/reference_backend.h"

#include <cstring>
#include <deque>
#include <map>
#include <mutex>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/kernels/reference/compute.h"

namespace layertap {
namespace {

// One device's memory. It knows every range that it has handed out.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  Memory(int ordinal, ReferenceOptions options) : ordinal_(ordinal), options_(std::move(options)) {}

  absl::StatusOr<Buffer> Allocate(int64_t bytes) {
    if (options_.before_allocation) {
      LAYERTAP_RETURN_IF_ERROR(options_.before_allocation(ordinal_, bytes));
    }
    LAYERTAP_ASSIGN_OR_RETURN(Buffer host, AllocateHost(bytes));
    std::memset(host.get(), 0xff, bytes);
    {
      // Released before the Buffer is made, which calls its deleter if it runs out of memory.
      const std::scoped_lock lock(mutex_);
      ranges_[host.get()] = bytes;
    }
    return Buffer(host.get(), [self = shared_from_this(), host](std::byte*) mutable {
      const std::scoped_lock unregistering(self->mutex_);
      self->ranges_.erase(host.get());
      host.reset();
    });
  }

  absl::Status Check(const std::byte* address, int64_t bytes) const {
    const std::scoped_lock lock(mutex_);
    const auto next = ranges_.upper_bound(address);
    if (next != ranges_.begin()) {
      const auto [start, size] = *std::prev(next);
      if (std::less_equal()(address + bytes, start + size)) return absl::OkStatus();
    }
    return Internal("work on reference:", ordinal_, " touches memory that is not this device's");
  }

  absl::Status BeforeKernel() const {
    return options_.before_kernel ? options_.before_kernel(ordinal_) : absl::OkStatus();
  }

 private:
  const int ordinal_;
  const ReferenceOptions options_;
  mutable std::mutex mutex_;
  std::map<const std::byte*, int64_t> ranges_;
};

class LazyStream;

struct LazyEvent final : Event {
  absl::Status Synchronize() override;

  LazyStream* stream = nullptr;
  int64_t position = 0;
};

class LazyStream final : public Stream {
 public:
  explicit LazyStream(std::shared_ptr<Memory> memory) : memory_(std::move(memory)) {}

  absl::Status Upload(const std::byte* host, std::byte* device, int64_t bytes) override {
    return Transfer(host, device, device, bytes);
  }
  absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes) override {
    return Transfer(device, host, device, bytes);
  }
  absl::Status Record(Event& event) override {
    static_cast<LazyEvent&>(event).stream = this;
    static_cast<LazyEvent&>(event).position = done_ + std::ssize(queue_);
    return absl::OkStatus();
  }
  absl::Status Wait(Event& event) override {
    return Enqueue(
        [copy = static_cast<LazyEvent&>(event)]() mutable { return copy.Synchronize(); });
  }
  absl::Status Synchronize() override { return RunUntil(done_ + std::ssize(queue_)); }

  absl::Status Enqueue(std::function<absl::Status()> work) {
    queue_.push_back(std::move(work));
    return absl::OkStatus();
  }

  absl::Status RunUntil(int64_t position) {
    absl::Status first;
    for (; done_ < position; ++done_) {
      first.Update(CatchOutOfMemory(queue_.front()));
      queue_.pop_front();
    }
    return first;
  }

  const Memory& memory() const { return *memory_; }

 private:
  absl::Status Transfer(const std::byte* from, std::byte* to, const std::byte* device,
                        int64_t bytes) {
    return Enqueue([=, this] {
      absl::Status own = memory_->Check(device, bytes);
      if (own.ok()) std::memcpy(to, from, bytes);
      return own;
    });
  }

  std::shared_ptr<Memory> memory_;
  std::deque<std::function<absl::Status()>> queue_;
  int64_t done_ = 0;
};

absl::Status LazyEvent::Synchronize() {
  if (stream == nullptr) return Internal("a wait is for an event that was never recorded");
  return stream->RunUntil(position);
}

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(KernelSpec spec)
      : spec_(std::make_shared<KernelSpec>(std::move(spec))) {}

  absl::Status Launch(Stream& stream, const KernelArgs& args) override {
    auto& lazy = static_cast<LazyStream&>(stream);
    return lazy.Enqueue([spec = spec_, &memory = lazy.memory(), result = args.result,
                         operands = std::vector(args.operands.begin(), args.operands.end())] {
      LAYERTAP_RETURN_IF_ERROR(memory.BeforeKernel());
      LAYERTAP_RETURN_IF_ERROR(memory.Check(result, spec->result.bytes()));
      for (size_t i = 0; i < operands.size(); ++i) {
        const int64_t bytes = spec->operands[i].bytes();
        LAYERTAP_RETURN_IF_ERROR(memory.Check(operands[i], bytes));
        if (operands[i] < result + spec->result.bytes() && result < operands[i] + bytes) {
          return Internal("a kernel's result overlaps its operand");
        }
      }
      reference::Compute(*spec, {operands, result});
      return absl::OkStatus();
    });
  }

 private:
  std::shared_ptr<const KernelSpec> spec_;
};

class ReferenceDevice final : public Device {
 public:
  ReferenceDevice(int ordinal, std::shared_ptr<Memory> memory)
      : memory_(std::move(memory)),
        info_{absl::StrCat("reference:", ordinal), memory_.get(), true} {}

  const DeviceInfo& info() const override { return info_; }
  std::vector<int64_t> BatchSizes(int64_t, int64_t limit) const override {
    return DoublingSizes(limit > 0 ? limit : 4);
  }
  absl::StatusOr<Buffer> Allocate(int64_t bytes) override { return memory_->Allocate(bytes); }
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) override { return AllocateHost(bytes); }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return std::make_unique<LazyStream>(memory_);
  }
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override {
    return std::make_unique<LazyEvent>();
  }
  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const KernelSpec& spec) override {
    return std::make_unique<ReferenceKernel>(spec);
  }

  Memory& memory() const { return *memory_; }

 private:
  std::shared_ptr<Memory> memory_;
  DeviceInfo info_;
};

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(ReferenceOptions options) : options_(std::move(options)) {}

  std::string_view name() const override { return "reference"; }

  absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(const OpenOptions& options) override {
    if (options.precision != Precision::kF32) {
      return Unimplemented("the reference backend runs only f32");
    }
    const std::scoped_lock lock(mutex_);
    std::vector<std::unique_ptr<Device>> devices;
    for (const int ordinal : options.ordinals.empty() ? std::vector{0} : options.ordinals) {
      std::shared_ptr<Memory>& memory = memories_[ordinal];
      if (memory == nullptr) memory = std::make_shared<Memory>(ordinal, options_);
      devices.push_back(std::make_unique<ReferenceDevice>(ordinal, memory));
    }
    return devices;
  }

  absl::StatusOr<std::vector<Buffer>> Replicate(int64_t bytes,
                                                const std::function<absl::Status(std::byte*)>& fill,
                                                std::span<const Device* const> devices) override {
    LAYERTAP_ASSIGN_OR_RETURN(const Buffer host, AllocateHost(bytes));
    LAYERTAP_RETURN_IF_ERROR(fill(host.get()));
    std::vector<Buffer> copies;
    for (const Device* device : devices) {
      absl::StatusOr<Buffer> copy =
          static_cast<const ReferenceDevice*>(device)->memory().Allocate(bytes);
      if (!copy.ok()) return WithContext(copy.status(), device->info().name);
      std::memcpy(copy->get(), host.get(), bytes);
      copies.push_back(*std::move(copy));
    }
    return copies;
  }

 private:
  const ReferenceOptions options_;
  std::mutex mutex_;
  std::map<int, std::shared_ptr<Memory>> memories_;
};

}  // namespace

std::shared_ptr<Backend> NewReferenceBackend(ReferenceOptions options) {
  return std::make_shared<ReferenceBackend>(std::move(options));
}

}  // namespace layertap
