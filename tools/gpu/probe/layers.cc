// Reads each kernel's result where it lies. Taps would show the same values, but by ending fused
// chains they would change the kernels that are checked.
#include <algorithm>
#include <cmath>
#include <set>

#include "layertap/core/errors.h"
#include "layertap/kernels/cpu/cpu_backend.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/record.h"
#include "layertap/tools/gpu/probe/rig.h"
#include "layertap/tools/gpu/probe/subject.h"

namespace layertap::probe {
namespace {

// Gives each layer a name that is the same on every device and at every batch size: "conv 12".
class LayerNames {
 public:
  // Empty for the ops that some devices fuse into others.
  std::string Next(const KernelSpec& spec) {
    if (!IsProduct(spec) && !std::holds_alternative<op::LayerNorm>(spec.op) &&
        !std::holds_alternative<op::Pool>(spec.op)) {
      return "";
    }
    return absl::StrCat(OpName(spec.op), " ", counts_[OpName(spec.op)]++);
  }

 private:
  std::map<std::string_view, int> counts_;
};

// Each layer's values for all pictures.
using LayerValues = std::map<std::string, std::vector<float>>;

absl::StatusOr<LayerValues> OnTheCpu(const Subject& subject) {
  LAYERTAP_ASSIGN_OR_RETURN(const auto rig,
                            Rig::Create(NewCpuBackend(), subject.model, Precision::kF32));
  LAYERTAP_RETURN_IF_ERROR(rig->Load(subject.pictures));
  LayerValues values;
  LayerNames names;
  LAYERTAP_RETURN_IF_ERROR(
      rig->Launch([&](const KernelSpec& spec, Kernel& kernel, const KernelArgs& args) {
        LAYERTAP_RETURN_IF_ERROR(kernel.Launch(rig->stream(), args));
        if (const std::string name = names.Next(spec); !name.empty()) {
          LAYERTAP_ASSIGN_OR_RETURN(
              values[name], rig->Read(args.result, DType::kF32, ElementCount(spec.result.shape)));
        }
        return absl::OkStatus();
      }));
  return values;
}

struct Finding {
  double error = 0;
  double largest = 0;
};

// Of the first rows, which show every picture, and of the middle and the last.
absl::StatusOr<Finding> Compare(Rig& rig, const ArraySpec& result, const std::byte* address,
                                int64_t rows, std::span<const float> expected, int64_t pictures) {
  const int64_t width = ElementCount(result.shape) / rows;
  if (width * pictures != std::ssize(expected)) return Internal("the CPU has another layer here");
  std::set<int64_t> sample = {rows / 2, rows - 1};
  for (int64_t row = 0; row < std::min(rows, pictures); ++row) sample.insert(row);
  Finding finding;
  for (const int64_t row : sample) {
    LAYERTAP_ASSIGN_OR_RETURN(
        const std::vector<float> values,
        rig.Read(address + row * width * ByteSize(result.dtype), result.dtype, width));
    const double error = ErrorOf(values, expected.subspan(row % pictures * width, width));
    finding.error = std::max(finding.error, error);
    for (const float value : values)
      finding.largest = std::max<double>(finding.largest, std::abs(value));
  }
  return finding;
}

}  // namespace

absl::Status Layers(const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const Subject subject, Subject::Load(arguments));
  LAYERTAP_ASSIGN_OR_RETURN(LayerValues expected, OnTheCpu(subject));
  LAYERTAP_ASSIGN_OR_RETURN(const auto rig, Rig::Create(cuda::NewCudaBackend(MachineOptions()),
                                                        subject.model, arguments.precision));
  absl::Status first_wrong;
  for (const int64_t rows : rig->BatchSizes(arguments.batch)) {
    LAYERTAP_ASSIGN_OR_RETURN(const Tensor pixels, subject.Batch(rows));
    LAYERTAP_RETURN_IF_ERROR(rig->Load(pixels));
    LayerNames names;
    LAYERTAP_RETURN_IF_ERROR(rig->Launch([&](const KernelSpec& spec, Kernel& kernel,
                                             const KernelArgs& args) {
      LAYERTAP_RETURN_IF_ERROR(kernel.Launch(rig->stream(), args));
      const std::string name = names.Next(spec);
      if (name.empty()) return absl::OkStatus();
      LAYERTAP_ASSIGN_OR_RETURN(
          const Finding finding,
          Compare(*rig, spec.result, args.result, rows, expected[name], subject.picture_count()));
      Record("layer", {{"rows", rows},
                       {"layer", name},
                       {"kernel", Describe(spec)},
                       {"error", finding.error},
                       {"largest", finding.largest}});
      first_wrong.Update(
          WithContext(CheckError(finding.error, arguments.precision), name, " at batch ", rows));
      return absl::OkStatus();
    }));
  }
  return first_wrong;
}

}  // namespace layertap::probe
