#ifndef LAYERTAP_PARALLEL_WORKER_H_
#define LAYERTAP_PARALLEL_WORKER_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "layertap/parallel/executor.h"
#include "layertap/parallel/pipeline.h"

namespace layertap {

// One device and its thread, which prepares a Pipeline and then feeds it from the queue.
class Worker {
 public:
  // `workload` and `queue` outlive the worker.
  Worker(std::shared_ptr<Backend> backend, std::unique_ptr<Device> device, size_t index,
         const Workload& workload, WorkQueue& queue);
  // Waits for the thread, so close the queue first.
  ~Worker();

  absl::Status WaitUntilPrepared() const;
  // Once prepared.
  ReplicaRequest request() const { return {backend_.get(), device_.get(), &constants_}; }
  // Without the figures on constants.
  DeviceStats stats() const;

 private:
  void Main(size_t index, const Workload& workload, WorkQueue& queue);
  // Runs `chunk`, and further chunks for as long as the queue has some.
  void Drain(Chunk chunk, Pipeline& pipeline, WorkQueue& queue, const WorkQueue::ChunkSize& size);

  const std::shared_ptr<Backend> backend_;
  const std::unique_ptr<Device> device_;
  ConstantTable constants_;

  mutable std::mutex mutex_;
  mutable std::condition_variable has_prepared_;
  std::optional<absl::Status> prepared_;
  DeviceStats stats_;
  std::thread thread_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_WORKER_H_
