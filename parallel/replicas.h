// Puts a model's constants where its devices can read them.
//
// The process keeps one replica for each recipe (constants.h) and memory space. A replica is found
// by the identities of its sources and never by a name, it is never changed, and it goes when the
// last executor or batch that uses it does.
#ifndef LAYERTAP_PARALLEL_REPLICAS_H_
#define LAYERTAP_PARALLEL_REPLICAS_H_

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "layertap/graph/model.h"
#include "layertap/kernels/backend.h"
#include "layertap/runtime/constants.h"

namespace layertap {

struct Replica {
  Buffer buffer;
  int64_t bytes;
  // An identity is unique only while its tensor lives.
  std::vector<Tensor> sources;
  // Its recipe without the layout.
  std::string value;
};

// What one device needs.
struct ReplicaRequest {
  Backend* backend;
  const Device* device;
  const ConstantTable* constants;
};

struct DeviceConstants {
  // One for each entry of the device's ConstantTable.
  std::vector<std::shared_ptr<const Replica>> replicas;
  std::vector<const std::byte*> addresses;
  int64_t bytes = 0;
  // The replicas that were not there yet.
  int64_t uploads = 0;
};

// One consistent set of constants on all devices. A batch holds the one that it was submitted
// under.
class Snapshot {
 public:
  explicit Snapshot(Model model) : model(std::move(model)) {}

  // Whether the replica is one of its own, or has the values of one in another layout. It then
  // lives as long as the snapshot, since a kernel for another size will want that layout again.
  bool Keep(const std::shared_ptr<const Replica>& replica) const;

  const Model model;
  // In the order of the requests.
  std::vector<DeviceConstants> devices;

 private:
  mutable std::mutex mutex_;
  mutable std::set<std::string_view> values_;
  mutable std::set<std::shared_ptr<const Replica>> kept_;
};

// `lowered` is the lowered graph of `model`, or of one that differs only in its constants' values.
// Missing replicas are derived once, on `threads` threads, and copied to each memory space.
absl::StatusOr<std::shared_ptr<const Snapshot>> Replicate(
    const Model& model, const Graph& lowered, const std::vector<ReplicaRequest>& requests,
    int threads);

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_REPLICAS_H_
