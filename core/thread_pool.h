#ifndef LAYERTAP_CORE_THREAD_POOL_H_
#define LAYERTAP_CORE_THREAD_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace layertap {

// Shares a fixed number of cores among several callers. A caller takes one core while it works, and
// its loops borrow the cores that nobody has taken. Any thread may call any method.
class ThreadPool {
 public:
  explicit ThreadPool(int cores);
  ~ThreadPool();

  int cores() const { return cores_; }
  void TakeCore() { ++taken_; }
  void ReturnCore() { --taken_; }
  // How many helpers a loop would get right now.
  int FreeCores() const;

  // Calls body(task, thread) for each task in [0, tasks), and returns when all are done. `thread`
  // is below `max_threads`, and no two calls with the same one overlap. The caller has taken a
  // core.
  void ParallelFor(int64_t tasks, int max_threads, absl::FunctionRef<void(int64_t, int)> body);

 private:
  struct Loop;

  void Help();

  const int cores_;
  std::atomic<int> taken_ = 0;
  // The size of `invitations_`, for helpers that poll without the lock.
  std::atomic<int> waiting_ = 0;
  std::mutex mutex_;
  std::condition_variable invited_;
  std::deque<Loop*> invitations_;
  bool stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace layertap

#endif  // LAYERTAP_CORE_THREAD_POOL_H_
