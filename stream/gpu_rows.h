// Features that stay on a GPU. These calls make it the current device of the calling thread.
#ifndef LAYERTAP_STREAM_GPU_ROWS_H_
#define LAYERTAP_STREAM_GPU_ROWS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"

namespace layertap {

// The rows of `parts`, which are on `gpu` and fit `ports`, in one finished tensor for each port.
absl::StatusOr<TensorMap> JoinOnGpu(const std::string& gpu, const std::vector<Port>& ports,
                                    std::span<const TensorMap> parts);

// A finished copy of a tensor of the host.
absl::StatusOr<Tensor> CopyToGpu(const std::string& gpu, const Tensor& tensor);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_GPU_ROWS_H_
