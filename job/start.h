// What a job needs before it looks at its folder: its stream, what its rows are, and its inputs.
#ifndef LAYERTAP_JOB_START_H_
#define LAYERTAP_JOB_START_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/sources/listing.h"
#include "layertap/job/extractor.h"
#include "layertap/job/options.h"
#include "layertap/job/plan/plan.h"
#include "layertap/stream/feature_stream.h"

namespace layertap {

// What a process was asked to do, ready to run.
struct Assignment {
  const Model& model;
  const JobOptions& options;
  FeatureSpec spec;
  FeatureStream stream;
};

// Fails for inputs of a kind that the model does not take. Both arguments must outlive the result.
absl::StatusOr<Assignment> StartAssignment(const Extractor& extractor, const JobOptions& options);

// The assignment's spec, except that a folder which resizes as Pillow 12 did keeps doing so.
absl::StatusOr<FeatureSpec> SpecToContinue(const Assignment& assignment, const FeatureSpec& stored);

// The assignment's stream, with the recipe of such a spec.
FeatureStream StreamFor(const Assignment& assignment, const FeatureSpec& spec);

// `positions` in the order in which the stream should get them: boxes come photo by photo.
std::vector<int32_t> InReadingOrder(const Assignment& assignment, const ItemList& items,
                                    std::span<const int32_t> positions);

// Fails if there is no item. What `earlier` has found out about unchanged files is used.
absl::StatusOr<Listing> ListInputs(const Assignment& assignment, const Plan* earlier = nullptr);

}  // namespace layertap

#endif  // LAYERTAP_JOB_START_H_
