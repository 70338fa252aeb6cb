// Immutable tensors, in host memory or on a GPU.
#ifndef LAYERTAP_CORE_TENSOR_H_
#define LAYERTAP_CORE_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "layertap/core/dtype.h"
#include "layertap/core/shape.h"

namespace layertap {

// Keeps a tensor's bytes alive. Any thread may call it.
class Storage {
 public:
  virtual ~Storage() = default;

  // Fails if the bytes are no longer what they were, as when a mapped file has changed.
  virtual absl::Status Check(std::span<const std::byte> /*bytes*/) const {
    return absl::OkStatus();
  }
  // A hint that the bytes will not be read soon. They must stay readable.
  virtual void Evict(std::span<const std::byte> /*bytes*/) const {}
  // Whether the bytes are those of a file, which take memory only where they are read.
  virtual bool is_mapped() const { return false; }
};

// A cheap handle to one immutable array. Copies of a handle share its identity, while two tensors
// made separately have two identities, even if their values are equal. Any thread may use one.
class Tensor {
 public:
  // An empty f32 tensor of shape [0].
  Tensor();

  // Copies `values`. Fails unless they fill `shape` exactly.
  template <typename T>
  static absl::StatusOr<Tensor> FromVector(Shape shape, const std::vector<T>& values) {
    return FromBytes(DTypeOf<T>::kValue, std::move(shape), std::as_bytes(std::span(values)));
  }
  static absl::StatusOr<Tensor> FromBytes(DType dtype, Shape shape,
                                          std::span<const std::byte> bytes);
  static Tensor Scalar(float value);

  // Uses `bytes` in place, or a copy if they are not aligned for `dtype`. They must not change.
  // With a null `storage`, the caller keeps them alive for as long as any handle exists.
  static absl::StatusOr<Tensor> View(DType dtype, Shape shape, std::span<const std::byte> bytes,
                                     std::shared_ptr<const Storage> storage);

  // Uses the memory of `device` ("cuda:0") in place, with `storage` as for View. Work that writes
  // it must have finished. Such a tensor serves only as an input of an Executor, which also gives
  // such outputs. The host cannot read it: bytes, values and ToFloats are empty, and Check fails.
  static absl::StatusOr<Tensor> OnDevice(DType dtype, Shape shape, std::string device,
                                         const void* address,
                                         std::shared_ptr<const Storage> storage);

  DType dtype() const { return state_->dtype; }
  const Shape& shape() const { return state_->shape; }
  int64_t size() const { return ElementCount(shape()); }
  std::span<const std::byte> bytes() const {
    return device().empty() ? state_->bytes : std::span<const std::byte>();
  }
  // "cuda:0", or "" for the host.
  const std::string& device() const { return state_->device; }
  // Of the first element, in the memory that holds it.
  const std::byte* address() const { return state_->bytes.data(); }

  // The elements, or an empty span if T is not the tensor's type.
  template <typename T>
  std::span<const T> values() const {
    if (DTypeOf<T>::kValue != dtype()) return {};
    return {reinterpret_cast<const T*>(bytes().data()), bytes().size() / sizeof(T)};
  }
  // The elements of any type, converted.
  std::vector<float> ToFloats() const;

  // Rows [begin, end) of the first axis: a new identity that shares the bytes.
  absl::StatusOr<Tensor> Rows(int64_t begin, int64_t end) const;
  // The same elements in another shape: a new identity that shares the bytes.
  absl::StatusOr<Tensor> Reshaped(Shape shape) const;

  // Equal for copies of one handle. Unique for as long as one of them lives.
  const void* identity() const { return state_.get(); }

  // See Storage. Call Check before reading a tensor that may come from a file.
  absl::Status Check() const;
  void Evict() const;
  bool is_mapped() const { return state_->storage != nullptr && state_->storage->is_mapped(); }

 private:
  struct State {
    DType dtype;
    Shape shape;
    std::span<const std::byte> bytes;
    std::shared_ptr<const Storage> storage;
    std::string device;
  };

  friend class TensorBuffer;
  explicit Tensor(State state) : state_(std::make_shared<const State>(std::move(state))) {}
  absl::StatusOr<Tensor> Part(Shape shape, std::span<const std::byte> bytes) const;

  std::shared_ptr<const State> state_;
};

// Memory to fill and then turn into a Tensor, without a copy.
class TensorBuffer {
 public:
  // The memory is not cleared. Fails for a bad shape, and when memory runs out.
  static absl::StatusOr<TensorBuffer> Allocate(DType dtype, Shape shape);

  const Shape& shape() const { return shape_; }
  std::span<std::byte> bytes() { return bytes_; }
  template <typename T>
  T* data() {
    return reinterpret_cast<T*>(bytes_.data());
  }

  Tensor Freeze() &&;

 private:
  TensorBuffer() = default;

  DType dtype_ = DType::kF32;
  Shape shape_;
  std::span<std::byte> bytes_;
  std::unique_ptr<Storage> storage_;
};

}  // namespace layertap

#endif  // LAYERTAP_CORE_TENSOR_H_
