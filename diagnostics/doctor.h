// What `layertap doctor` does.
#ifndef LAYERTAP_DIAGNOSTICS_DOCTOR_H_
#define LAYERTAP_DIAGNOSTICS_DOCTOR_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "layertap/parallel/executor.h"

namespace layertap {

struct DoctorCase {
  std::string name;
  Model model;
  // Whether it is a whole model, in which rounding adds up.
  bool deep = false;
};

// Small models with seeded weights that have every op between them, in sizes that take a GPU's
// vector and tensor-core kernels.
absl::StatusOr<std::vector<DoctorCase>> DoctorCases();

// Layers like those of ResNet-50 and ViT-B/16. With kJobSizedRows rows, NVIDIA's libraries
// choose the kernels that jobs get, which are not those of small layers.
absl::StatusOr<std::vector<DoctorCase>> JobSizedCases();
inline constexpr int64_t kJobSizedRows = 32;

// Lists the devices and the libraries, and checks every case on each GPU, in each precision that it
// has, against the CPU. The report names every fallback that was taken. `print` is given it line by
// line. Having no GPU is no failure. `backends` is as in ExecutorOptions.
absl::Status Diagnose(const std::function<absl::Status(std::string_view)>& print,
                      const std::vector<std::shared_ptr<Backend>>& backends = {});

}  // namespace layertap

#endif  // LAYERTAP_DIAGNOSTICS_DOCTOR_H_
