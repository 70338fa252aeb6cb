#include "layertap/parallel/work_queue.h"

#include <algorithm>
#include <utility>

namespace layertap {

absl::Status WorkQueue::Push(const std::shared_ptr<Batch>& batch, std::function<void()> on_end) {
  // A caller may cancel a batch while its executor is being destroyed, hence the weak pointer.
  batch->set_on_end([weak = weak_from_this(), ended = batch.get(), on_end = std::move(on_end)] {
    if (on_end) on_end();
    const std::shared_ptr<WorkQueue> queue = weak.lock();
    if (queue == nullptr) return;
    const std::scoped_lock lock(queue->mutex_);
    queue->batches_.remove_if([&](const auto& entry) { return entry.get() == ended; });
    queue->has_room_.notify_one();
  });
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return !failure_.ok() || std::ssize(batches_) < capacity_; });
  if (!failure_.ok()) return failure_;
  batches_.push_back(batch);
  lock.unlock();
  has_work_.notify_all();
  return absl::OkStatus();
}

std::optional<Chunk> WorkQueue::Claim(const ChunkSize& size) {
  int64_t behind = std::ssize(batches_);
  for (const std::shared_ptr<Batch>& batch : batches_) {
    --behind;
    // Batches of mixed sizes are small, and each worker that shares one must plan its size. So they
    // are split only among the workers that the later batches leave without work.
    const int64_t sharing =
        batch->variant()->size.empty() ? workers_ : std::max<int64_t>(workers_ - behind, 1);
    const int64_t share = (batch->rows() + sharing - 1) / sharing;
    const auto how_many = [&](int64_t left) { return size(*batch->variant(), left, share); };
    // A reference, unlike the lambda itself, fits in a std::function without allocating.
    if (const auto rows = batch->Claim(std::cref(how_many))) return Chunk{batch, *rows};
  }
  return std::nullopt;
}

std::optional<Chunk> WorkQueue::WaitForChunk(const ChunkSize& size) {
  std::unique_lock lock(mutex_);
  std::optional<Chunk> chunk;
  has_work_.wait(lock, [&] { return closed_ || (chunk = Claim(size)); });
  if (chunk) ++busy_;
  return chunk;
}

std::optional<Chunk> WorkQueue::TakeChunk(const ChunkSize& size, bool ahead) {
  const std::scoped_lock lock(mutex_);
  return closed_ || (ahead && busy_ < workers_) ? std::nullopt : Claim(size);
}

void WorkQueue::GoIdle() {
  const std::scoped_lock lock(mutex_);
  --busy_;
}

void WorkQueue::Fail(const absl::Status& status) {
  std::unique_lock lock(mutex_);
  failure_.Update(status);
  const std::list<std::shared_ptr<Batch>> unfinished = std::exchange(batches_, {});
  lock.unlock();
  has_room_.notify_all();
  for (const std::shared_ptr<Batch>& batch : unfinished) batch->Fail(status);
}

void WorkQueue::Close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const std::list<std::shared_ptr<Batch>> unfinished = std::exchange(batches_, {});
  lock.unlock();
  has_work_.notify_all();
  for (const std::shared_ptr<Batch>& batch : unfinished) batch->Cancel();
}

}  // namespace layertap
