#include "layertap/core/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <utility>

#include "layertap/core/memory.h"

namespace layertap {

struct ThreadPool::Loop {
  // An exception, such as bad_alloc, drops the tasks that are left. The caller rethrows it once no
  // helper uses the loop any more.
  void Work(int thread) {
    try {
      for (int64_t task = next++; task < tasks; task = next++) body(task, thread);
    } catch (...) {
      next = tasks;
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
  void Rethrow() const {
    if (failure) std::rethrow_exception(failure);
  }

  int64_t tasks;
  absl::FunctionRef<void(int64_t, int)> body;
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  // Guarded by the pool's mutex.
  int joined = 0;
  std::atomic<int> left = 0;
};

ThreadPool::ThreadPool(int cores) : cores_(cores) {
  helpers_.reserve(std::max(cores - 1, 0));
  for (int i = 1; i < cores; ++i) {
    absl::StatusOr<std::thread> helper = StartThread([this] { Help(); });
    if (!helper.ok()) break;  // Callers do the work that no helper takes.
    helpers_.push_back(*std::move(helper));
  }
}

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  invited_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

int ThreadPool::FreeCores() const { return std::clamp(cores_ - taken_.load(), 0, cores_ - 1); }

void ThreadPool::ParallelFor(int64_t tasks, int max_threads,
                             absl::FunctionRef<void(int64_t, int)> body) {
  Loop loop{tasks, body};
  const int wanted = static_cast<int>(std::min<int64_t>({tasks, max_threads, cores_})) - 1;
  int taken = taken_.load();
  int borrowed = 0;
  do {
    borrowed = std::min(wanted, cores_ - taken);
    if (borrowed <= 0) {
      loop.Work(0);
      return loop.Rethrow();
    }
  } while (!taken_.compare_exchange_weak(taken, taken + borrowed));

  std::unique_lock lock(mutex_);
  try {
    invitations_.insert(invitations_.end(), borrowed, &loop);
  } catch (const std::bad_alloc&) {
    taken_ -= borrowed;
    throw;
  }
  waiting_ += borrowed;
  lock.unlock();
  for (int i = 0; i < borrowed; ++i) invited_.notify_one();
  loop.Work(0);

  lock.lock();
  waiting_ -= static_cast<int>(std::erase(invitations_, &loop));
  const int joined = loop.joined;
  lock.unlock();
  while (loop.left.load() < joined) std::this_thread::yield();
  taken_ -= borrowed;
  loop.Rethrow();
}

void ThreadPool::Help() {
  // The next op's loop usually follows sooner than a sleeping thread can be woken.
  constexpr auto kPoll = std::chrono::microseconds(300);
  while (true) {
    const auto until = std::chrono::steady_clock::now() + kPoll;
    while (waiting_.load() == 0 && std::chrono::steady_clock::now() < until) {
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    invited_.wait(lock, [&] { return stopping_ || !invitations_.empty(); });
    if (stopping_) return;
    Loop& loop = *invitations_.front();
    invitations_.pop_front();
    --waiting_;
    const int thread = ++loop.joined;
    lock.unlock();
    loop.Work(thread);
    ++loop.left;
  }
}

}  // namespace layertap
