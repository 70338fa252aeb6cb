// What a kind of device must provide. docs/architecture.md shows how the runtime uses it.
//
// A Backend is shared by the whole process. It opens Devices, each of which belongs to one worker
// thread: that thread alone makes, uses and destroys the device's streams, events and kernels.
//
// An error of code kAborted means that a device is lost for the rest of the process.
#ifndef LAYERTAP_KERNELS_BACKEND_H_
#define LAYERTAP_KERNELS_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/precision.h"
#include "layertap/graph/ops.h"

namespace layertap {

// Every allocation, and every value in an arena, starts at a multiple of this.
inline constexpr int64_t kDeviceAlignment = 256;

constexpr int64_t RoundUp(int64_t size, int64_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

// Owns an allocation. Any thread may drop it, even after its device has gone, once no queued work
// uses it. The host must not touch a device's memory, except through a Stream.
using Buffer = std::shared_ptr<std::byte>;

// A dense, row-major array.
struct ArraySpec {
  int64_t bytes() const { return ElementCount(shape) * ByteSize(dtype); }

  DType dtype = DType::kF32;
  Shape shape;
  // Whether it is the same in every launch, so that it can be packed.
  bool constant = false;
  // Only with DeviceInfo::slices_attention: if not 0, the array is a slice along its last axis of
  // one that is this wide.
  int64_t pitch = 0;
  // Element i belongs to row i / row_stride % KernelSpec::rows, or if this is 0 to every row.
  int64_t row_stride = 0;
  // Only with DeviceInfo::raises_alarms. Of an operand: it needs no scan, since an earlier kernel
  // has raised the alarms of its rows. Of a result: this kernel must scan it.
  bool scanned = false;
  // Whether it is computed from pictures alone. Its positions then hold no padding, so a kernel may
  // let the rounding of one depend on another of the same row.
  bool of_pictures = false;
};

// One op at fixed sizes, after the runtime's passes. A backend never sees Input, Constant, Literal,
// Reshape or BatchNorm, and every Conv, Pool and Resize is channels-last.
struct KernelSpec {
  Op op;
  std::vector<ArraySpec> operands;
  ArraySpec result;
  // Only with DeviceInfo::fuses_residual_norm: the LayerNorm has a fourth operand. It writes the
  // sum of that and the first here, and normalises the sum.
  std::optional<ArraySpec> sum;
  // Of the program.
  int64_t rows = 1;
  // Only in a Chain: whether anything but the next link reads the result.
  bool kept = false;
};

// Ops of which each has the result of the one before as its first operand. As one kernel, they can
// pass those results on in pieces that fit the cache. That kernel's operands are those of all
// links in order, with null for each that a link passes on, and its result is the last link's. One
// link before the last may be `kept`.
using Chain = std::span<const KernelSpec>;

// The form in which a kernel wants a constant. It must not depend on the number of rows.
struct Packing {
  // Equal layouts of equal values are equal bytes, so their replicas are shared.
  std::string layout;
  int64_t bytes = 0;
  // Between host arrays. Several threads may call it at once.
  std::function<absl::Status(const float* plain, std::byte* packed)> pack;
  // In place of `pack`, for host memory: the operand's address is that of a Tensor of any type. One
  // that is mapped from a file stays there, so the kernel must Check it.
  bool as_tensor = false;
};

// Device addresses. The result overlaps neither the scratch nor, unless the kernel allows it, an
// operand.
struct KernelArgs {
  std::span<const std::byte* const> operands;
  std::byte* result = nullptr;
  std::byte* scratch = nullptr;
  std::byte* sum = nullptr;
  // AlarmBytes of them, if any kernel of the program scans.
  std::byte* alarms = nullptr;
  // The result of a chain's kept link.
  std::byte* kept = nullptr;
};

// A word for each row, one that stands for all rows, and one that is raised along with any other.
constexpr int64_t AlarmBytes(int64_t rows) { return 4 * (rows + 2); }

// A point in a stream's queue.
class Event {
 public:
  virtual ~Event() = default;
  // Blocks until the work before the latest Record is done, and returns its error, if any.
  virtual absl::Status Synchronize() = 0;
};

// A queue of work, done in order. A call may return before its work has started, and streams are
// ordered among each other only by events. Host memory must stay as it is until its copy is done.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual absl::Status Upload(const std::byte* host, std::byte* device, int64_t bytes) = 0;
  virtual absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes) = 0;
  // Between the memories of any two devices of this backend.
  virtual absl::Status Copy(const std::byte* /*from*/, std::byte* /*to*/, int64_t /*bytes*/) {
    return absl::UnimplementedError("only GPUs take or give tensors in their own memory");
  }
  virtual absl::Status Record(Event& event) = 0;
  // Holds back later work until the latest Record of `event` is reached.
  virtual absl::Status Wait(Event& event) = 0;
  // Blocks until the queue is empty, even after an error.
  virtual absl::Status Synchronize() = 0;
};

