// Whether a job fits on its disk.
#ifndef LAYERTAP_JOB_SPACE_H_
#define LAYERTAP_JOB_SPACE_H_

#include <string>

#include "absl/status/status.h"
#include "layertap/job/report.h"

namespace layertap {

// Fails if more is needed than is free. `folder` is for the message.
absl::Status CheckSpace(const DiskSpace& disk, const std::string& folder);

}  // namespace layertap

#endif  // LAYERTAP_JOB_SPACE_H_
