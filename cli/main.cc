#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <string>
#include <variant>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "layertap/cli/arguments.h"
#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"
#include "layertap/cli/last_resort.h"
#include "layertap/core/memory.h"
#include "layertap/core/option_names.h"
#include "layertap/core/text.h"

namespace layertap::cli {
namespace {

// The loader calls this before the initialisers of any library.
[[gnu::section(".preinit_array"), gnu::used]] void (*const kGuard)() = GuardAgainstLackOfMemory;

// A batch system may have set a limit that the user does not know of.
std::string MemoryLimit(const absl::Status& status) {
  if (!absl::StrContains(status.message(), "memory")) return "";
  for (const auto& [resource, flag] : {std::pair(RLIMIT_AS, "-v"), {RLIMIT_DATA, "-d"}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    return absl::StrCat("; `ulimit ", flag, "` allows this process ", FormatBytes(limit.rlim_cur));
  }
  return "";
}

// malloc reserves 64 MB of addresses for each thread's own heap. Under `ulimit -v` that would leave
// none for the work, so those heaps get an eighth of the limit.
void FitHeapsToLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
  mallopt(M_ARENA_MAX, static_cast<int>(std::clamp<rlim_t>(limit.rlim_cur >> 29, 1, 256)));
}

Exit Execute(Exit exit) { return exit; }

template <typename CommandArguments>
Exit Execute(const CommandArguments& arguments) {
  Console console;
  const absl::Status status = CatchOutOfMemory([&] { return Run(arguments, console); });
  if (status.ok()) return Exit::kDone;
  console.Warn(absl::StrCat(WithFlags(status.message()),
                            absl::IsResourceExhausted(status) ? MemoryLimit(status) : ""));
  return IsBadUsage(status) ? Exit::kBadUsage : Exit::kFailed;
}

}  // namespace
}  // namespace layertap::cli

int main(int argc, char** argv) try {
  // A file that outgrows `ulimit -f` then fails as it would on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  layertap::cli::FitHeapsToLimit();
  return static_cast<int>(
      std::visit([](const auto& arguments) { return layertap::cli::Execute(arguments); },
                 layertap::cli::ParseArguments(argc, argv)));
} catch (const std::bad_alloc&) {
  layertap::cli::DieOfLackOfMemory();
}
