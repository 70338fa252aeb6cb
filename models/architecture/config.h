// Typed access to a model's JSON configuration.
#ifndef LAYERTAP_MODELS_ARCHITECTURE_CONFIG_H_
#define LAYERTAP_MODELS_ARCHITECTURE_CONFIG_H_

#include <array>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "layertap/graph/layers.h"
#include "layertap/models/checkpoint/json.h"

namespace layertap::models {

inline constexpr int64_t kMaxConfigSize = 1 << 20;
// Of a transformer, or of one stage.
inline constexpr int64_t kMaxConfigDepth = 256;

// The user's options. A value is JSON, a Python literal such as True or (2, 2), or a plain word.
using Arguments = std::map<std::string, std::string>;

// A reader of one JSON object. An option that is absent or null gives the fallback. So does a bad
// one, and the first such error is kept, which children and copies share.
class Config {
 public:
  explicit Config(const Arguments& arguments = {});
  static absl::StatusOr<Config> Read(const std::string& path);
  // A file that holds a list of objects.
  static absl::StatusOr<std::vector<Config>> ReadList(const std::string& path);

  // These three give a reader that has no error yet and has read nothing.
  Config Fresh() const { return Config(object_); }
  // The members of `overrides` take the place of those with their keys.
  Config Overridden(const Config& overrides) const;
  // Only these members, which are null if they are absent here.
  Config Only(std::initializer_list<std::string_view> keys) const;
  // An empty object if it is absent.
  Config Child(std::string_view key);

  std::vector<std::string> keys() const;
  // The options that have been looked at.
  std::vector<std::string> read() const { return {read_.begin(), read_.end()}; }

  // Whether the option is there and not null.
  bool Has(std::string_view key);
  // Whether the option is there and null, which some libraries tell from an absent one.
  bool IsNull(std::string_view key) const;
  bool IsObject(std::string_view key);
  // As a message shows it, such as 'gelu' or [7, 7].
  std::string Shown(std::string_view key) { return Describe(Get(key)); }
  // The number of items in a list or an object, and else 0.
  int64_t Count(std::string_view key);
  // The string that a list starts with, or "".
  std::string_view FirstText(std::string_view key);

  bool Flag(std::string_view key, bool fallback);
  int64_t Integer(std::string_view key, int64_t fallback, int64_t least = 1,
                  int64_t most = kMaxConfigSize);
  // Above 0.
  double Real(std::string_view key, double fallback, double most = kMaxConfigSize);
  std::string_view Text(std::string_view key, std::string_view fallback = {});
  // One string, or a list of them.
  std::vector<std::string_view> Texts(std::string_view key);
  // From 1 to 8 numbers, each from 1 to `most`.
  std::vector<int64_t> Integers(std::string_view key, const std::vector<int64_t>& fallback,
                                int64_t most = kMaxConfigSize);
  // One number, or [height, width].
  Size2d Size(std::string_view key, Size2d fallback);
  // One number, or one for each channel.
  std::array<float, 3> Colour(std::string_view key, std::array<float, 3> fallback);
  // The same, above 0.
  std::array<float, 3> Deviation(std::string_view key, std::array<float, 3> fallback);
  // A word that is not among `choices` is refused.
  template <typename T>
  T Choice(std::string_view key, T fallback,
           std::initializer_list<std::pair<std::string_view, T>> choices) {
    if (!Has(key)) return fallback;
    std::string words;
    for (const auto& [word, value] : choices) {
      if (word == Text(key)) return value;
      if (!word.empty()) absl::StrAppend(&words, words.empty() ? "; these are: " : ", ", word);
    }
    Refuse(key, words);
    return fallback;
  }

  // Refuses the option unless it is absent or Shown gives one of `values`.
  void Require(std::string_view key, std::initializer_list<std::string_view> values);
  // Refuses every option that was not read and is not in `harmless`.
  void RefuseUnread(std::initializer_list<std::string_view> harmless);
  // The option is valid for its library, but is not implemented here.
  void Refuse(std::string_view key, std::string_view remark = {});
  void Invalid(std::string_view key, std::string_view expected);
  // Keeps `status` if it is the first error.
  void Fail(const absl::Status& status) { status_->Update(status); }

  const absl::Status& status() const { return *status_; }

 private:
  explicit Config(std::shared_ptr<const Json> object) : object_(std::move(object)) {}

  // A null if it is absent. The option counts as read.
  const Json& Get(std::string_view key);
  std::string WithValue(std::string_view key) const;

  std::shared_ptr<const Json> object_;
  std::string path_;
  std::set<std::string, std::less<>> read_;
  std::shared_ptr<absl::Status> status_ = std::make_shared<absl::Status>();
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_ARCHITECTURE_CONFIG_H_
