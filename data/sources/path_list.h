// Text files that name one input on each line.
#ifndef LAYERTAP_DATA_SOURCES_PATH_LIST_H_
#define LAYERTAP_DATA_SOURCES_PATH_LIST_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap {

// The paths, in order, by the rules in docs/jobs.md. Relative ones start at the list's folder, or
// at the current folder if the first that is found lies there. A list that could mean two things is
// refused.
absl::StatusOr<std::vector<std::string>> ReadPathList(const std::string& path);

// Where a path in a list or table starts: the folder that is part of `list`, or "" for the current
// one. Nothing if it is absolute or in neither, and an error if they have different files.
absl::StatusOr<std::optional<std::string_view>> BaseOfPath(const std::string& list,
                                                           const std::string& path);

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_PATH_LIST_H_
