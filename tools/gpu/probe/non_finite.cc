#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <set>

#include "layertap/core/errors.h"
#include "layertap/tools/gpu/probe/record.h"
#include "layertap/tools/gpu/probe/rig.h"
#include "layertap/tools/gpu/probe/subject.h"
#include "layertap/tools/gpu/probe/trials.h"

namespace layertap::probe {
namespace {

// For a value that every type holds exactly.
std::vector<std::byte> Encode(float value, DType dtype) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t word = dtype == DType::kF16    ? FloatToF16(value)
                        : dtype == DType::kBF16 ? bits >> 16
                                                : bits;
  std::vector<std::byte> bytes(ByteSize(dtype));
  std::memcpy(bytes.data(), &word, bytes.size());
  return bytes;
}

struct Effect {
  // The values in the result's first row that are not finite.
  int64_t count = 0;
  // Whether the kernel raised that row's alarm.
  bool alarm = false;
};

// Runs the kernel with `value` as the first element of its first operand, and then puts back what
// was there.
absl::StatusOr<Effect> Plant(float value, Rig& rig, const KernelSpec& spec, Kernel& kernel,
                             const KernelArgs& args) {
  const std::vector<std::byte> no_alarm(4);
  if (kernel.scans(0)) LAYERTAP_RETURN_IF_ERROR(rig.Write(args.alarms, no_alarm));
  auto* first = const_cast<std::byte*>(args.operands[0]);
  const std::vector<std::byte> planted = Encode(value, spec.operands[0].dtype);
  LAYERTAP_ASSIGN_OR_RETURN(const auto original, rig.Read(first, std::ssize(planted)));
  LAYERTAP_RETURN_IF_ERROR(rig.Write(first, planted));
  LAYERTAP_RETURN_IF_ERROR(kernel.Launch(rig.stream(), args));
  LAYERTAP_ASSIGN_OR_RETURN(
      const std::vector<float> row,
      rig.Read(args.result, spec.result.dtype, ElementCount(spec.result.shape) / spec.rows));
  LAYERTAP_RETURN_IF_ERROR(rig.Write(first, original));
  Effect effect = {std::ranges::count_if(row, [](float each) { return !std::isfinite(each); })};
  if (kernel.scans(0)) {
    LAYERTAP_ASSIGN_OR_RETURN(const auto alarm, rig.Read(args.alarms, std::ssize(no_alarm)));
    effect.alarm = alarm != no_alarm;
  }
  return effect;
}

// Whether both a NaN and an infinity would be noticed.
absl::StatusOr<bool> Try(Rig& rig, const KernelSpec& spec, Kernel& kernel, const KernelArgs& args) {
  // An alarm for such an operand is the job of the kernel that wrote it.
  const bool scanned_earlier = spec.operands[0].scanned;
  bool noticed = true;
  for (const float value : {NAN, INFINITY}) {
    LAYERTAP_ASSIGN_OR_RETURN(const Effect effect, Plant(value, rig, spec, kernel, args));
    Record("planted", {{"kernel", Describe(spec)},
                       {"value", value},
                       {"not_finite", effect.count},
                       {"alarm", effect.alarm},
                       {"scanned_earlier", scanned_earlier}});
    noticed &= effect.count > 0 || effect.alarm || scanned_earlier;
  }
  return noticed;
}

}  // namespace

absl::Status NonFinite(const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const Subject subject, Subject::Load(arguments));
  LAYERTAP_ASSIGN_OR_RETURN(const auto rig, RecordingRig(subject, arguments.precision));
  std::set<std::string> tried;
  absl::Status first_lost;
  for (const int64_t rows : rig->BatchSizes(arguments.batch)) {
    LAYERTAP_ASSIGN_OR_RETURN(const Tensor pixels, subject.Batch(rows));
    LAYERTAP_RETURN_IF_ERROR(rig->Load(pixels));
    LAYERTAP_RETURN_IF_ERROR(
        rig->Launch([&](const KernelSpec& spec, Kernel& kernel, const KernelArgs& args) {
          if (IsProduct(spec) && tried.insert(Describe(spec)).second) {
            LAYERTAP_ASSIGN_OR_RETURN(const bool noticed, Try(*rig, spec, kernel, args));
            // Only f16 overflows in the middle of a model.
            if (!noticed && arguments.precision == Precision::kF16) {
              first_lost.Update(DataLoss("an overflow would be lost in ", Describe(spec)));
            }
          }
          return kernel.Launch(rig->stream(), args);
        }));
  }
  return first_lost;
}

}  // namespace layertap::probe
