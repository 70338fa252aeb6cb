#include "layertap/core/ordered_loop.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "layertap/core/memory.h"
#include "layertap/core/status_macros.h"

namespace layertap {

// Beside a slot for each helper, one is being finished and one is ready.
OrderedLoop::OrderedLoop(int threads)
    : threads_(threads > 1 ? threads : 0), prepared_(threads > 1 ? threads + 2 : 1) {
  helpers_.reserve(threads_);
}

OrderedLoop OrderedLoop::ForBlocks(int threads, int64_t block_bytes) {
  constexpr int64_t kBytesAtOnce = 128 << 20;
  return OrderedLoop(static_cast<int>(std::min<int64_t>(
      {threads, kMaxBlockThreads, kBytesAtOnce / std::max<int64_t>(block_bytes, 1)})));
}

OrderedLoop::~OrderedLoop() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  has_task_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

absl::Status OrderedLoop::Run(int64_t tasks, const Steps& steps) {
  if (tasks > 1) StartHelpers(std::min<int64_t>(tasks, threads_));
  shared_ = tasks > 1 && !helpers_.empty();
  steps_ = &steps;
  ended_ = false;
  if (shared_) return FinishAll(tasks, steps);
  for (int64_t task = 0; task < tasks; ++task) {
    LAYERTAP_RETURN_IF_ERROR(steps.prepare(task, 0));
    LAYERTAP_RETURN_IF_ERROR(steps.finish(task, 0));
  }
  return absl::OkStatus();
}

absl::Status OrderedLoop::Check() const {
  if (!shared_) return steps_->watch();
  return ended_ ? absl::CancelledError() : absl::OkStatus();
}

void OrderedLoop::StartHelpers(int64_t count) {
  while (std::ssize(helpers_) < count) {
    absl::StatusOr<std::thread> helper = StartThread([this] { Help(); });
    if (!helper.ok()) return;
    helpers_.push_back(*std::move(helper));
  }
}

void OrderedLoop::Help() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_task_.wait(lock, [&] { return closing_ || next_ < limit_; });
    if (closing_) return;
    const int64_t task = next_++;
    const auto slot = static_cast<int>(task % slots());
    ++running_;
    const bool more = next_ < limit_;
    lock.unlock();
    if (more) has_task_.notify_one();
    absl::Status status = CatchOutOfMemory([&] { return steps_->prepare(task, slot); });
    lock.lock();
    prepared_[slot] = std::move(status);
    --running_;
    has_prepared_.notify_one();
  }
}

absl::Status OrderedLoop::FinishAll(int64_t tasks, const Steps& steps) {
  const absl::Cleanup end = [&] {
    ended_ = true;
    std::unique_lock lock(mutex_);
    next_ = limit_ = 0;
    has_prepared_.wait(lock, [&] { return running_ == 0; });
    std::ranges::fill(prepared_, std::nullopt);
  };
  for (int64_t task = 0; task < tasks; ++task) {
    const auto slot = static_cast<int>(task % slots());
    std::unique_lock lock(mutex_);
    limit_ = std::min(tasks, task + slots());
    has_task_.notify_one();
    while (!has_prepared_.wait_for(lock, std::chrono::milliseconds(100),
                                   [&] { return prepared_[slot].has_value(); })) {
      lock.unlock();
      LAYERTAP_RETURN_IF_ERROR(steps.watch());
      lock.lock();
    }
    LAYERTAP_RETURN_IF_ERROR(*std::exchange(prepared_[slot], std::nullopt));
    lock.unlock();
    LAYERTAP_RETURN_IF_ERROR(steps.finish(task, slot));
  }
  return absl::OkStatus();
}

}  // namespace layertap
