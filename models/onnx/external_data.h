// The files in which a large ONNX model keeps its weights.
#ifndef LAYERTAP_MODELS_ONNX_EXTERNAL_DATA_H_
#define LAYERTAP_MODELS_ONNX_EXTERNAL_DATA_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "layertap/core/file.h"

namespace layertap::onnx {

class ExternalData {
 public:
  using Fetch = std::function<absl::Status(const std::string&)>;

  ExternalData(std::string model_path, Fetch fetch)
      : model_path_(std::move(model_path)), fetch_(std::move(fetch)) {}

  // Maps a tensor, given its "location", "offset" and "length". Fails for a file outside the
  // model's folder, also by way of a symbolic link. `shape` must have passed CheckShape.
  absl::StatusOr<Tensor> Map(const std::map<std::string, std::string>& entries, DType dtype,
                             Shape shape);

 private:
  absl::StatusOr<std::shared_ptr<const MappedFile>> Open(const std::string& location) const;

  std::string model_path_;
  Fetch fetch_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
  std::map<std::string, Tensor> tensors_;
  // Tensors that are not aligned are copied, so overlapping ones could fill the memory.
  int64_t unclaimed_bytes_ = 0;
};

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_EXTERNAL_DATA_H_
