// Calling Layertap from Python: without the GIL, with Ctrl-C, and with exceptions for errors.
#ifndef LAYERTAP_PYTHON_CALLS_H_
#define LAYERTAP_PYTHON_CALLS_H_

#include <nanobind/nanobind.h>

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <span>
#include <stop_token>
#include <string_view>
#include <thread>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "layertap/core/memory.h"

namespace layertap::python {

namespace nb = nanobind;

// What a call was about. That decides whether something absent is a FileNotFoundError or a
// ValueError, and whether a lack of room is an OSError or a MemoryError. A job also writes, but its
// refusals are RuntimeErrors.
enum class About { kValues, kReading, kWriting, kJob };

[[noreturn]] void Raise(const absl::Status& status, About about);

// The position of `value` in `names`, or else a ValueError that lists them.
int FindChoice(std::string_view keyword, nb::handle value, std::span<const std::string_view> names);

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

// Runs `work` on a new thread, which the caller joins or detaches. Raises if there is no thread.
template <typename Work>
std::pair<std::thread, std::future<std::invoke_result_t<Work>>> Launch(Work work) {
  auto task = std::make_shared<std::packaged_task<std::invoke_result_t<Work>()>>(std::move(work));
  auto result = task->get_future();
  return {ValueOrRaise(StartThread([task] { (*task)(); })), std::move(result)};
}

// Returns work(stop), which runs on a thread of its own while this one serves Python's signal
// handlers. If one of them raises, the work is stopped and awaited, and the exception passes on.
template <typename Work>
auto Interruptibly(const Work& work) {
  std::stop_source source;
  auto [thread, result] = Launch([&] { return work(source.get_token()); });
  bool interrupted = false;
  while (!interrupted && !WaitBriefly(result)) interrupted = PyErr_CheckSignals() != 0;
  if (interrupted) source.request_stop();
  WithoutGil([&running = thread] { running.join(); });
  if (interrupted) throw nb::python_error();
  return result.get();
}

// The enumerator that has this name. `names` are in the order of the enum.
template <typename Enum>
Enum Choose(std::string_view keyword, nb::handle value, std::span<const std::string_view> names) {
  return static_cast<Enum>(FindChoice(keyword, value, names));
}

}  // namespace layertap::python

#endif  // LAYERTAP_PYTHON_CALLS_H_
