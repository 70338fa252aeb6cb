#ifndef LAYERTAP_PARALLEL_WORKER_H_
#define LAYERTAP_PARALLEL_WORKER_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "layertap/parallel/executor.h"
#include "layertap/parallel/station.h"

namespace layertap {

// One device and its thread. The thread takes three steps, each when it is told to: the constants
// are replicated between the first two, so that a batch is sized by the memory that they leave.
class Worker {
 public:
  // `shared` outlives the worker.
  Worker(std::shared_ptr<Backend> backend, std::unique_ptr<Device> device, Shared& shared);
  // Waits for the thread, so close the queue first.
  ~Worker();

  // Each returns at once. `index` is the device's position in a Snapshot.
  void Compile();
  void Allocate(std::shared_ptr<const Snapshot> snapshot, size_t index);
  // Takes rows until the queue is closed. The queue outlives the worker.
  void Serve(WorkQueue& queue, size_t index);
  // For Compile or Allocate.
  absl::Status Wait() const;

  Device& device() const { return *device_; }
  // Once compiled.
  ReplicaRequest request() const { return {backend_.get(), device_.get(), &constants_}; }
  void CountUploads(int64_t uploads);
  // Without the bytes of constants.
  DeviceStats stats() const;

 private:
  using Step = std::function<absl::Status(Station&)>;

  void Post(Step step);
  void Main();
  // Runs `chunk`, and further chunks for as long as the queue has some.
  void Drain(Chunk chunk, Station& station, WorkQueue& queue);

  const std::shared_ptr<Backend> backend_;
  const std::unique_ptr<Device> device_;
  Shared& shared_;
  ConstantTable constants_;

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  Step step_;
  // Of the latest step, once it has ended.
  std::optional<absl::Status> result_;
  bool stopping_ = false;
  DeviceStats stats_;
  std::thread thread_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_WORKER_H_
