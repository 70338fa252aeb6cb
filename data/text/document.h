// A tokenizer.json that has been read, and may be changed and written again.
#ifndef LAYERTAP_DATA_TEXT_DOCUMENT_H_
#define LAYERTAP_DATA_TEXT_DOCUMENT_H_

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/text/vocabulary.h"

namespace layertap::text {

inline constexpr int kMaxNesting = 32;
// Apart from the vocabulary and the merges.
inline constexpr int kMaxJsonValues = 1 << 21;

struct Document {
  // All but model.vocab and model.merges.
  std::shared_ptr<nlohmann::json> settings;
  Vocabulary vocabulary;
  // Of a Unigram model, each token's score as the file spells it.
  Strings scores;
  // The two tokens of each in turn.
  Strings merges;
  bool has_merges = false;
};

absl::StatusOr<Document> ReadDocument(std::string_view text);
std::string WriteDocument(const Document& document);

// Any other JSON object, within the same limits.
absl::StatusOr<std::shared_ptr<nlohmann::json>> ReadObject(std::string_view text);

// A value in a JSON file, or its absence. One of the wrong type reads as empty, and sets the
// status, which keeps its first error.
class Setting {
 public:
  // Both must outlive it, and all that come from it.
  Setting(const nlohmann::json& root, absl::Status& status) : value_(&root), status_(&status) {}

  Setting operator[](std::string_view key) const;
  bool Has(std::string_view key) const;
  // False for null too.
  bool exists() const;
  bool is_string() const;
  bool is_list() const;

  std::string String() const;
  std::string String(std::string_view otherwise) const {
    return exists() ? String() : std::string(otherwise);
  }
  char32_t Character() const;
  bool Bool(bool otherwise) const;
  double Number() const;
  // From 0 to below kMaxIds.
  int32_t Id() const;
  // Empty if it does not exist.
  std::vector<Setting> List() const;
  std::vector<std::pair<std::string, Setting>> Members() const;

  // "PATH WHAT", with the code kInvalidArgument.
  void Fail(std::string_view what) const;
  // "PATH 'VALUE' is not implemented".
  void Refuse() const;
  void Update(const absl::Status& status) const;
  bool ok() const { return status_->ok(); }

 private:
  Setting Child(const nlohmann::json* value, std::string path) const;

  const nlohmann::json* value_;
  absl::Status* status_;
  std::string path_;
};

// The parts of a Sequence, whose list has this key, with those of inner ones in their place. Any
// other part stands for itself.
std::vector<Setting> StepsOf(const Setting& part, std::string_view key);

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_DOCUMENT_H_
