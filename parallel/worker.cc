#include "layertap/parallel/worker.h"

#include <chrono>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"

namespace layertap {
namespace {

void CollectNotes(Station& station) {
  CatchOutOfMemory([&] {
    station.CollectNotes();
    return absl::OkStatus();
  }).IgnoreError();
}

WorkQueue::ChunkSize ChunkSizeOf(const Pipeline& pipeline) {
  return [&](const Variant& variant, int64_t left, int64_t share) {
    return pipeline.ChunkSize(variant, left, share);
  };
}

}  // namespace

Worker::Worker(std::shared_ptr<Backend> backend, std::unique_ptr<Device> device, Shared& shared)
    : backend_(std::move(backend)),
      device_(std::move(device)),
      shared_(shared),
      stats_{device_->info().name} {
  absl::StatusOr<std::thread> thread = StartThread([this] { Main(); });
  if (thread.ok()) {
    thread_ = *std::move(thread);
  } else {
    result_ = thread.status();
  }
}

Worker::~Worker() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
}

void Worker::Post(Step step) {
  if (!thread_.joinable()) return;
  const std::scoped_lock lock(mutex_);
  step_ = std::move(step);
  result_.reset();
  changed_.notify_all();
}

void Worker::Main() {
  Station station(*backend_, *device_, shared_);
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || step_ != nullptr; });
    if (stopping_) return;
    Step step = std::exchange(step_, nullptr);
    lock.unlock();
    const absl::Status status = CatchOutOfMemory([&] { return step(station); });
    // It may hold a snapshot.
    step = nullptr;
    if (status.ok()) CollectNotes(station);
    lock.lock();
    result_ = status;
    stats_.arena_bytes = station.pipeline().arena_bytes();
    stats_.batch_size = station.pipeline().max_rows();
    changed_.notify_all();
  }
}

absl::Status Worker::Wait() const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return result_.has_value(); });
  return WithContext(*result_, device_->info().name);
}

void Worker::Compile() {
  Post([this](Station& station) {
    LAYERTAP_RETURN_IF_ERROR(station.pipeline().Open());
    return station.pipeline().Compile(constants_);
  });
}

void Worker::Allocate(std::shared_ptr<const Snapshot> snapshot, size_t index) {
  Post([snapshot = std::move(snapshot), index](Station& station) {
    station.pipeline().set_index(index);
    return station.Allocate(snapshot);
  });
}

void Worker::Serve(WorkQueue& queue, size_t index) {
  Post([this, &queue, index](Station& station) {
    station.pipeline().set_index(index);
    while (std::optional<Chunk> chunk = queue.WaitForChunk(ChunkSizeOf(station.pipeline()))) {
      device_->SetBusy(true);
      Drain(*std::move(chunk), station, queue);
      device_->SetBusy(false);
      queue.GoIdle();
    }
    return absl::OkStatus();
  });
}

void Worker::CountUploads(int64_t uploads) {
  const std::scoped_lock lock(mutex_);
  stats_.constant_uploads += uploads;
}

DeviceStats Worker::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

// An exception here would leave a claim open, and its batch would never end.
void Worker::Drain(Chunk chunk, Station& station, WorkQueue& queue) {
  Pipeline& pipeline = station.pipeline();
  auto since = std::chrono::steady_clock::now();
  std::optional<Chunk> next = std::move(chunk);
  // An inspection needs the pipeline to itself, so the chunk behind it is finished first.
  std::optional<Pipeline::Finished> behind;
  while (next || behind || !pipeline.empty()) {
    if (next) {
      pipeline.Begin(*std::move(next));
    } else {
      Pipeline::Finished done = behind ? *std::exchange(behind, std::nullopt) : pipeline.Finish();
      int64_t again = 0;
      bool is_faulty = false;
      const absl::Status status = CatchOutOfMemory([&]() -> absl::Status {
        if (done.status.ok() && station.NeedsInspection(done.chunk)) {
          if (!pipeline.empty()) behind = pipeline.Finish();
          const absl::StatusOr<int64_t> rows = station.Inspect(done.chunk);
          is_faulty = absl::IsDataLoss(rows.status());
          again = rows.value_or(0);
          done.status = rows.status();
        }
        return WithContext(done.status, device_->info().name);
      });
      CollectNotes(station);
      {
        const auto now = std::chrono::steady_clock::now();
        const std::scoped_lock lock(mutex_);
        stats_.busy_seconds +=
            std::chrono::duration<double>(now - std::exchange(since, now)).count();
        stats_.rows += status.ok() ? done.chunk.rows.count : 0;
        stats_.rows_in_f32 += again;
        stats_.planning_seconds = pipeline.cache().seconds();
        stats_.programs_planned = pipeline.cache().compiled();
        stats_.arena_bytes = pipeline.arena_bytes();
        stats_.batch_size = pipeline.max_rows();
      }
      if (is_faulty || absl::IsAborted(status)) queue.Fail(status);
      done.chunk.batch->Release(status);
    }
    next = behind || pipeline.full() ? std::nullopt
                                     : queue.TakeChunk(ChunkSizeOf(pipeline), !pipeline.empty());
  }
}

}  // namespace layertap
