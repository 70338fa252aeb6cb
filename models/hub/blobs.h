// Putting a file into a cache that other processes write too, also from other machines.
//
// Nothing here relies on a lock, since on some network file systems every machine gets it. Each
// download writes a file of its own, which takes the blob's name only once it has been verified.
// The lock only saves the processes that do share it from downloading the file twice.
#ifndef LAYERTAP_MODELS_HUB_BLOBS_H_
#define LAYERTAP_MODELS_HUB_BLOBS_H_

#include <unistd.h>

#include <string>

#include "absl/status/status.h"
#include "layertap/models/hub/download.h"

namespace layertap::models {

inline bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Makes the folders that hold `path`. The error says how to move the cache.
absl::Status MakeCacheFolders(const std::string& path);

// Downloads `file` to the path `blob`, unless it is there. A download that fails leaves its partial
// file, and the next one starts from a copy of it.
absl::Status StoreBlob(const RemoteFile& file, const std::string& blob,
                       const std::string& lock_path, const HubOptions& options);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_HUB_BLOBS_H_
