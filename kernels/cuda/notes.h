#ifndef LAYERTAP_KERNELS_CUDA_NOTES_H_
#define LAYERTAP_KERNELS_CUDA_NOTES_H_

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace layertap::cuda {

// What the user should hear. A model has many layers, so each text is said once, with the reason
// that it had the first time.
class Notes {
 public:
  void Add(const std::string& text, std::string_view reason = {}) {
    if (text.empty() || !said_.insert(text).second) return;
    new_.push_back(reason.empty() ? text : absl::StrCat(text, " (", reason, ")"));
  }
  std::vector<std::string> Take() { return std::exchange(new_, {}); }

 private:
  std::set<std::string> said_;
  std::vector<std::string> new_;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_NOTES_H_
