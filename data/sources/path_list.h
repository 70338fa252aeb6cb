// Text files that name one input on each line.
#ifndef LAYERTAP_DATA_SOURCES_PATH_LIST_H_
#define LAYERTAP_DATA_SOURCES_PATH_LIST_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap {

// The paths, in order, by the rules in docs/jobs.md. Relative ones start at the list's folder, or
// at the current folder if the first that is found lies there. A list that could mean two things is
// refused.
absl::StatusOr<std::vector<std::string>> ReadPathList(const std::string& path);

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_PATH_LIST_H_
