// The one file that a command writes.
#ifndef LAYERTAP_CLI_OUTPUT_H_
#define LAYERTAP_CLI_OUTPUT_H_

#include <string>
#include <string_view>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/own_file.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"

namespace layertap::cli {

// Finds a bad path before the slow work begins, and leaves nothing behind. `mark` is as in
// CheckReplaceable.
inline absl::Status CheckWritable(const std::string& path, std::string_view mark) {
  if (Exists(path + "/")) return InvalidArgument("the output ", Quote(path), " is a folder");
  LAYERTAP_RETURN_IF_ERROR(AtomicFile::Create(path).status());
  return CheckReplaceable(path, mark);
}

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_OUTPUT_H_
