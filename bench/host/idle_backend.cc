#include "bench/host/idle_backend.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "bench/host/clocks.h"
#include "layertap/core/memory.h"
#include "layertap/core/status_macros.h"

namespace layertap {
namespace {

// Pages that nobody touches cost nothing.
absl::StatusOr<Buffer> Zeros(int64_t bytes) {
  size_t room = bytes + kDeviceAlignment;
  void* memory = std::calloc(room, 1);
  if (memory == nullptr) return OutOfMemory();
  const std::shared_ptr<void> owner(memory, std::free);
  return Buffer(owner, static_cast<std::byte*>(std::align(kDeviceAlignment, bytes, memory, room)));
}

struct IdleEvent final : Event {
  absl::Status Synchronize() override { return {}; }
};

struct IdleStream final : Stream {
  absl::Status Upload(const std::byte*, std::byte*, int64_t) override { return {}; }
  absl::Status Download(const std::byte*, std::byte*, int64_t) override { return {}; }
  absl::Status Record(Event&) override { return {}; }
  absl::Status Wait(Event&) override { return {}; }
  absl::Status Synchronize() override { return {}; }
};

struct IdleKernel final : Kernel {
  absl::Status Launch(Stream&, const KernelArgs&) override { return {}; }
};

class IdleDevice final : public Device {
 public:
  IdleDevice(int ordinal, std::atomic<double>& seconds)
      : info_{.name = absl::StrCat("idle:", ordinal), .memory_space = this, .discrete = true},
        seconds_(seconds) {}

  const DeviceInfo& info() const override { return info_; }
  std::vector<int64_t> BatchSizes(int64_t, int64_t) const override {
    return DoublingSizes(IdleBackend::kBatchSize);
  }
  absl::StatusOr<Buffer> Allocate(int64_t bytes) override { return Zeros(bytes); }
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) override {
    // Pinned memory has all its pages from the start.
    LAYERTAP_ASSIGN_OR_RETURN(Buffer buffer, AllocateHost(bytes));
    std::fill_n(buffer.get(), bytes, std::byte{0});
    return buffer;
  }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return std::make_unique<IdleStream>();
  }
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override {
    return std::make_unique<IdleEvent>();
  }
  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const KernelSpec&) override {
    return std::make_unique<IdleKernel>();
  }
  void SetBusy(bool busy) override {
    const double now = ThreadSeconds();
    if (!busy) seconds_ += now - since_;
    since_ = now;
  }

 private:
  DeviceInfo info_;
  std::atomic<double>& seconds_;
  double since_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Device>>> IdleBackend::Open(const OpenOptions&) {
  std::vector<std::unique_ptr<Device>> devices(kCards);
  for (int i = 0; i < kCards; ++i) devices[i] = std::make_unique<IdleDevice>(i, worker_seconds_);
  return devices;
}

absl::StatusOr<std::vector<Buffer>> IdleBackend::Replicate(
    int64_t bytes, const std::function<absl::Status(std::byte*)>& fill,
    std::span<const Device* const> devices) {
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer buffer, Zeros(bytes));
  LAYERTAP_RETURN_IF_ERROR(fill(buffer.get()));
  return std::vector(devices.size(), buffer);
}

}  // namespace layertap
