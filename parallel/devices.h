// From the user's list of devices to open ones.
#ifndef LAYERTAP_PARALLEL_DEVICES_H_
#define LAYERTAP_PARALLEL_DEVICES_H_

#include <memory>
#include <string>
#include <vector>

#include "layertap/kernels/backend.h"
#include "layertap/parallel/executor.h"

namespace layertap {

struct OpenDevices {
  struct Entry {
    std::shared_ptr<Backend> backend;
    std::unique_ptr<Device> device;
  };

  std::vector<Entry> entries;
  // "cpu", or "cpu+reference" for a mixture.
  std::string kinds;
  // Whether these are all the usable GPUs, and not ones that the user named.
  bool every_gpu = false;
  std::vector<std::string> notes;
  // The one asked for, unless that is bf16 or tf32 and the processor lacks it.
  Precision precision = Precision::kF32;
};

// The backend of one kind of device: "cpu", "cuda" or "reference".
absl::StatusOr<std::shared_ptr<Backend>> FindBackend(const std::string& kind,
                                                     const ExecutorOptions& options);

absl::StatusOr<OpenDevices> Open(const ExecutorOptions& options);
// What "auto" takes where `no_gpu` tells why it takes no GPU.
absl::StatusOr<OpenDevices> OpenCpuInstead(const ExecutorOptions& options,
                                           const absl::Status& no_gpu);

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_DEVICES_H_
