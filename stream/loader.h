// The first two stages of a stream: reading items, and preparing them into batches.
#ifndef LAYERTAP_STREAM_LOADER_H_
#define LAYERTAP_STREAM_LOADER_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/stream/feature_stream.h"

namespace layertap {

struct LoaderOptions {
  // The model's inputs, and a recipe for each.
  std::vector<Port> ports;
  Recipes recipes;
  int64_t batch_items = 1;
  // How many items are prepared at once. Twice as many are read at once.
  int threads = 1;
  // As in StreamPass. With it, a batch has no inputs.
  std::function<bool(std::string_view)> only_prepare;
};

// The most batches that are loaded before anyone takes them.
inline int64_t BatchesAhead(int64_t batch_items, int threads) {
  return 2 + (2 * threads + batch_items - 1) / batch_items;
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

  // Summed over the threads.
  double reading_seconds() const { return reading_seconds_; }
  double preparing_seconds() const { return preparing_seconds_; }

 private:
  struct Batch {
    std::vector<TensorBuffer> buffers;
    std::vector<StreamedItem> items;
    int64_t unfinished = 0;
  };
  // One item that a worker has taken.
  struct Task {
    Batch* batch;
    int64_t slot;
    Reader::Fetch fetch;
  };

  absl::Status Work();
  absl::StatusOr<std::optional<Task>> TakeTask();
  absl::Status Load(const Task& task, StreamedItem& item);
  void Stop(absl::Status why);

  Reader& reader_;
  const LoaderOptions options_;

  // Held while a task is taken, so that the reader is called in order.
  std::mutex task_mutex_;
  int64_t next_ = 0;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ready_;
  std::condition_variable preparer_free_;
  std::deque<Batch> batches_;
  int64_t taken_ = 0;
  int preparing_ = 0;
  // Once this is an error, no task is taken and no batch is given out.
  absl::Status stopped_;

  std::atomic<double> reading_seconds_ = 0;
  std::atomic<double> preparing_seconds_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace layertap

#endif  // LAYERTAP_STREAM_LOADER_H_
