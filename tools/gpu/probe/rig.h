#ifndef LAYERTAP_TOOLS_GPU_PROBE_RIG_H_
#define LAYERTAP_TOOLS_GPU_PROBE_RIG_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "layertap/graph/model.h"
#include "layertap/runtime/program.h"

namespace layertap::probe {

// "conv(channels_last, relu) f16[8, 56, 56, 64] f32[64, 64, 1, 1] f32[64] -> f16[8, 56, 56, 64]"
std::string Describe(const KernelSpec& spec);
// Whether one of NVIDIA's libraries computes it.
bool IsProduct(const KernelSpec& spec);

// Runs a model of one input and one output on a backend's first device, with the kernels that an
// executor would have. Unlike an executor it works on the calling thread, lets the caller step in
// at each kernel, and runs even if the results are wrong.
class Rig {
 public:
  // Takes the place of `kernel.Launch(stream(), args)`.
  using Hook =
      std::function<absl::Status(const KernelSpec& spec, Kernel& kernel, const KernelArgs& args)>;

  static absl::StatusOr<std::unique_ptr<Rig>> Create(std::shared_ptr<Backend> backend,
                                                     const Model& model, Precision precision);
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig();

  Stream& stream() { return *stream_; }
  // Those of an executor with this batch size, from the largest down.
  std::vector<int64_t> BatchSizes(int64_t batch) const;
  // During Load, the description of the kernel that the device is compiling.
  const std::string& compiling() const { return compiling_; }

  // Compiles the model for the rows of `input`, and uploads that.
  absl::Status Load(const Tensor& input);
  // Queues all kernels.
  absl::Status Launch(Hook hook = nullptr);

  // These wait for the stream.
  absl::StatusOr<std::vector<float>> Output();
  // Fills the output with NaN.
  absl::Status SpoilOutput();
  absl::StatusOr<std::vector<std::byte>> Read(const std::byte* address, int64_t bytes);
  absl::StatusOr<std::vector<float>> Read(const std::byte* address, DType dtype, int64_t count);
  absl::Status Write(std::byte* address, std::span<const std::byte> bytes);

 private:
  class HookedDevice;
  class HookedKernel;

  Rig() = default;
  absl::Status UploadConstants(const ConstantTable& table);
  absl::StatusOr<std::byte*> Staging(int64_t bytes);
  Program::Memory memory() const { return {arena_.get(), ports_.get(), addresses_}; }

  std::shared_ptr<Backend> backend_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
  Graph graph_;
  TensorMap sources_;
  // By recipe.
  std::map<std::string, Buffer> constants_;
  std::vector<const std::byte*> addresses_;
  Buffer arena_, ports_, staging_;
  int64_t staging_bytes_ = 0;
  Hook hook_;
  std::string compiling_;
  std::optional<Program> program_;
};

}  // namespace layertap::probe

#endif  // LAYERTAP_TOOLS_GPU_PROBE_RIG_H_
