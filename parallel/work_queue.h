#ifndef LAYERTAP_PARALLEL_WORK_QUEUE_H_
#define LAYERTAP_PARALLEL_WORK_QUEUE_H_

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "layertap/parallel/batch.h"

namespace layertap {

// A claim on some rows, which its holder must release.
struct Chunk {
  std::shared_ptr<Batch> batch;
  RowRange rows;
};

// The unfinished batches of one executor, from which workers take rows as they become free. Any
// thread may call it.
class WorkQueue : public std::enable_shared_from_this<WorkQueue> {
 public:
  // Given the rows that are left and a worker's even share of the batch, how many to take.
  using ChunkSize = std::function<int64_t(const Variant& variant, int64_t left, int64_t share)>;

  WorkQueue(int workers, int capacity) : workers_(workers), capacity_(capacity) {}

  // Waits while the queue is full.
  absl::Status Push(const std::shared_ptr<Batch>& batch, std::function<void()> on_end);

  // For a worker with nothing to do: waits for rows, and gives nothing once the queue is closed.
  // The worker then counts as busy until it calls GoIdle.
  std::optional<Chunk> WaitForChunk(const ChunkSize& size);
  // For a busy worker: never waits. Work `ahead` of time is given only if no other worker is idle.
  std::optional<Chunk> TakeChunk(const ChunkSize& size, bool ahead);
  void GoIdle();

  // For a lost device: fails all batches, and all later calls of Push.
  void Fail(const absl::Status& status);
  // Cancels all batches, and lets the workers end.
  void Close();

 private:
  std::optional<Chunk> Claim(const ChunkSize& size);

  const int workers_;
  const int capacity_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::list<std::shared_ptr<Batch>> batches_;
  int busy_ = 0;
  bool closed_ = false;
  absl::Status failure_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_WORK_QUEUE_H_
