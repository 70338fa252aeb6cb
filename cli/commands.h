// One function, and one file, for each command.
#ifndef LAYERTAP_CLI_COMMANDS_H_
#define LAYERTAP_CLI_COMMANDS_H_

#include "absl/status/status.h"
#include "layertap/cli/arguments.h"
#include "layertap/cli/console.h"

namespace layertap::cli {

absl::Status Run(const ExtractArguments& arguments, Console& console);
absl::Status Run(const NodesArguments& arguments, Console& console);
absl::Status Run(const ExportArguments& arguments, Console& console);
absl::Status Run(const BenchArguments& arguments, Console& console);
absl::Status Run(const DrawArguments& arguments, Console& console);
absl::Status Run(const ViewArguments& arguments, Console& console);
absl::Status Run(const DoctorArguments& arguments, Console& console);

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_COMMANDS_H_
