// A loop whose costly half runs on several threads, and whose other half runs in order.
#ifndef LAYERTAP_CORE_ORDERED_LOOP_H_
#define LAYERTAP_CORE_ORDERED_LOOP_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/status.h"

namespace layertap {

// One thread owns it. With one thread or one task, or if no thread can be started, the owner does
// all the work.
class OrderedLoop {
 public:
  // The most threads that ForBlocks gives a loop.
  static constexpr int kMaxBlockThreads = 8;

  struct Steps {
    // On any thread. `slot` is below slots(), and is the task's own until it is finished.
    std::function<absl::Status(int64_t task, int slot)> prepare;
    // On the owner's thread, for one task after another.
    std::function<absl::Status(int64_t task, int slot)> finish;
    // On the owner's thread, ten times a second while it waits.
    std::function<absl::Status()> watch = [] { return absl::OkStatus(); };
  };

  explicit OrderedLoop(int threads);
  // For tasks that hold `block_bytes` each: large blocks get fewer threads, which bounds the
  // memory.
  static OrderedLoop ForBlocks(int threads, int64_t block_bytes);
  ~OrderedLoop();

  int slots() const { return static_cast<int>(prepared_.size()); }

  // Returns the first error in the tasks' order. No step is running any more when it returns.
  absl::Status Run(int64_t tasks, const Steps& steps);
  // For a long `prepare` to call now and then. An error means that it should give up.
  absl::Status Check() const;

 private:
  void StartHelpers(int64_t count);
  void Help();
  absl::Status FinishAll(int64_t tasks, const Steps& steps);

  const int threads_;
  std::vector<std::thread> helpers_;
  // Whether the present run uses the helpers, and whether it has ended.
  bool shared_ = false;
  std::atomic<bool> ended_ = false;

  std::mutex mutex_;
  std::condition_variable has_task_;
  std::condition_variable has_prepared_;
  const Steps* steps_ = nullptr;
  // The tasks in [next_, limit_) have a free slot and no thread.
  int64_t next_ = 0;
  int64_t limit_ = 0;
  int running_ = 0;
  // By slot.
  std::vector<std::optional<absl::Status>> prepared_;
  bool closing_ = false;
};

}  // namespace layertap

#endif  // LAYERTAP_CORE_ORDERED_LOOP_H_
