// Whether a job fits on its disk, and within the limit of open files.
#ifndef LAYERTAP_JOB_SPACE_H_
#define LAYERTAP_JOB_SPACE_H_

#include <string>

#include "absl/status/status.h"
#include "layertap/job/opening.h"
#include "layertap/job/report.h"
#include "layertap/job/sample.h"

namespace layertap {

absl::StatusOr<DiskSpace> MeasureSpace(const ResultFolder& folder, const Opening& opening,
                                       const PendingRows& pending);

// Fails if more is needed than is free. `folder` is for the message.
absl::Status CheckSpace(const DiskSpace& disk, const std::string& folder);

// Fails unless the process could open as many more files as the plan's merge will.
absl::Status CheckOpenFiles(const Plan& plan);

}  // namespace layertap

#endif  // LAYERTAP_JOB_SPACE_H_
