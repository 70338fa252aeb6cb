// What can be switched, what trying a candidate shows, and the memory of timed choices.
#ifndef LAYERTAP_KERNELS_CUDA_TUNING_H_
#define LAYERTAP_KERNELS_CUDA_TUNING_H_

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace layertap::cuda {

// Choices whose worth only a GPU can show. docs/gpu.md describes each.
struct Switches {
  // The defaults, changed by a list such as "-tune,+fused-activations".
  static absl::StatusOr<Switches> Parse(std::string_view list);

  bool tune = true;
  bool fused_activations = false;
  bool fused_attention = true;
  bool folded_stem = true;
  bool held_lines = true;
  bool wide_residuals = true;
};

// One candidate of one problem.
struct Trial {
  // "conv f16 x=128,64,56,56 ..."
  std::string problem;
  // "A3 engine 41": the list, the position in it, and what the library calls it.
  std::string candidate;
  // "tensor cores"
  std::string notes;
  // Why it is never chosen, or empty.
  std::string unfit;
  // Of building and running it.
  absl::Status status;
  int64_t workspace_bytes = 0;
  // Of one run, or 0 if it was not timed.
  double seconds = 0;
  // Only with CudaOptions::try_all: the relative L2 distance from the first fit one, on noise.
  double error = 0;
  // Whether an input of NaN gave NaN.
  bool keeps_nan = false;
  bool chosen = false;
};

// The winner of each timed problem, in memory and as one small file. Any thread may call it, and
// processes may share the folder.
class Winners {
 public:
  // LAYERTAP_CUDA_CACHE, or else layertap/cuda in the user's cache folder.
  static std::string DefaultFolder();
  // The folder "off" means no files.
  explicit Winners(std::string folder) : folder_(std::move(folder)) {}

  // Empty if there is none.
  std::string Find(const std::string& key);
  // If it fails, the winner is still kept in memory.
  absl::Status Keep(const std::string& key, const std::string& winner);

 private:
  std::string PathOf(const std::string& key) const;

  const std::string folder_;
  std::mutex mutex_;
  std::map<std::string, std::string> known_;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_TUNING_H_
