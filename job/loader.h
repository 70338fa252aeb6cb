// The first two stages of a job: reading, and decoding into batches.
#ifndef LAYERTAP_JOB_LOADER_H_
#define LAYERTAP_JOB_LOADER_H_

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
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor_map.h"
#include "layertap/data/image.h"
#include "layertap/data/item_list.h"
#include "layertap/data/npy.h"
#include "layertap/data/tar.h"
#include "layertap/graph/model.h"
#include "layertap/job/observer.h"
#include "layertap/job/plan.h"

namespace layertap {

struct LoaderOptions {
  // The model's inputs. With `preprocessing`, that is one input of pixels, or none.
  std::vector<Port> ports;
  std::optional<Preprocessing> preprocessing;
  DecodeOptions decoding;
  int64_t batch_items = 1;
  // How many pictures are decoded at once. Twice as many are read at once.
  int decoders = 1;
  // Every item is hashed. A picture is also decoded if this agrees.
  std::function<bool(std::string_view bytes)> should_decode = [](std::string_view) { return true; };

  // The most batches that are loaded before anyone takes them.
  int64_t batches_ahead() const { return 2 + (2 * decoders + batch_items - 1) / batch_items; }
};

// The options for reading the same items only for their hashes.
LoaderOptions HashingOnly(LoaderOptions options);

struct LoadedBatch {
  // One for each item, in order: done, outdated, or skipped with a reason.
  std::vector<ItemResult> results;
  // One row for each item that is done.
  TensorMap inputs;
  int64_t rows = 0;
};

// Loads items on threads of its own, a bounded distance ahead. One thread takes the batches.
class Loader {
 public:
  // `todo` holds positions in `items`. Both must outlive the loader.
  Loader(const ItemList& items, std::span<const int32_t> todo, LoaderOptions options);
  ~Loader();

  bool exhausted() const { return taken_ * options_.batch_items >= std::ssize(todo_); }
  // Whether the next batch became ready in time. The loader must not be exhausted.
  bool AwaitNext(std::chrono::milliseconds timeout);
  // Call it only after AwaitNext has returned true.
  absl::StatusOr<LoadedBatch> TakeNext();

  // Summed over the threads.
  double reading_seconds() const { return reading_seconds_; }
  double decoding_seconds() const { return decoding_seconds_; }

 private:
  struct Batch {
    std::vector<TensorBuffer> buffers;
    std::vector<ItemResult> results;
    int64_t unfinished = 0;
    absl::Status status;
  };
  struct Task;

  void Work();
  void Load(Task& task);
  void Fail(absl::Status failure);
  std::optional<Task> ClaimNext();
  void StartBatch(int64_t items);
  absl::Status LoadArrays(const Task& task, Outcome& outcome);
  absl::Status LoadImage(Task& task, ItemResult& result);

  const ItemList& items_;
  const std::span<const int32_t> todo_;
  const LoaderOptions options_;

  // Held while an item is claimed, so that archives are read in order.
  std::mutex claim_mutex_;
  int64_t next_ = 0;
  TarReader tar_;
  int arrays_source_ = -1;
  absl::StatusOr<std::shared_ptr<const std::vector<NpyArray>>> arrays_;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ready_;
  std::condition_variable decoder_free_;
  std::deque<Batch> batches_;
  int64_t taken_ = 0;
  int decoding_ = 0;
  bool stopping_ = false;
  // Why a thread could not start or go on. No batch is given out after that.
  absl::Status failure_;

  // Very large pictures are decoded one at a time.
  std::mutex large_picture_;
  std::atomic<double> reading_seconds_ = 0;
  std::atomic<double> decoding_seconds_ = 0;
  std::vector<std::thread> workers_;
};

// Passes each batch to `use`, in order, and reports its progress as checking.
absl::Status LoadAll(const ItemList& items, std::span<const int32_t> todo,
                     const LoaderOptions& options, const JobObserver& observer,
                     const std::function<absl::Status(LoadedBatch)>& use);

}  // namespace layertap

#endif  // LAYERTAP_JOB_LOADER_H_
