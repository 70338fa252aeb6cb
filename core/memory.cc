#include "layertap/core/memory.h"

#include <sys/mman.h>

#include <exception>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace layertap {

absl::Status OutOfMemory() {
  static const auto* const status = new absl::Status(absl::ResourceExhaustedError("out of memory"));
  return *status;
}

namespace {

// Makes the status when the program starts, while there is still memory for it.
[[maybe_unused]] const bool kStatusIsMade = !OutOfMemory().ok();

}  // namespace

bool HasRoomFor(int64_t bytes) {
  void* room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

absl::StatusOr<std::thread> StartThread(std::function<void()> main) try {
  // A stack, usually of 8 MB, and the thread's first allocations.
  constexpr int64_t kRoomForAThread = 16 << 20;
  if (!HasRoomFor(kRoomForAThread)) {
    return absl::ResourceExhaustedError("out of memory for another thread");
  }
  try {
    return std::thread([main = std::move(main)] {
      // In a library that Python has loaded, a thread's record of exceptions is allocated at its
      // first use, and the C library aborts if that fails. So it must not wait for a bad_alloc.
      [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
      main();
    });
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "cannot start a thread: out of memory, or at the limit of processes (", error.what(), ")"));
  }
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
