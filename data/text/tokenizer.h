// Turns texts into token ids, as the `tokenizers` package does with the same tokenizer.json.
#ifndef LAYERTAP_DATA_TEXT_TOKENIZER_H_
#define LAYERTAP_DATA_TEXT_TOKENIZER_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap {
namespace text {
struct Document;
}  // namespace text

inline constexpr int64_t kMaxTokenizerBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxTextBytes = int64_t{64} << 20;
// Of a text that is cut, only as much counts as is needed to tell the tokens that are kept.
inline constexpr int64_t kMaxTokenizedBytes = int64_t{4} << 20;

// A token's place in its text, in code points. It is 0, 0 for one that the tokenizer adds.
struct TokenSpan {
  bool operator==(const TokenSpan&) const = default;

  int32_t start = 0;
  int32_t end = 0;
};

struct EncodeOptions {
  // A longer text is cut. The tokens that the tokenizer adds count, and are kept.
  int max_tokens = std::numeric_limits<int>::max();
  // Whether a cut text loses its start, and not its end.
  bool keep_end = false;
};

struct Encoding {
  std::vector<int32_t> ids;
  // One for each id.
  std::vector<TokenSpan> spans;
  bool cut = false;
};

// Immutable, so any number of threads may use one. Copies share their tables.
class Tokenizer {
 public:
  // `json` is the content of a tokenizer.json, whose truncation and padding are ignored. A part
  // that is not implemented is named in an error with the code kUnimplemented.
  static absl::StatusOr<Tokenizer> Parse(std::string_view json);
  // The same, but each string is parsed only once in a process.
  static absl::StatusOr<Tokenizer> Shared(const std::shared_ptr<const std::string>& json);
  // The document as JSON, which Shared then need not parse.
  static absl::StatusOr<std::shared_ptr<const std::string>> Share(text::Document document);

  // Fails for a text that is not UTF-8 or passes a limit above, and if `max_tokens` is less than
  // added_count().
  absl::StatusOr<Encoding> Encode(std::string_view text, const EncodeOptions& options = {}) const;

  // How many tokens are put around each text, such as [CLS] and [SEP].
  int added_count() const;
  // One more than the largest id.
  int32_t id_limit() const;
  // Whether the file marks this id as special, or puts it around each text.
  bool IsSpecial(int32_t id) const;
  // `token` is spelled as in the file.
  std::optional<int32_t> IdOf(std::string_view token) const;
  // Its inverse. It is empty for an id that the file lacks.
  std::string TokenOf(int32_t id) const;

 private:
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts);
  static absl::StatusOr<Tokenizer> Build(text::Document document);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_TEXT_TOKENIZER_H_
