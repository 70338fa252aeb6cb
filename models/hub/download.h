// Asking the hub about a file and downloading it, through redirects and passing failures.
#ifndef LAYERTAP_MODELS_HUB_DOWNLOAD_H_
#define LAYERTAP_MODELS_HUB_DOWNLOAD_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/models/hub/options.h"

namespace layertap::models {

struct RemoteFile {
  std::string name;  // For messages.
  std::string url;
  bool exists = false;  // False if the hub says that the repository is there but has no such file.
  std::string commit;
  std::string etag;   // Usually a checksum.
  int64_t size = -1;  // -1 if the hub did not say.
};

// A 404 that does not say what is missing has the code kNotFound.
absl::StatusOr<RemoteFile> Describe(const std::string& name, const std::string& url,
                                    const HubOptions& options);

// Completes the file at `path`, going on from what it already holds, and flushes it to disk. The
// size and the checksum are verified where the hub gave them. Nobody else may write the file.
absl::Status Download(const RemoteFile& file, const std::string& path, const HubOptions& options);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_HUB_DOWNLOAD_H_
