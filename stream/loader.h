// The first two stages of a stream: reading items, and preparing them into batches.
#ifndef LAYERTAP_STREAM_LOADER_H_
#define LAYERTAP_STREAM_LOADER_H_

#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/stream/feature_stream.h"
#include "layertap/stream/input_ring.h"

namespace layertap {

struct LoaderOptions {
  // The model's inputs, and a recipe for each.
  std::vector<Port> ports;
  Recipes recipes;
  int64_t batch_items = 1;
  // How many items are prepared at once.
  int threads = 1;
  // As in StreamPass. With it, a batch has no inputs.
  std::function<bool(std::string_view)> only_prepare;
  std::shared_ptr<InputRing> ring;
  // In place of the ports, recipes and ring: prepares an item into memory of its own.
  std::function<absl::Status(const Content&, StreamedItem&)> prepare_alone;
  // Called, on any thread, when AwaitNext may have become true.
  std::function<void()> on_ready = [] {};
};

// The most items that are read at once. Each may hold a file open, and a process often has 1,024.
inline constexpr int kMaxReads = 256;

// A worker holds one item. Those that are not preparing theirs can wait for the disk.
inline int LoaderWorkers(int threads) { return threads + std::min(threads, kMaxReads); }

// The most batches that are loaded before anyone takes them.
inline int64_t BatchesAhead(int64_t batch_items, int threads) {
  return 2 + (LoaderWorkers(threads) + batch_items - 1) / batch_items;
}

// Loads items on threads of its own, a bounded distance ahead. One thread takes the batches.
class Loader {
 public:
  Loader(Reader& reader, LoaderOptions options);
  ~Loader();

  bool exhausted() const { return taken_ * options_.batch_items >= reader_.size(); }
  // Whether the next batch became ready in time. The loader must not be exhausted.
  bool AwaitNext(std::chrono::milliseconds timeout);
  // Call it only after AwaitNext has returned true.
  absl::StatusOr<StreamedBatch> TakeNext();

  // Lays the time that the devices waited for items to reading and preparing, by what each took.
  void ShareOut(double starved, StreamWaits& waits) const;

 private:
  // A lock that `count` threads may hold at once. The std::counting_semaphore of g++ 12 can miss a
  // wake-up.
  class Permits {
   public:
    explicit Permits(int count) { sem_init(&free_, 0, count); }
    Permits(const Permits&) = delete;
    Permits& operator=(const Permits&) = delete;
    ~Permits() { sem_destroy(&free_); }

    void lock();
    void unlock() { sem_post(&free_); }

   private:
    sem_t free_{};
  };

  struct Batch {
    std::byte* Row(size_t port, int64_t row) const {
      return columns[port].data() + row * (columns[port].size() / items.size());
    }

    std::shared_ptr<const InputRing::Lease> memory;
    // In `memory`, for each port: a row for each item.
    std::vector<std::span<std::byte>> columns;
    std::vector<StreamedItem> items;
    std::atomic<int64_t> unfinished = 0;
    // Set under `mutex_` once the rows of the items that have one lie side by side.
    std::optional<int64_t> rows;
  };
  // One item that a worker has taken.
  struct Task {
    Batch* batch;
    int64_t slot;
    Reader::Fetch fetch;
  };

  absl::Status Work();
  absl::StatusOr<std::optional<Task>> TakeTask();
  absl::Status OpenBatch(int64_t items);
  absl::Status Load(Task& task, StreamedItem& item);
  void Close(Batch& batch);
  void Stop(absl::Status why);

  Reader& reader_;
  const LoaderOptions options_;

  // The only lock that is taken for each item. It has the reader called in order.
  std::mutex task_mutex_;
  int64_t next_ = 0;
  Batch* open_batch_ = nullptr;

  Permits reads_{kMaxReads};
  Permits preparers_;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ready_;
  std::deque<std::unique_ptr<Batch>> batches_;
  int64_t taken_ = 0;
  // Once this is an error, no task is taken and no batch is given out.
  absl::Status stopped_;
  std::atomic<bool> has_stopped_ = false;

  // Summed over the threads.
  std::atomic<double> reading_seconds_ = 0;
  std::atomic<double> preparing_seconds_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace layertap

#endif  // LAYERTAP_STREAM_LOADER_H_
