#include "bench/host/clocks.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace layertap {
namespace {

thread_local double writing_seconds = 0;

}  // namespace

double ThreadSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double WritingSeconds() { return writing_seconds; }

// The label makes this stand in for the C library's function, in the whole program.
ssize_t TimedWrite(int fd, const void* bytes, size_t size, off_t offset) asm("pwrite");

ssize_t TimedWrite(int fd, const void* bytes, size_t size, off_t offset) {
  const double start = ThreadSeconds();
  const ssize_t written = syscall(SYS_pwrite64, fd, bytes, size, offset);
  writing_seconds += ThreadSeconds() - start;
  return written;
}

}  // namespace layertap
