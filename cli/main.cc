#include <csignal>
#include <variant>

#include "layertap/cli/arguments.h"
#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"

namespace layertap::cli {
namespace {

Exit Execute(Exit exit) { return exit; }

template <typename CommandArguments>
Exit Execute(const CommandArguments& arguments) {
  Console console;
  const absl::Status status = Run(arguments, console);
  if (status.ok()) return Exit::kDone;
  console.Warn(status.message());
  return IsBadUsage(status) ? Exit::kBadUsage : Exit::kFailed;
}

}  // namespace
}  // namespace layertap::cli

int main(int argc, char** argv) {
  // A file that outgrows `ulimit -f` then fails as it would on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(
      std::visit([](const auto& arguments) { return layertap::cli::Execute(arguments); },
                 layertap::cli::ParseArguments(argc, argv)));
}
