#include "layertap/core/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

constexpr size_t kAlignment = 64;

class HeapStorage final : public Storage {
 public:
  explicit HeapStorage(void* memory) : memory_(memory, &std::free) {}

 private:
  std::unique_ptr<void, decltype(&std::free)> memory_;
};

absl::Status CheckFit(DType dtype, const Shape& shape, size_t bytes) {
  LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
  const size_t expected = ElementCount(shape) * ByteSize(dtype);
  if (bytes == expected) return absl::OkStatus();
  return InvalidArgument("a tensor of ", DTypeName(dtype), ToString(shape), " takes ", expected,
                         " bytes, but ", bytes, " were given");
}

}  // namespace

Tensor::Tensor() : Tensor(State{DType::kF32, {0}, {}, nullptr}) {}

absl::StatusOr<Tensor> Tensor::FromBytes(DType dtype, Shape shape,
                                         std::span<const std::byte> bytes) try {
  LAYERTAP_RETURN_IF_ERROR(CheckFit(dtype, shape, bytes.size()));
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer, TensorBuffer::Allocate(dtype, std::move(shape)));
  std::ranges::copy(bytes, buffer.bytes().begin());
  return std::move(buffer).Freeze();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

Tensor Tensor::Scalar(float value) {
  struct Cell final : Storage {
    float value = 0;
  };
  auto cell = std::make_shared<Cell>();
  cell->value = value;
  return Tensor(State{DType::kF32, {}, std::as_bytes(std::span(&cell->value, 1)), cell});
}

absl::StatusOr<Tensor> Tensor::View(DType dtype, Shape shape, std::span<const std::byte> bytes,
                                    std::shared_ptr<const Storage> storage) try {
  LAYERTAP_RETURN_IF_ERROR(CheckFit(dtype, shape, bytes.size()));
  if (reinterpret_cast<uintptr_t>(bytes.data()) % ByteSize(dtype) != 0) {
    if (storage != nullptr) LAYERTAP_RETURN_IF_ERROR(storage->Check(bytes));
    return FromBytes(dtype, std::move(shape), bytes);
  }
  return Tensor(State{dtype, std::move(shape), bytes, std::move(storage)});
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Tensor> Tensor::OnDevice(DType dtype, Shape shape, std::string device,
                                        const void* address,
                                        std::shared_ptr<const Storage> storage) try {
  LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
  const size_t size = ElementCount(shape) * ByteSize(dtype);
  if (device.empty() || (address == nullptr && size > 0)) {
    return InvalidArgument("a tensor on a device needs that device's name and an address");
  }
  const std::span bytes(static_cast<const std::byte*>(address), size);
  return Tensor(State{dtype, std::move(shape), bytes, std::move(storage), std::move(device)});
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Tensor> Tensor::Part(Shape shape, std::span<const std::byte> bytes) const {
  LAYERTAP_RETURN_IF_ERROR(CheckFit(dtype(), shape, bytes.size()));
  return Tensor(State{dtype(), std::move(shape), bytes, state_->storage, device()});
}

std::vector<float> Tensor::ToFloats() const {
  if (!device().empty()) return {};
  std::vector<float> floats(size());
  ConvertToFloat(dtype(), bytes().data(), size(), floats.data());
  return floats;
}

absl::StatusOr<Tensor> Tensor::Rows(int64_t begin, int64_t end) const try {
  if (shape().empty() || begin < 0 || begin > end || end > shape()[0]) {
    return InvalidArgument("a tensor of shape ", ToString(shape()), " has no rows [", begin, ", ",
                           end, ")");
  }
  const size_t row_bytes = shape()[0] == 0 ? 0 : state_->bytes.size() / shape()[0];
  Shape part = shape();
  part[0] = end - begin;
  return Part(std::move(part), state_->bytes.subspan(begin * row_bytes, (end - begin) * row_bytes));
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Tensor> Tensor::Reshaped(Shape shape) const try {
  return Part(std::move(shape), state_->bytes);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::Status Tensor::Check() const try {
  if (!device().empty()) {
    return InvalidArgument("a tensor is on ", Printable(device()), ", but is needed on the host");
  }
  return state_->storage == nullptr ? absl::OkStatus() : state_->storage->Check(bytes());
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

void Tensor::Evict() const {
  if (state_->storage != nullptr) state_->storage->Evict(bytes());
}

absl::StatusOr<TensorBuffer> TensorBuffer::Allocate(DType dtype, Shape shape) try {
  LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
  const size_t bytes = ElementCount(shape) * ByteSize(dtype);
  // Aligned by hand, because glibc's aligned_alloc does not reuse a freed block for the next of its
  // size. A stream of batches would leave the heap full of holes.
  size_t room = bytes + kAlignment;
  void* memory = std::malloc(room);
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory for a tensor of ", DTypeName(dtype), ToString(shape)));
  }
  TensorBuffer buffer;
  buffer.dtype_ = dtype;
  buffer.shape_ = std::move(shape);
  buffer.storage_ = std::make_unique<HeapStorage>(memory);
  buffer.bytes_ = {static_cast<std::byte*>(std::align(kAlignment, bytes, memory, room)), bytes};
  return buffer;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

Tensor TensorBuffer::Freeze() && {
  return Tensor(Tensor::State{dtype_, std::move(shape_), bytes_, std::move(storage_)});
}

}  // namespace layertap
