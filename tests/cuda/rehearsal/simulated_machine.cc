#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/tests/cuda/rehearsal/cards.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/probes.h"

namespace layertap::probe {
namespace {

[[maybe_unused]] const bool kConfigured = [] {
  sim::ConfigureForRehearsal();
  return true;
}();

}  // namespace

cuda::CudaOptions MachineOptions() { return sim::BackendOptions(); }
int64_t LargeCopyBytes() { return 4 << 20; }

absl::Status CheckMachine() {
  const std::vector<std::string> violations = sim::TakeViolations();
  return violations.empty() ? absl::OkStatus() : Internal(absl::StrJoin(violations, "; "));
}

absl::Status Description(const Arguments&) { return Unimplemented("this needs a real card"); }
absl::Status Replay(const Arguments&) { return Unimplemented("this needs a real card"); }

}  // namespace layertap::probe
