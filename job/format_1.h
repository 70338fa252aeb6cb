// The migration of result folders of format 1, whose rows have no hash of their input.
//
// Such a row is paired with a listed item by path, size and modification time, which is all that
// was recorded. Since that can deceive, the model runs again on the pairs, or on a sample of those
// that are beyond doubt.
#ifndef LAYERTAP_JOB_FORMAT_1_H_
#define LAYERTAP_JOB_FORMAT_1_H_

#include "absl/status/status.h"
#include "layertap/job/options.h"
#include "layertap/job/plan/matching.h"
#include "layertap/job/start.h"
#include "layertap/job/store/folder.h"

namespace layertap {

// Gives the rows that are confirmed their inputs' hashes in `previous`, and adds them to
// `matching`. Fails if the feature files have been edited. A dry run takes every pair as confirmed.
absl::Status MatchRowsOfFormat1(const ResultFolder& folder, const Assignment& assignment,
                                Plan& previous, const ItemList& listed, Matching& matching);

}  // namespace layertap

#endif  // LAYERTAP_JOB_FORMAT_1_H_
