#include "layertap/cli/last_resort.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <new>
#include <string_view>
#include <tuple>

#include "layertap/core/memory.h"

namespace layertap::cli {
namespace {

// The handlers can reach nothing but globals.
constinit std::atomic<bool> allocation_failed = false;
constinit std::terminate_handler usual_end = nullptr;

// The main thread's stack grows on demand, and is a segmentation fault when it cannot.
[[gnu::noinline]] void GrowStack() {
  constexpr size_t kPage = 4096;
  std::array<volatile char, 128 * kPage> frame;
  for (size_t end = frame.size(); end > 0; end -= kPage) frame[end - 1] = 0;
}

}  // namespace

void GuardAgainstLackOfMemory() {
  // The libraries' initialisers take a few megabytes, and do not all check that they got them.
  if (!HasRoomFor(8 << 20)) DieOfLackOfMemory();
  GrowStack();
  std::set_new_handler([] {
    allocation_failed = true;
    throw std::bad_alloc();
  });
  usual_end = std::set_terminate([] {
    if (allocation_failed || !HasRoomFor(16 << 20)) DieOfLackOfMemory();
    usual_end();
  });
}

void DieOfLackOfMemory() {
  constexpr std::string_view kLine = "layertap: out of memory\n";
  std::ignore = write(STDERR_FILENO, kLine.data(), kLine.size());
  std::_Exit(1);
}

}  // namespace layertap::cli
