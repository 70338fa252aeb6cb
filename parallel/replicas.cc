#include "layertap/parallel/replicas.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "layertap/core/errors.h"
#include "layertap/core/thread_pool.h"

namespace layertap {
namespace {

// A memory space and a recipe.
using Key = std::pair<const void*, std::string>;
using Replicas = std::map<Key, std::shared_ptr<const Replica>>;

// Executors that know nothing of each other share replicas, so this one table is process-wide.
struct Registry {
  std::mutex mutex;
  std::map<Key, std::weak_ptr<const Replica>> replicas;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

// One derived constant, and a device for each memory space of one backend that lacks it.
struct Upload {
  Backend* backend;
  const ConstantUse* use;
  std::vector<const Device*> devices;
  absl::StatusOr<std::vector<Buffer>> copies = std::vector<Buffer>();
};

// Gives `held` an entry for all that is requested, which is null where an upload must fill it.
std::vector<Upload> FindMissing(const std::vector<ReplicaRequest>& requests,
                                const ConstantFolder& folder, Registry& registry, Replicas& held) {
  std::vector<Upload> uploads;
  std::map<std::pair<Backend*, std::string>, size_t> positions;
  for (const auto& [backend, device, constants] : requests) {
    for (const ConstantUse& use : constants->uses()) {
      const Key key(device->info().memory_space, folder.Recipe(use));
      const auto [entry, added] = held.emplace(key, registry.replicas[key].lock());
      if (!added || entry->second != nullptr) continue;
      const auto [position, first] =
          positions.emplace(std::pair(backend, key.second), uploads.size());
      if (first) uploads.push_back({backend, &use});
      uploads[position->second].devices.push_back(device);
    }
  }
  return uploads;
}

// All memory spaces of the host share it.
absl::StatusOr<std::vector<Buffer>> ShareTensor(const Upload& upload,
                                                const ConstantFolder& folder) {
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor tensor, folder.AsTensor(*upload.use));
  const auto held = std::make_shared<Tensor>(tensor);
  return std::vector(upload.devices.size(), Buffer(held, reinterpret_cast<std::byte*>(held.get())));
}

void RunUploads(std::vector<Upload>& uploads, const ConstantFolder& folder, int threads) {
  ThreadPool pool(std::clamp<int>(static_cast<int>(uploads.size() / 8), 1, threads));
  pool.TakeCore();
  pool.ParallelFor(std::ssize(uploads), threads, [&](int64_t i, int) {
    Upload& upload = uploads[i];
    if (upload.use->packing && upload.use->packing->as_tensor) {
      upload.copies = ShareTensor(upload, folder);
      return;
    }
    upload.copies = upload.backend->Replicate(
        folder.Bytes(*upload.use), [&](std::byte* to) { return folder.Write(*upload.use, to); },
        upload.devices);
  });
}

}  // namespace

bool Snapshot::Keep(const std::shared_ptr<const Replica>& replica) const {
  const std::scoped_lock lock(mutex_);
  if (kept_.contains(replica)) return true;
  if (values_.empty()) {
    std::set<std::string_view> values;
    for (const DeviceConstants& device : devices) {
      for (const auto& own : device.replicas) values.insert(own->value);
    }
    values_ = std::move(values);
  }
  if (!values_.contains(replica->value)) return false;
  kept_.insert(replica);
  return true;
}

absl::StatusOr<std::shared_ptr<const Snapshot>> Replicate(
    const Model& model, const Graph& lowered, const std::vector<ReplicaRequest>& requests,
    int threads) {
  const TensorMap sources = model.constants();
  const ConstantFolder folder(lowered, sources);
  Registry& registry = TheRegistry();
  // Held throughout, so that two executors which start together still make each replica once.
  const std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.replicas, [](const auto& entry) { return entry.second.expired(); });

  Replicas held;
  std::vector<Upload> uploads = FindMissing(requests, folder, registry, held);
  RunUploads(uploads, folder, threads);
  std::map<const void*, int64_t> uploaded;
  for (const Upload& upload : uploads) {
    LAYERTAP_RETURN_IF_ERROR(upload.copies.status());
    for (size_t i = 0; i < upload.devices.size(); ++i) {
      const Key key(upload.devices[i]->info().memory_space, folder.Recipe(*upload.use));
      registry.replicas[key] = held[key] =
          std::make_shared<Replica>((*upload.copies)[i], folder.Bytes(*upload.use),
                                    folder.Sources(*upload.use), folder.Recipe({upload.use->node}));
      ++uploaded[key.first];
    }
  }

  auto snapshot = std::make_shared<Snapshot>(model);
  for (const ReplicaRequest& request : requests) {
    const void* space = request.device->info().memory_space;
    DeviceConstants& own = snapshot->devices.emplace_back();
    own.uploads = uploaded[space];
    std::set<const Replica*> counted;
    for (const ConstantUse& use : request.constants->uses()) {
      const auto& replica = own.replicas.emplace_back(held[{space, folder.Recipe(use)}]);
      own.addresses.push_back(replica->buffer.get());
      if (counted.insert(replica.get()).second) own.bytes += replica->bytes;
    }
  }
  return snapshot;
}

}  // namespace layertap
