// The one loop from items to features. Reading, preparing, inference and the caller's use of the
// rows all overlap, each stage holds a bounded number of batches, and the rows come in the items'
// order. Items whose sizes vary are grouped by size on the way.
#ifndef LAYERTAP_STREAM_FEATURE_STREAM_H_
#define LAYERTAP_STREAM_FEATURE_STREAM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/digest.h"
#include "layertap/parallel/executor.h"
#include "layertap/stream/reader.h"
#include "layertap/stream/recipe.h"

namespace layertap {

class InputRing;
struct Grouping;

// The most batches that one pass gives the executor at once.
inline constexpr int kBatchesInFlight = 4;

struct StreamedItem {
  // In the reader.
  int64_t number = 0;
  // Why it has no row.
  absl::Status status;
  // Of its bytes. Unknown if they could not be read.
  Digest content;
  ItemSize size;
  // Its values in each column that has an axis of -1 (stream/columns.h), in the columns' order.
  // They have their true shape, without a batch axis.
  TensorMap ragged;
  // With StreamPass::keep_inputs, where sizes vary: PreparedItem::row.
  Tensor input;
};

struct StreamedBatch {
  std::vector<StreamedItem> items;
  // These have a row for each item whose status is OK, and are empty if there is none. Where sizes
  // vary, there are no `inputs`, and `features` has only the columns of one shape, if any.
  TensorMap inputs;
  TensorMap features;
};

// One pass over a reader's items. An error from a callback ends it.
struct StreamPass {
  std::function<absl::Status(const StreamedBatch&)> on_batch;
  // Called at least ten times a second, unless a batch takes longer, with the items passed on so
  // far.
  std::function<absl::Status(int64_t)> on_progress = [](int64_t) { return absl::OkStatus(); };
  // Ends the pass with kCancelled, without waiting for the devices.
  std::stop_token stop;
  // If set, the pass only reads and hashes, and prepares the items whose bytes this accepts.
  std::function<bool(std::string_view)> only_prepare;
  bool keep_inputs = false;
};

// How long a pass was held up by each stage.
struct StreamWaits {
  double reading = 0;
  double preparing = 0;
  double inference = 0;
  double callbacks = 0;
};

// Fails for a model that does not give one independent row for each item.
absl::Status CheckOneRowEach(const Model& model);

// Copies share the executor, and the memory that batches are prepared in, which is kept between
// passes. Any number of threads may run passes at once.
class FeatureStream {
 public:
  // Starts an executor for the model as its recipes adapt it. There is one recipe for each input.
  static absl::StatusOr<FeatureStream> Start(const Model& model, Recipes recipes,
                                             ExecutorOptions options);
  // The executor's model takes what the recipes write, and has passed CheckOneRowEach. `threads` is
  // how many items are prepared at once, or 0 for one for each usable core.
  FeatureStream(std::shared_ptr<const Executor> executor, Recipes recipes, int threads);

  // The same stream with recipes that adapt the model in the same way, or with smaller batches.
  FeatureStream WithRecipes(Recipes recipes) const;
  FeatureStream WithBatchesOfAtMost(int64_t items) const;

  // A lack of memory or of open files fails the pass, and not only an item.
  absl::StatusOr<StreamWaits> Run(Reader& reader, const StreamPass& pass) const;

  const Executor& executor() const { return *executor_; }
  const Recipes& recipes() const { return recipes_; }
  int threads() const { return threads_; }
  // As ColumnsOf.
  absl::StatusOr<std::vector<Column>> columns() const;
  // The most that the batches of one pass take. Where sizes vary, items count at the usual size.
  int64_t QueueBytes() const;

 private:
  void FindGrouping();

  std::shared_ptr<const Executor> executor_;
  Recipes recipes_;
  int threads_;
  // A batch gives each device as many rows as it takes at once.
  int64_t batch_items_ = 0;
  // From WithBatchesOfAtMost.
  int64_t most_items_ = INT64_MAX;
  std::shared_ptr<InputRing> ring_;
  // Null unless sizes vary.
  std::shared_ptr<const absl::StatusOr<Grouping>> grouping_;
};

// Waits for a run, and cancels it at a stop request.
absl::StatusOr<TensorMap> Await(const PendingRun& run, const std::stop_token& stop);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_FEATURE_STREAM_H_
