#include "layertap/models/checkpoint/torch_storage.h"

#include <algorithm>
#include <span>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::models {
namespace {

struct StorageType {
  std::string_view name;
  int element_size;
  std::optional<DType> dtype;
};

constexpr StorageType kStorageTypes[] = {
    {"FloatStorage", 4, DType::kF32},
    {"HalfStorage", 2, DType::kF16},
    {"BFloat16Storage", 2, DType::kBF16},
    {"DoubleStorage", 8, DType::kF64},
    {"ByteStorage", 1, DType::kU8},
    {"IntStorage", 4, DType::kI32},
    {"LongStorage", 8, DType::kI64},
    {"BoolStorage", 1, DType::kBool},
    {"CharStorage", 1},
    {"ShortStorage", 2},
    {"ComplexFloatStorage", 8},
    {"ComplexDoubleStorage", 16},
    {"QInt8Storage", 1},
    {"QUInt8Storage", 1},
    {"QInt32Storage", 4},
    {"QUInt4x2Storage", 1},
    {"QUInt2x4Storage", 1},
    {"UntypedStorage", 1},
};

absl::Status CheckView(const TorchView& view) {
  const auto is_bad = [](int64_t size) { return size < 0 || size > kMaxElements; };
  if (is_bad(view.offset) || std::ranges::any_of(view.shape, is_bad) ||
      std::ranges::any_of(view.strides, is_bad)) {
    return DataLoss("a size, stride or offset is out of range");
  }
  if (view.strides.size() != view.shape.size()) return DataLoss("its strides do not fit its shape");
  return CheckShape(view.shape);
}

// Whether every element of a view that is not empty lies among the first `count` of its storage.
bool FitsIn(const TorchView& view, int64_t count) {
  int64_t room = count - 1 - view.offset;
  for (size_t axis = 0; axis < view.shape.size() && room >= 0; ++axis) {
    const int64_t steps = view.shape[axis] - 1;
    if (steps > 0 && view.strides[axis] > room / steps) return false;
    room -= steps * view.strides[axis];
  }
  return room >= 0;
}

bool IsDense(const TorchView& view) {
  int64_t expected = 1;
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.shape[axis] != 1 && view.strides[axis] != expected) return false;
    expected *= view.shape[axis];
  }
  return true;
}

// Copies the axes from `axis` on, and returns the end of what it wrote.
std::byte* Gather(const TorchView& view, size_t axis, const std::byte* source, std::byte* target) {
  const int64_t width = ByteSize(view.dtype);
  if (axis == view.shape.size()) return std::copy_n(source, width, target);
  for (int64_t i = 0; i < view.shape[axis]; ++i) {
    target = Gather(view, axis + 1, source + i * view.strides[axis] * width, target);
  }
  return target;
}

}  // namespace

absl::StatusOr<DType> StorageDType(std::string_view type) {
  const auto* known = std::ranges::find(kStorageTypes, type, &StorageType::name);
  if (known != std::end(kStorageTypes) && known->dtype) return *known->dtype;
  return Unimplemented("the type ", Quote(type),
                       " is not supported: save the weights as float32, float16 or bfloat16");
}

absl::StatusOr<int64_t> StorageElementSize(std::string_view type) {
  const auto* known = std::ranges::find(kStorageTypes, type, &StorageType::name);
  if (known != std::end(kStorageTypes)) return known->element_size;
  return DataLoss("a storage has the unknown type ", Quote(type));
}

void TorchStorages::Add(std::string_view key, absl::StatusOr<std::string_view> bytes) {
  if (bytes.ok()) copy_budget_ += 2 * std::ssize(*bytes);
  storages_.emplace(key, std::move(bytes));
}

StoredTensor TorchStorages::Describe(absl::StatusOr<TorchView> view) {
  if (const absl::Status valid = view.ok() ? CheckView(*view) : view.status(); !valid.ok()) {
    return {.dtype = valid};
  }
  auto* entry = &*tensors_.try_emplace(*std::move(view)).first;
  return {.dtype = entry->first.dtype,
          .shape = entry->first.shape,
          .view = entry,
          .reader = [self = shared_from_this(), entry]() -> absl::StatusOr<Tensor> {
            if (!entry->second) {
              LAYERTAP_ASSIGN_OR_RETURN(entry->second, self->Materialize(entry->first));
            }
            return *entry->second;
          }};
}

absl::StatusOr<Tensor> TorchStorages::Materialize(const TorchView& view) {
  const auto found = storages_.find(view.storage_key);
  if (found == storages_.end()) return DataLoss("the file lacks its storage");
  LAYERTAP_RETURN_IF_ERROR(found->second.status());
  const std::string_view stored = *found->second;
  const int64_t width = ByteSize(view.dtype);
  const int64_t size = ElementCount(view.shape) * width;
  if (size == 0) return Tensor::FromBytes(view.dtype, view.shape, {});
  if (!FitsIn(view, std::ssize(stored) / width)) {
    return DataLoss("it reaches past the end of its storage");
  }
  const auto bytes = std::as_bytes(std::span(stored)).subspan(view.offset * width);
  // Tensor::View copies what is not aligned, which most storages of the old formats are not.
  const bool dense = IsDense(view);
  if (!dense || reinterpret_cast<uintptr_t>(bytes.data()) % width != 0) {
    if (size > copy_budget_) {
      return InvalidArgument("strided tensors expand to more than twice the stored data");
    }
    copy_budget_ -= size;
  }
  if (dense) return Tensor::View(view.dtype, view.shape, bytes.first(size), file_);
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer, TensorBuffer::Allocate(view.dtype, view.shape));
  Gather(view, 0, bytes.data(), buffer.bytes().data());
  return std::move(buffer).Freeze();
}

}  // namespace layertap::models
