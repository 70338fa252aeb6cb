#include "layertap/cli/interrupts.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace layertap::cli {
namespace {

// A signal handler can reach nothing but a global.
std::atomic<int> noted_signal = 0;

}  // namespace

void CatchInterrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = [](int caught) { noted_signal = caught; };
    action.sa_flags = SA_RESTART | SA_RESETHAND;
    sigaction(number, &action, nullptr);
  }
}

bool Interrupted() { return noted_signal != 0; }

void DieOfInterrupt() {
  std::raise(noted_signal);
  // The first process of a container cannot be killed that way.
  std::_Exit(128 + noted_signal);
}

}  // namespace layertap::cli
