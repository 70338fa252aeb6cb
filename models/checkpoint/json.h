// Reading JSON within fixed limits.
#ifndef LAYERTAP_MODELS_CHECKPOINT_JSON_H_
#define LAYERTAP_MODELS_CHECKPOINT_JSON_H_

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap::models {

inline constexpr int64_t kMaxJsonBytes = 32'000'000;
inline constexpr int kMaxJsonValues = 1'000'000;
inline constexpr int kMaxJsonDepth = 32;

using Json = nlohmann::json;

// nlohmann allocates while it destroys a tree, and so aborts where memory has run out. A tree that
// is held by this pointer, and filled by the functions below, is taken apart without that.
std::shared_ptr<Json> NewJsonObject();
void CopyJson(const Json& from, Json& to);

// Both fail unless the document is an object. Of members with one key, the last counts. `keys` gets
// the object's keys as they stand in the text, with those that repeat.
absl::StatusOr<std::shared_ptr<const Json>> ParseJsonObject(
    std::string_view text, std::vector<std::string>* keys = nullptr);
absl::StatusOr<std::shared_ptr<const Json>> ReadJsonObject(const std::string& path);

// The member `key`, or a null if it is absent or `object` is no object.
const Json& Member(const Json& object, std::string_view key);

// A short form for messages: 3, true, 'gelu', [7, 7], {...}.
std::string Describe(const Json& value);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_JSON_H_
