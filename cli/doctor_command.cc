#include "layertap/cli/commands.h"
#include "layertap/diagnostics/doctor.h"

namespace layertap::cli {

absl::Status Run(const DoctorArguments&, Console& console) {
  return Diagnose([&](std::string_view line) { return console.Print(std::string(line) + "\n"); });
}

}  // namespace layertap::cli
