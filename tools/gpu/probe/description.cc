#include <cudnn_graph.h>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/kernels/cuda/cudnn.h"
#include "layertap/kernels/cuda/gpu.h"
#include "layertap/tools/gpu/probe/probes.h"

namespace layertap::probe {
namespace {

using Properties = cuda::Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;

constexpr std::string_view kAction = "describe the GPU";

absl::StatusOr<Properties> MakeProperties(cudnnBackendAttributeName_t name,
                                          cudnnBackendAttributeType_t type, int64_t count,
                                          const void* values) {
  cudnnBackendDescriptor_t made = nullptr;
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(
      cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made), kAction));
  Properties properties(made);
  LAYERTAP_RETURN_IF_ERROR(
      cuda::Check(cudnnBackendSetAttribute(made, name, type, count, values), kAction));
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudnnBackendFinalize(made), kAction));
  return properties;
}

// With the closing zero, as deviceless_test passes it.
absl::StatusOr<Properties> FromText(const std::string& text) {
  return MakeProperties(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                        std::ssize(text) + 1, text.c_str());
}

absl::StatusOr<std::string> ToText(const Properties& properties) {
  std::string text;
  int64_t size = 0;
  // The first call only gives the size.
  for (int call = 0; call < 2; ++call) {
    text.resize(size);
    LAYERTAP_RETURN_IF_ERROR(cuda::Check(
        cudnnBackendGetAttribute(properties.get(), CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                 CUDNN_TYPE_CHAR, size, &size, call == 0 ? nullptr : text.data()),
        kAction));
  }
  return text.substr(0, text.find('\0'));
}

absl::StatusOr<std::string> OfTheCard() {
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaSetDevice(0), "use the GPU"));
  cudnnHandle_t handle = nullptr;
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudnnCreate(&handle), "start"));
  const cuda::Owned<cudnnHandle_t, cudnnDestroy> owner(handle);
  LAYERTAP_ASSIGN_OR_RETURN(const Properties properties,
                            MakeProperties(CUDNN_ATTR_DEVICEPROP_HANDLE, CUDNN_TYPE_HANDLE, 1,
                                           static_cast<const void*>(&handle)));
  return ToText(properties);
}

absl::StatusOr<std::string> OfAFile(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 1 << 20));
  LAYERTAP_ASSIGN_OR_RETURN(const Properties properties, FromText(text));
  return ToText(properties);
}

}  // namespace

// With `inputs`, a description takes the place of the card, so that the rest runs without one.
absl::Status Description(const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string text,
                            arguments.inputs.empty() ? OfTheCard() : OfAFile(arguments.inputs));
  LAYERTAP_RETURN_IF_ERROR(WriteFileAtomically(arguments.to, text));
  return WithContext(FromText(text).status(), "the description cannot be read back");
}

}  // namespace layertap::probe
