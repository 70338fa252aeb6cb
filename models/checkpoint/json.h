// A JSON document as a plain tree, within fixed limits.
#ifndef LAYERTAP_MODELS_CHECKPOINT_JSON_H_
#define LAYERTAP_MODELS_CHECKPOINT_JSON_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap::models {

inline constexpr int64_t kMaxJsonBytes = 32'000'000;
inline constexpr int kMaxJsonValues = 1'000'000;
inline constexpr int kMaxJsonDepth = 32;

struct Json {
  enum class Kind { kNull, kBool, kInteger, kReal, kString, kArray, kObject };

  // The member of an object with this key (the last, if it repeats), or null.
  const Json* Find(std::string_view name) const;
  // A short form for messages: 3, true, 'gelu', [7, 7], {...}.
  std::string Describe() const;

  Kind kind = Kind::kNull;
  int64_t integer = 0;  // For kInteger and kBool.
  double real = 0;      // For kReal and kInteger.
  std::string text;
  std::string key;          // Its name, in an object.
  std::vector<Json> items;  // For kArray and kObject.
};

// Both fail unless the document is an object.
absl::StatusOr<Json> ParseJsonObject(std::string_view text);
absl::StatusOr<Json> ReadJsonObject(const std::string& path);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_JSON_H_
