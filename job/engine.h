// The computing side of a job, ready to run: everything that does not touch the result folder.
#ifndef LAYERTAP_JOB_ENGINE_H_
#define LAYERTAP_JOB_ENGINE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "layertap/data/listing.h"
#include "layertap/job/extractor.h"
#include "layertap/job/loader.h"
#include "layertap/job/options.h"
#include "layertap/job/settings.h"
#include "layertap/job/shard.h"
#include "layertap/parallel/executor.h"

namespace layertap {

struct Engine {
  Settings settings;
  // As it was given, without its input of pixels.
  Model model;
  Executor executor;
  LoaderOptions loading;
  int64_t weight_bytes = 0;
  // The devices' arenas and the batches in all queues.
  int64_t working_bytes = 0;
};

// Fails for a model that does not give one independent row for each input.
absl::Status CheckOneRowEach(const Model& model);

// Fails as CheckOneRowEach does, and for inputs of a kind that the model does not take.
absl::StatusOr<Engine> StartEngine(const Extractor& extractor, const JobOptions& options);

// The engine's settings, except that a folder which resizes as Pillow 12 did keeps doing so.
absl::StatusOr<Settings> SettingsToContinue(const Engine& engine, const Settings& stored);
// How to load the items of a plan with such settings.
LoaderOptions LoadingFor(const Engine& engine, const Settings& settings);

// Fails if there is no item. `earlier` is as in ListingOptions.
absl::StatusOr<Listing> ListInputs(const Engine& engine, const JobOptions& options,
                                   const ItemList* earlier = nullptr);

}  // namespace layertap

#endif  // LAYERTAP_JOB_ENGINE_H_