class Kernel {
 public:
  virtual ~Kernel() = default;
  // For a constant operand. Without one, it arrives as plain f32.
  virtual std::optional<Packing> packing(int /*operand*/) const { return std::nullopt; }
  virtual int64_t scratch_bytes() const { return 0; }
  // Whether the result may take the place of the last operand, which then has its type and shape.
  virtual bool may_overwrite_last() const { return false; }
  // Whether it scans the operand itself, since it could hide a value that is not finite.
  virtual bool scans(int /*operand*/) const { return false; }
  // `args` is read during the call.
  virtual absl::Status Launch(Stream& stream, const KernelArgs& args) = 0;
};

struct DeviceInfo {
  // "cpu:0"
  std::string name;
  // Equal for devices that can read each other's buffers. They share one replica of a constant.
  const void* memory_space = nullptr;
  // Whether copies go through staging memory, on streams of their own, beside the computation. Such
  // a device also prefers padding a batch to splitting it.
  bool discrete = false;
  // The type of the values that products read and write. runtime/placement.h says which those are.
  DType storage = DType::kF32;
  // See KernelSpec::sum and ArraySpec::pitch.
  bool fuses_residual_norm = false;
  bool slices_attention = false;
  // Whether kernels can scan an array, and raise the alarm of each row that has a value which is
  // not finite. Such a row's outputs become NaN: see runtime/alarms.h.
  bool raises_alarms = false;
  // Whether what a Linear adds as its residual stays f32, along with the sum.
  bool wide_residuals = true;
  // "NVIDIA H100, compute capability 9.0, 85 GB". It may be empty.
  std::string description;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceInfo& info() const = 0;

  // The numbers of rows to prepare programs for, ascending. `row_bytes` is the largest value of one
  // row, and `limit` the user's batch size, or 0. Unless the device is discrete, the first is 1.
  virtual std::vector<int64_t> BatchSizes(int64_t row_bytes, int64_t limit) const = 0;

  // Not cleared. Running out gives kResourceExhausted. Any thread may call this one.
  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes) = 0;
  // Host memory that this device's streams can copy to and from without blocking. Any thread may
  // call this one too.
  virtual absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream() = 0;
  virtual absl::StatusOr<std::unique_ptr<Event>> NewEvent() = 0;
  virtual absl::StatusOr<std::unique_ptr<Kernel>> Compile(const KernelSpec& spec) = 0;
  // How many of the first links are best run as one kernel, whatever the number of rows.
  virtual int LinksToFuse(Chain /*chain*/) const { return 1; }
  // For as many links as LinksToFuse asked for, if those are several.
  virtual absl::StatusOr<std::unique_ptr<Kernel>> CompileChain(Chain /*chain*/) {
    return absl::UnimplementedError("only the CPU runs a chain of ops as one kernel");
  }
  // Only with DeviceInfo::raises_alarms. Without `output`, a kernel that clears the alarms. With
  // it, one whose result is that array, which it fills with NaN in the rows that have an alarm.
  virtual absl::StatusOr<std::unique_ptr<Kernel>> CompileAlarms(
      int64_t /*rows*/, const std::optional<ArraySpec>& /*output*/) {
    return absl::UnimplementedError("only GPUs raise alarms");
  }

  // What the user should hear since the last call, such as that a slower kernel stands in for a
  // faster one. The notes do not name the device.
  virtual std::vector<std::string> TakeNotes() { return {}; }

  // Called when the worker finds rows to do, and when it has none left.
  virtual void SetBusy(bool /*busy*/) {}
};

struct OpenOptions {
  // Empty means all.
  std::vector<int> ordinals;
  // As in ExecutorOptions.
  int threads = 0;
  Precision precision = Precision::kF32;
  // With empty `ordinals`, whether to leave out the devices that others have filled or hold alone.
  // Finding that out takes memory on every GPU.
  bool only_free = true;
};

// Any thread may call it.
class Backend {
 public:
  virtual ~Backend() = default;
  // "cpu"
  virtual std::string_view name() const = 0;
  // One line for each library that it uses, with its version.
  virtual std::vector<std::string> Libraries() { return {}; }

  virtual absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(const OpenOptions& options) = 0;

  // Has `fill` write `bytes` bytes of host memory once, and returns a finished copy on each of
  // `devices`, which have separate memory spaces and may be running batches.
  virtual absl::StatusOr<std::vector<Buffer>> Replicate(
      int64_t bytes, const std::function<absl::Status(std::byte*)>& fill,
      std::span<const Device* const> devices) = 0;

  // What the user should hear of the latest Open, and of Replicate, since the last call.
  virtual std::vector<std::string> TakeNotes() { return {}; }

  // For memory that is shared with another library, such as PyTorch: a stream on the device, by the
  // number under which such a library knows it. It lasts as long as the backend.
  virtual absl::StatusOr<uintptr_t> SharedStream(int /*ordinal*/) {
    return absl::UnimplementedError("only GPUs share streams");
  }
  // Blocks until that stream is empty, or with `all_streams` until no stream of the device has
  // work.
  virtual absl::Status AwaitShared(int /*ordinal*/, bool /*all_streams*/) {
    return absl::UnimplementedError("only GPUs share streams");
  }
};

// 1, 2, 4 and so on below `largest`, and then `largest`.
std::vector<int64_t> DoublingSizes(int64_t largest);

// Aligned host memory, on huge pages where it is large enough.
absl::StatusOr<Buffer> AllocateHost(int64_t bytes);

}  // namespace layertap

#endif  // LAYERTAP_KERNELS_BACKEND_H_
