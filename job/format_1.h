// The migration of result folders of format 1, whose rows have no hash of their input.
//
// Such a row is paired with a listed item by path, size and modification time, which is all that
// was recorded. Since that can deceive, the model runs again on a sample of the pairs.
#ifndef LAYERTAP_JOB_FORMAT_1_H_
#define LAYERTAP_JOB_FORMAT_1_H_

#include "absl/status/status.h"
#include "layertap/job/engine.h"
#include "layertap/job/folder.h"
#include "layertap/job/matching.h"
#include "layertap/job/options.h"

namespace layertap {

// Gives the rows that are confirmed their inputs' hashes in `previous`, and adds them to
// `matching`. Fails if the feature files have been edited. A dry run takes every pair as confirmed.
absl::Status MatchRowsOfFormat1(const ResultFolder& folder, const Engine& engine,
                                const JobOptions& options, Plan& previous, const ItemList& listed,
                                Matching& matching);

}  // namespace layertap

#endif  // LAYERTAP_JOB_FORMAT_1_H_
