#include "layertap/stream/gpu_rows.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/parallel/devices.h"

namespace layertap {
namespace {

struct GpuMemory final : Storage {
  Buffer buffer;
};

// It is not cleared.
absl::StatusOr<Tensor> Allocate(Device& device, const ArraySpec& array) {
  const auto memory = std::make_shared<GpuMemory>();
  LAYERTAP_ASSIGN_OR_RETURN(memory->buffer, device.Allocate(array.bytes()));
  return Tensor::OnDevice(array.dtype, array.shape, device.info().name, memory->buffer.get(),
                          memory);
}

// Queues the copies. Their target is in `joined` from the start, so that it outlives them.
absl::Status JoinPort(const Port& port, std::span<const TensorMap> parts, Device& device,
                      Stream& stream, TensorMap& joined) {
  int64_t rows = 0;
  for (const TensorMap& part : parts) rows += part.Find(port.name)->shape()[0];
  LAYERTAP_ASSIGN_OR_RETURN(Tensor whole,
                            Allocate(device, {port.type.dtype, Resolve(port.type.dims, rows)}));
  auto* next = const_cast<std::byte*>(whole.address());
  joined.Set(port.name, std::move(whole));
  for (const TensorMap& part : parts) {
    const Tensor& own = *part.Find(port.name);
    const int64_t bytes = own.size() * ByteSize(own.dtype());
    if (bytes > 0) LAYERTAP_RETURN_IF_ERROR(stream.Copy(own.address(), next, bytes));
    next += bytes;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorMap> JoinOnGpu(const std::string& gpu, const std::vector<Port>& ports,
                                    std::span<const TensorMap> parts) {
  if (parts.size() == 1) return parts[0];
  LAYERTAP_ASSIGN_OR_RETURN(const OpenDevices open, Open({.devices = gpu}));
  Device& device = *open.entries[0].device;
  LAYERTAP_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device.NewStream());
  TensorMap joined;
  absl::Status status;
  for (const Port& port : ports) {
    if (status.ok()) status = JoinPort(port, parts, device, *stream, joined);
  }
  status.Update(stream->Synchronize());
  LAYERTAP_RETURN_IF_ERROR(WithContext(status, gpu));
  return joined;
}

absl::StatusOr<Tensor> CopyToGpu(const std::string& gpu, const Tensor& tensor) {
  const int64_t bytes = std::ssize(tensor.bytes());
  if (bytes == 0) return Tensor::OnDevice(tensor.dtype(), tensor.shape(), gpu, nullptr, nullptr);
  LAYERTAP_ASSIGN_OR_RETURN(const OpenDevices open, Open({.devices = gpu}));
  Device& device = *open.entries[0].device;
  LAYERTAP_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device.NewStream());
  LAYERTAP_ASSIGN_OR_RETURN(Tensor copy, Allocate(device, {tensor.dtype(), tensor.shape()}));
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer staging, device.AllocateStaging(bytes));
  std::ranges::copy(tensor.bytes(), staging.get());
  absl::Status status =
      stream->Upload(staging.get(), const_cast<std::byte*>(copy.address()), bytes);
  status.Update(stream->Synchronize());
  LAYERTAP_RETURN_IF_ERROR(WithContext(status, gpu));
  return copy;
}

}  // namespace layertap
