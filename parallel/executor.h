// Runs a model on one device or many.
//
//   LAYERTAP_ASSIGN_OR_RETURN(Executor executor, Executor::Create(model, {.devices = "cpu"}));
//   LAYERTAP_ASSIGN_OR_RETURN(TensorMap features, executor.Run({{"images", batch}}));
//
// Each device takes a few rows at a time as it becomes free, and the rows come back in their order.
// On the CPU, a row's bytes do not depend on the batch, its position, or the devices and threads.
#ifndef LAYERTAP_PARALLEL_EXECUTOR_H_
#define LAYERTAP_PARALLEL_EXECUTOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/precision.h"
#include "layertap/core/tensor_map.h"
#include "layertap/graph/model.h"

namespace layertap {

class Backend;
class Batch;

struct ExecutorOptions {
  // "auto", or a list such as "cuda:0,cuda:1". A kind alone ("cpu", "cuda") means all of its
  // devices, and "auto" every usable GPU, or else the CPU. A CPU device is one worker thread.
  // "reference" is the slow backend that the others are checked with.
  std::string devices = "auto";
  // The CPU's threads in all. By default one for each CPU device, and "cpu" has one device for each
  // usable core. Threads that have no rows of their own help inside the others' ops.
  int threads = 0;
  // The most rows that a device takes at once. By default its backend chooses. Run takes any
  // number.
  int64_t batch_size = 0;
  Precision precision = Precision::kF32;
  // One of the GPUs in use, on which the outputs are then gathered. By default they go to the host.
  std::string output_device;
  // Submit waits while this many batches are unfinished.
  int max_pending = 8;
  // Whether to fold and fuse. Turning it off is for finding faults.
  bool optimize = true;
  // Backends to use instead of the built-in ones of the same name, for tests.
  std::vector<std::shared_ptr<Backend>> backends;
  // Whether each GPU runs each batch size once in Create, and is compared with the CPU before it
  // returns its first rows. A difference fails all batches with kDataLoss.
  bool check_gpus = true;
};

struct DeviceStats {
  // "cpu:0"
  std::string device;
  // The constants that the device reads. CPU devices share one copy, and each reports it.
  int64_t constant_bytes = 0;
  // The constants that this executor had to upload to the device's memory, as opposed to those it
  // found there.
  int64_t constant_uploads = 0;
  // Working memory.
  int64_t arena_bytes = 0;
  // The most rows that it takes at once.
  int64_t batch_size = 0;
  int64_t rows = 0;
  double busy_seconds = 0;
  // Those of `rows` that were not finite in a lower precision, and were computed again.
  int64_t rows_in_f32 = 0;
  // For a model of any size: the time spent after Create in preparing graphs, kernels and constants
  // for sizes that were new. The first device also counts what Submit spent on that.
  double planning_seconds = 0;
  // How many programs that gave. Each is for one size and one number of rows.
  int64_t programs_planned = 0;
};

// How an executor runs one size of a model.
struct SizePlan {
  std::vector<Port> outputs;
  // The numbers of rows that a device runs at once, ascending.
  std::vector<int64_t> row_counts;
};

// The GPUs that "auto" would take if they were free.
int CountGpus();

// A batch that was submitted. Destroying the handle cancels the batch, and waits until no device
// reads its inputs. It may outlive its executor.
class PendingRun {
 public:
  PendingRun(PendingRun&&) noexcept = default;
  PendingRun& operator=(PendingRun&& other) noexcept;
  ~PendingRun();

  // Blocks until the batch has ended. Any thread may call these.
  absl::StatusOr<TensorMap> Wait() const;
  bool done() const;
  // Rows that no device has taken are dropped, and Wait then gives a kCancelled error.
  void Cancel() const;

 private:
  friend class Executor;
  explicit PendingRun(std::shared_ptr<Batch> batch) : batch_(std::move(batch)) {}

  std::shared_ptr<Batch> batch_;
};

// Any thread may call any method. Destroying an executor cancels the batches that it still has.
class Executor {
 public:
  // Chooses kernels, packs weights and plans memory. Constants that another executor has already
  // put in a device's memory are shared. A GPU that runs out of memory takes smaller batches, and
  // "auto" and "cuda" leave out one that has no room for a single row. Each gives a note.
  static absl::StatusOr<Executor> Create(const Model& model, const ExecutorOptions& options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  // The outputs, in the model's order. A failure on a device fails the call and names the device.
  // If the device is lost, all pending and later calls fail too, with kAborted. An input may be on
  // a GPU (Tensor::OnDevice) if all devices are GPUs.
  absl::StatusOr<TensorMap> Run(const TensorMap& inputs) const;
  // Checks the inputs and queues them. Batches start in the order of submission.
  // `on_end` is called once the batch has ended, on any thread and perhaps after Wait has returned.
  // It must not block or throw.
  absl::StatusOr<PendingRun> Submit(const TensorMap& inputs,
                                    std::function<void()> on_end = nullptr) const;
  // Fails for a size (graph/sizes.h) that the model does not take.
  absl::StatusOr<SizePlan> PlanFor(const Shape& size) const;
  // Host memory for inputs. A GPU uploads a tensor that lies in it (Tensor::View) without copying
  // it on the host first. Such memory is slow to get, so use it again. It may outlive the executor.
  absl::StatusOr<std::shared_ptr<std::byte>> AllocateInput(int64_t bytes) const;

  // Replaces constants on all devices at once, as Model::WithConstants does. A batch uses the
  // values that were current when it was submitted. On failure nothing changes.
  absl::Status Update(const TensorMap& constants);
  // Another executor on the same workers and working memory. It starts with this one's constants,
  // and an Update of one does not change the other. Batches are cancelled when the last one goes.
  absl::StatusOr<Executor> Share() const;

  // The model with its current constants: a snapshot, which a later Update does not change.
  Model model() const;
  std::vector<DeviceStats> stats() const;
  // What the user should be told, such as which devices "auto" took and why. The list stays as it
  // is, and a later call may give a longer one.
  const std::vector<std::string>& notes() const;
  // The kinds of device in use: "cpu".
  const std::string& backend() const;
  // As in the options.
  const std::string& output_device() const;
  // The precision in use.
  Precision precision() const;

 private:
  class State;
  explicit Executor(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_EXECUTOR_H_
