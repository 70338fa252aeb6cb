#include "layertap/core/own_file.h"

#include <unistd.h>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"

namespace layertap {

absl::Status CheckReplaceable(const std::string& path, std::string_view mark) {
  constexpr size_t kHeadBytes = 1 << 15;
  const absl::StatusOr<Descriptor> file = OpenRegularFile(path);
  if (absl::IsNotFound(file.status())) return absl::OkStatus();
  LAYERTAP_RETURN_IF_ERROR(file.status());
  std::string head(kHeadBytes, '\0');
  const ssize_t size = read(file->get(), head.data(), head.size());
  if (size < 0) return FileError("read", path);
  if (size == 0 || head.find(mark) != std::string::npos) return absl::OkStatus();
  return FailedPrecondition(
      Quote(path),
      " is in the way, and Layertap did not write it: move it, or choose another name");
}

}  // namespace layertap
