// The one file that a command writes.
#ifndef LAYERTAP_CLI_OUTPUT_H_
#define LAYERTAP_CLI_OUTPUT_H_

#include <string>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"

namespace layertap::cli {

// Finds a bad path before the slow work begins, and leaves nothing behind.
inline absl::Status CheckWritable(const std::string& path) {
  if (Exists(path + "/")) return InvalidArgument("the output ", Quote(path), " is a folder");
  return AtomicFile::Create(path).status();
}

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_OUTPUT_H_
