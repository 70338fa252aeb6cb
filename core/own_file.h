// Keeping a slip in an output's name from destroying one of the user's files.
#ifndef LAYERTAP_CORE_OWN_FILE_H_
#define LAYERTAP_CORE_OWN_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace layertap {

// Fails if there is a file at `path`, unless it is empty or has `mark` near its start, as all files
// of its kind have that Layertap wrote.
absl::Status CheckReplaceable(const std::string& path, std::string_view mark);

}  // namespace layertap

#endif  // LAYERTAP_CORE_OWN_FILE_H_
