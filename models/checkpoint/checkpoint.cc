#include "layertap/models/checkpoint/checkpoint.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/contents.h"
#include "layertap/models/checkpoint/listing.h"
#include "layertap/models/checkpoint/shards.h"

namespace layertap {
namespace {

using models::Contents;
using models::StoredTensor;

// Where training scripts put the weights, in order of preference.
constexpr std::string_view kStateDictKeys[] = {"state_dict",  "model",  "model_state_dict",
                                               "model_state", "module", "net"};

// The keys within `container` under which there are tensors.
std::vector<std::string> InnerKeys(const Contents& contents, std::string_view container) {
  std::set<std::string_view> keys;
  for (const StoredTensor& tensor : contents.tensors) {
    if (tensor.container == container || !tensor.container.starts_with(container)) continue;
    const std::string_view rest = std::string_view(tensor.container).substr(container.size());
    keys.insert(rest.substr(0, rest.find('.')));
  }
  return {keys.begin(), keys.end()};
}

std::string FindStateDict(const Contents& contents, std::vector<std::string>& notes) {
  for (std::string container;;) {
    std::vector<std::string> others = InnerKeys(contents, container);
    const auto* key = std::ranges::find_first_of(kStateDictKeys, others);
    if (key == std::end(kStateDictKeys)) return container;
    std::erase(others, *key);
    notes.push_back(absl::StrCat("the weights are those under ", Quote(*key), " in the checkpoint",
                                 others.empty() ? "" : ", which also has ",
                                 models::ListNames(others)));
    absl::StrAppend(&container, *key, ".");
  }
}

}  // namespace

absl::StatusOr<Checkpoint> ReadCheckpoint(const std::string& path) try {
  LAYERTAP_ASSIGN_OR_RETURN(const Contents contents, models::ReadContents(path));
  const std::string context = absl::StrCat("cannot read weights from ", Quote(path));
  Checkpoint checkpoint;
  const std::string container = FindStateDict(contents, checkpoint.notes);
  std::vector<std::string> unsupported;
  absl::Status first_unsupported;
  for (const StoredTensor& stored : contents.tensors) {
    if (stored.container != container) continue;
    absl::StatusOr<Tensor> tensor = stored.Read();
    if (absl::IsUnimplemented(tensor.status())) {
      unsupported.push_back(stored.name);
      first_unsupported.Update(tensor.status());
      continue;
    }
    LAYERTAP_RETURN_IF_ERROR(WithContext(tensor.status(), context));
    checkpoint.tensors.Set(stored.name, *std::move(tensor));
  }
  if (checkpoint.tensors.empty()) {
    LAYERTAP_RETURN_IF_ERROR(WithContext(first_unsupported, context));
    return InvalidArgument(context,
                           ": it has no tensors at its top, or under 'state_dict' or 'model'. Save "
                           "the one that you want of ",
                           models::ListNames(InnerKeys(contents, container)));
  }
  if (!unsupported.empty()) {
    checkpoint.notes.push_back("left out tensors of types that are not supported: " +
                               models::ListNames(unsupported));
  }
  return checkpoint;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<std::vector<std::string>> ShardNames(const std::string& index_path) try {
  LAYERTAP_ASSIGN_OR_RETURN(const models::ShardIndex index, models::ReadShardIndex(index_path));
  std::vector<std::string> names;
  for (const auto& [name, tensors] : index) names.push_back(name);
  return names;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
