// Text files that name one image on each line, as any editor or shell may have saved them.
#ifndef LAYERTAP_DATA_PATH_LIST_H_
#define LAYERTAP_DATA_PATH_LIST_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap {

// The paths, in order. The text may be UTF-8 or UTF-16, with any line ends, and a path may be in
// quotes. Relative paths start at the list's folder, or at the current folder if that is where
// they are found. If both hold different files of that name, the list is refused.
absl::StatusOr<std::vector<std::string>> ReadPathList(const std::string& path);

}  // namespace layertap

#endif  // LAYERTAP_DATA_PATH_LIST_H_
