#include "layertap/tests/models/fixtures.h"

#include "absl/strings/str_cat.h"

namespace layertap::testing {

uint32_t Fnv1a(std::string_view text) {
  uint32_t value = 2166136261U;
  for (const char c : text) value = (value ^ static_cast<uint8_t>(c)) * 16777619U;
  return value;
}

std::string WithHeader(std::string_view header, std::string_view data) {
  const uint64_t size = header.size();
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&size), 8), header, data);
}

std::string ToSafetensors(const TensorMap& tensors) {
  std::string header;
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const size_t begin = data.size();
    data.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
    absl::StrAppend(&header, header.empty() ? "" : ",", "\"", name, R"(":{"dtype":")",
                    tensor.dtype() == DType::kI64 ? "I64" : "F32", R"(","shape":)",
                    ToString(tensor.shape()), R"(,"data_offsets":[)", begin, ",", data.size(),
                    "]}");
  }
  return WithHeader(absl::StrCat("{", header, "}"), data);
}

}  // namespace layertap::testing
