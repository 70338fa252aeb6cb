#include "layertap/data/stamp.h"

#include <chrono>
#include <thread>

namespace layertap {
namespace {

// A damaged or invented time may be too large, and then wraps round.
int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

}  // namespace

Stamp StampOf(const struct stat& status) {
  using std::chrono::nanoseconds;
  const Stamp stamp = {status.st_size, Nanoseconds(status.st_mtim), Nanoseconds(status.st_ctim),
                       status.st_ino};
  // Linux's slowest clock ticks every 10 ms, and FAT counts in steps of two seconds.
  const nanoseconds tick = std::chrono::milliseconds(status.st_ctim.tv_nsec == 0 ? 2000 : 11);
  const nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  const nanoseconds changed(stamp.changed_ns);
  if (changed <= now && changed > now - tick) std::this_thread::sleep_for(changed + tick - now);
  return stamp;
}

Stamp StampOf(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? StampOf(status) : Stamp();
}

}  // namespace layertap
