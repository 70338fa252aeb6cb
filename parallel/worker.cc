#include "layertap/parallel/worker.h"

#include <chrono>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"

namespace layertap {

Worker::Worker(std::shared_ptr<Backend> backend, std::unique_ptr<Device> device, size_t index,
               const Workload& workload, WorkQueue& queue)
    : backend_(std::move(backend)), device_(std::move(device)), stats_{device_->info().name} {
  absl::StatusOr<std::thread> thread =
      StartThread([this, index, &workload, &queue] { Main(index, workload, queue); });
  if (thread.ok()) {
    thread_ = *std::move(thread);
  } else {
    prepared_ = thread.status();
  }
}

Worker::~Worker() {
  if (thread_.joinable()) thread_.join();
}

absl::Status Worker::WaitUntilPrepared() const {
  std::unique_lock lock(mutex_);
  has_prepared_.wait(lock, [&] { return prepared_.has_value(); });
  return WithContext(*prepared_, device_->info().name);
}

DeviceStats Worker::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Worker::Main(size_t index, const Workload& workload, WorkQueue& queue) {
  Pipeline pipeline(*device_, index, workload);
  const absl::Status prepared = CatchOutOfMemory([&] { return pipeline.Prepare(constants_); });
  {
    const std::scoped_lock lock(mutex_);
    prepared_ = prepared;
    has_prepared_.notify_all();
    stats_.arena_bytes = pipeline.arena_bytes();
    stats_.batch_size = pipeline.max_rows();
    if (!prepared.ok()) return;
  }
  const WorkQueue::ChunkSize size = [&](int64_t left, int64_t share) {
    return pipeline.ChunkSize(left, share);
  };
  while (std::optional<Chunk> chunk = queue.WaitForChunk(size)) {
    device_->SetBusy(true);
    Drain(*std::move(chunk), pipeline, queue, size);
    device_->SetBusy(false);
    queue.GoIdle();
  }
}

void Worker::Drain(Chunk chunk, Pipeline& pipeline, WorkQueue& queue,
                   const WorkQueue::ChunkSize& size) {
  auto since = std::chrono::steady_clock::now();
  pipeline.Begin(std::move(chunk));
  while (true) {
    if (auto next = pipeline.full() ? std::nullopt : queue.TakeChunk(size, !pipeline.empty())) {
      pipeline.Begin(*std::move(next));
      continue;
    }
    if (pipeline.empty()) return;
    const auto [done, status] = pipeline.Finish();
    {
      const auto now = std::chrono::steady_clock::now();
      const std::scoped_lock lock(mutex_);
      stats_.busy_seconds += std::chrono::duration<double>(now - std::exchange(since, now)).count();
      stats_.rows += status.ok() ? done.rows.count : 0;
      stats_.arena_bytes = pipeline.arena_bytes();
    }
    if (absl::IsAborted(status)) queue.Fail(status);
    done.batch->Release(status);
  }
}

}  // namespace layertap
