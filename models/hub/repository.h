// The files of a model on the Hugging Face hub, by way of the cache that huggingface_hub keeps:
//
//   models--OWNER--NAME/refs/REVISION           a commit
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a link to a blob
//   models--OWNER--NAME/blobs/ETAG              the content, ETAG.*.incomplete until it is whole
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   a file that the commit is known to lack
//   .locks/models--OWNER--NAME/ETAG.lock        held while the blob is written
#ifndef LAYERTAP_MODELS_HUB_REPOSITORY_H_
#define LAYERTAP_MODELS_HUB_REPOSITORY_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/models/hub/options.h"

namespace layertap::models {

// Whether `text` has the form OWNER/NAME or NAME, with or without @REVISION. A NAME alone that has
// an ending, such as "best.pth", is taken for a file's.
bool IsHubId(std::string_view text);

// All files come from one commit: the pinned one if there is one, or else the hub's newest. Use an
// object from one thread. Any number of threads and processes may share a cache.
class HubRepository {
 public:
  // Touches no network.
  static absl::StatusOr<HubRepository> Open(std::string_view id, HubOptions options);

  // The local path of the first of `names` that is cached, or else of the first that the hub has.
  // The code kNotFound means that the hub has none of them.
  absl::StatusOr<std::string> Fetch(const std::vector<std::string>& names);

  // Fetches those of `names` that the hub has and the cache knows nothing of. It tries once, and
  // does nothing if the hub is out of reach, since a cached model must load without it.
  void LookFor(const std::vector<std::string>& names) const;

  // Notes the commit in the cache as that of the revision, so that later loads take it without
  // asking the hub. Call it only once the model has loaded: otherwise its owner could not mend it.
  void Pin() const;

 private:
  HubRepository() = default;

  std::string Folder() const;
  // The commit that the cache has for the revision, or "".
  std::string PinnedCommit() const;
  std::string PathIn(std::string_view area, std::string_view name) const;
  std::string Url(std::string_view name) const;
  absl::StatusOr<std::string> FetchFromHub(const std::string& name);
  // Takes the first commit that the server names, and refuses any other after it.
  absl::Status KeepToCommit(const std::string& commit);

  HubOptions options_;
  std::string id_;
  std::string revision_;
  std::string folder_name_;
  std::string commit_;  // Empty until it is known.
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_HUB_REPOSITORY_H_
