// What cuDNN and cuBLASLt have in common: for a problem, each offers candidates that may solve it.
#ifndef LAYERTAP_KERNELS_CUDA_PLAN_H_
#define LAYERTAP_KERNELS_CUDA_PLAN_H_

#include <cuda_runtime_api.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "layertap/kernels/backend.h"

namespace layertap::cuda {

// The places of a problem's arrays. Attention has its own names for the first three.
enum Place {
  kX = 0,
  kWeight = 1,
  kResidual = 2,
  kBias = 3,
  kResult = 4,
  kQueries = kX,
  kKeys = kWeight,
  kValues = kResidual,
};
inline constexpr int kPlaces = 5;

struct PlanArgs {
  // Null where the problem has no such array.
  std::array<void*, kPlaces> arrays;
  void* workspace;
  // Of a product of matrices, or of attention's scores.
  float scale = 1;
};

// A candidate that has been built. It belongs to the thread and the GPU of its library's handle.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual int64_t workspace_bytes() const = 0;
  virtual absl::Status Run(const PlanArgs& args, cudaStream_t stream) = 0;
};

struct Candidate {
  // As in Trial (tuning.h). The name is the same in every run with this library and kind of GPU.
  std::string name, notes, unfit;
  std::function<absl::StatusOr<std::unique_ptr<Plan>>()> build;
};

struct Problem {
  struct Extent {
    DType dtype = DType::kF32;
    // From the first element to the last. It is 0 for an array that is absent.
    int64_t count = 0;
  };
  // One answer of the library, best first.
  struct List {
    std::function<absl::StatusOr<std::vector<Candidate>>()> ask;
    // What users hear if the choice comes from this list. It may be empty.
    std::string note;
    // Whether its candidates are only to be measured, and never chosen.
    bool only_measured = false;
  };

  // "cuDNN"
  std::string library;
  // Tells it from every other problem.
  std::string text;
  // It is 0 where candidates are too slow to build for timing several.
  double flops = 0;
  std::array<Extent, kPlaces> arrays;
  // So many elements at the start of the result have no gap between them.
  int64_t dense_results = 0;
  // A list is asked only if those before it have nothing that works.
  std::vector<List> lists;
};

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_PLAN_H_
