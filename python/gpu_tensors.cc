#include "layertap/python/gpu_tensors.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <memory>
#include <tuple>
#include <vector>

#include "layertap/core/device_name.h"
#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/library.h"
#include "layertap/python/calls.h"
#include "layertap/python/module.h"
#include "layertap/python/values.h"

namespace layertap::python {
namespace {

absl::StatusOr<int> OrdinalOf(const Tensor& tensor) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<DeviceGroup> groups, ParseDevices(tensor.device()));
  return groups[0].ordinals[0];
}

absl::Status AwaitGpuOf(const Tensor& tensor, bool all_streams) {
  LAYERTAP_ASSIGN_OR_RETURN(const int ordinal, OrdinalOf(tensor));
  LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<Backend> backend, LoadCudaBackend());
  return WithContext(backend->AwaitShared(ordinal, all_streams), tensor.device());
}

class GpuTensor {
 public:
  explicit GpuTensor(const Tensor& tensor) : tensor_(std::make_unique<Tensor>(tensor)) {}
  GpuTensor(GpuTensor&&) = default;

  ~GpuTensor() {
    // A child of fork cannot use its parent's GPUs.
    if (getpid() != process_) std::ignore = tensor_.release();
    if (tensor_ == nullptr) return;
    WithoutGil([&] {
      // The consumer may have used any stream, and not only the one that it named. An error means
      // that the GPU runs nothing any more.
      const auto await = [&] { return AwaitGpuOf(*tensor_, /*all_streams=*/true); };
      if (shared_) CatchOutOfMemory(await).IgnoreError();
      tensor_.reset();
    });
  }

  const Tensor& tensor() const { return *tensor_; }

  // An object with __dlpack__, whose capsules keep this one alive.
  nb::object Share() {
    shared_ = true;
    const std::vector<size_t> shape(tensor_->shape().begin(), tensor_->shape().end());
    return nb::ndarray<nb::array_api>(const_cast<std::byte*>(tensor_->address()), shape.size(),
                                      shape.data(), nb::find(this), nullptr,
                                      ToArrayType(tensor_->dtype()), nb::device::cuda::value,
                                      ValueOrRaise(OrdinalOf(*tensor_)))
        .cast();
  }

 private:
  pid_t process_ = getpid();
  std::unique_ptr<Tensor> tensor_;
  bool shared_ = false;
};

uintptr_t SharedStream(int ordinal) {
  return ValueOrRaise(WithoutGil([&]() -> absl::StatusOr<uintptr_t> {
    LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<Backend> backend, LoadCudaBackend());
    return backend->SharedStream(ordinal);
  }));
}

}  // namespace

absl::Status AwaitProducers(const TensorMap& inputs) {
  for (const auto& [name, tensor] : inputs) {
    if (!tensor.device().empty())
      LAYERTAP_RETURN_IF_ERROR(AwaitGpuOf(tensor, /*all_streams=*/false));
  }
  return absl::OkStatus();
}

nb::object ToGpuTensor(const Tensor& tensor) { return nb::cast(GpuTensor(tensor)); }

Tensor FromGpuTensor(nb::handle tensor) { return nb::cast<const GpuTensor&>(tensor).tensor(); }

void BindGpuTensors(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<GpuTensor>(module, "GpuTensor")
      .def("shape", [](const GpuTensor& own) { return nb::tuple(nb::cast(own.tensor().shape())); })
      .def("dtype", [](const GpuTensor& own) { return ToText(DTypeName(own.tensor().dtype())); })
      .def("ordinal", [](const GpuTensor& own) { return ValueOrRaise(OrdinalOf(own.tensor())); })
      .def("share", &GpuTensor::Share);
  module.def("shared_stream", &SharedStream, "ordinal"_a);
}

}  // namespace layertap::python
