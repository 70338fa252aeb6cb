// Whether a reduced precision is good enough for this model, these taps and these inputs.
#ifndef LAYERTAP_JOB_PRECISION_CHECK_H_
#define LAYERTAP_JOB_PRECISION_CHECK_H_

#include "absl/status/status.h"
#include "layertap/data/sources/listing.h"
#include "layertap/job/start.h"

namespace layertap {

// Computes the first rows of `items` both as the job will and in f32 on the CPU, and reports each
// tap's lowest cosine. Fails if one is below JobOptions::min_cosine. A job in f32 is not checked.
absl::Status CheckPrecision(const Assignment& assignment, const ItemList& items);

}  // namespace layertap

#endif  // LAYERTAP_JOB_PRECISION_CHECK_H_
