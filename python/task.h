// Long work on a thread of its own. Python watches it from a loop of its own, so the work never
// needs the GIL, and Python serves signals and draws progress as it likes.
#ifndef LAYERTAP_PYTHON_TASK_H_
#define LAYERTAP_PYTHON_TASK_H_

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/python/calls.h"

namespace layertap::python {

// What the work tells Python. Any thread may call it.
class Mailbox {
 public:
  void Say(std::string_view line) { Post(false, line); }
  void Warn(std::string_view line) { Post(true, line); }
  // `phase` is a literal. A `total` of 0 is not known.
  void Show(std::string_view phase, int64_t done, int64_t total);

  // These need the GIL. [(is_warning, line)], and (phase, done, total) with "" before any phase.
  nb::list TakeLines();
  nb::tuple progress();

 private:
  void Post(bool is_warning, std::string_view line);

  std::mutex mutex_;
  std::vector<std::pair<bool, std::string>> lines_;
  std::string_view phase_;
  int64_t done_ = 0;
  int64_t total_ = 0;
};

// One Python thread uses it.
class Task {
 public:
  // Turns what the work has found into a Python value. It is called with the GIL.
  using Outcome = std::function<nb::object()>;
  // It must own all that it uses, and nothing of Python's.
  using Work = std::function<absl::StatusOr<Outcome>(Mailbox&, const std::stop_token&)>;

  struct Options {
    About about = About::kReading;
    // Work that ignores a stop request is left to end by itself.
    bool can_stop = true;
  };

  Task(Work work, Options options);
  Task(Task&&) = default;
  ~Task() { Stop(); }

  Mailbox& mailbox() const { return *mailbox_; }
  // Waits a short while, and returns whether the work has ended.
  bool Wait() const { return WaitBriefly(outcome_); }
  void Stop();
  // Once, after the work has ended. Raises its error.
  nb::object TakeResult();

 private:
  Options options_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::stop_source stop_;
  std::thread thread_;
  std::future<absl::StatusOr<Outcome>> outcome_;
};

}  // namespace layertap::python

#endif  // LAYERTAP_PYTHON_TASK_H_
