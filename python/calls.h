// Calling Layertap from Python: without the GIL, with Ctrl-C, and with exceptions for errors.
#ifndef LAYERTAP_PYTHON_CALLS_H_
#define LAYERTAP_PYTHON_CALLS_H_

#include <nanobind/nanobind.h>

#include <chrono>
#include <future>
#include <stop_token>
#include <utility>

#include "absl/status/statusor.h"

namespace layertap::python {

namespace nb = nanobind;

// What a call was about. That decides whether something absent is a FileNotFoundError or a
// ValueError, and whether a lack of room is an OSError or a MemoryError.
enum class About { kValues, kReading, kWriting };

[[noreturn]] void Raise(const absl::Status& status, About about);

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result, About about = About::kValues) {
  if (!result.ok()) Raise(result.status(), about);
  return *std::move(result);
}

// Unlike nb::gil_scoped_release, it lets the interpreter exit while a daemon thread is in a call.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

template <typename Work>
auto WithoutGil(const Work& work) {
  const ReleasedGil released;
  return work();
}

// Waits without the GIL for a short while, and returns whether `result` is ready.
template <typename T>
bool WaitBriefly(const std::future<T>& result) {
  constexpr std::chrono::milliseconds kInterval(50);
  return WithoutGil([&] { return result.wait_for(kInterval) == std::future_status::ready; });
}

// Returns work(stop), which runs on a thread of its own while this one serves Python's signal
// handlers. If one of them raises, the work is stopped and awaited, and the exception passes on.
template <typename Work>
auto Interruptibly(const Work& work) {
  std::stop_source source;
  auto result = std::async(std::launch::async, std::cref(work), source.get_token());
  while (!WaitBriefly(result)) {
    if (PyErr_CheckSignals() == 0) continue;
    source.request_stop();
    WithoutGil([&] { result.wait(); });
    throw nb::python_error();
  }
  return result.get();
}

}  // namespace layertap::python

#endif  // LAYERTAP_PYTHON_CALLS_H_
