// How a text becomes a model's input: i32 [batch, tokens], which holds each text's ids and then
// kPaddingId. A model carries its own.
#ifndef LAYERTAP_GRAPH_TEXT_PREPROCESSING_H_
#define LAYERTAP_GRAPH_TEXT_PREPROCESSING_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace layertap {

// Stands after a text's last token. No feature depends on it.
inline constexpr int32_t kPaddingId = -1;
inline constexpr int kMaxTokens = 1 << 17;

// The ids of a row before its padding. Nothing if a token follows the padding, since positions
// count from the start of a row.
std::optional<int64_t> CountTokens(std::span<const int32_t> ids);
inline constexpr std::string_view kTokenFollowsPadding =
    "a token follows the padding (-1): pad on the right";

struct TextPreprocessing {
  bool operator==(const TextPreprocessing& other) const;

  // The content of a tokenizer.json. Its own truncation and padding are ignored.
  std::shared_ptr<const std::string> tokenizer;
  // A longer text is cut. The prompt and the special tokens count.
  int max_tokens = 512;
  // Whether a cut text loses its start, and not its end.
  bool keep_end = false;
  // Joined in front of each text.
  std::string prompt;
  // Those that a user may choose, by name.
  std::map<std::string, std::string> prompts;
  // Whether the graph depends on the prompt, because its pooling leaves the prompt's tokens out.
  bool prompt_is_fixed = false;
  // For a model that was trained on padding, such as SigLIP: each text is filled up to `max_tokens`
  // with this id, which the model sees as any other.
  std::optional<int32_t> fill_id;
};

// Fails without a tokenizer, and for numbers out of range. It does not read the tokenizer.
absl::Status CheckTextPreprocessing(const TextPreprocessing& preprocessing);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_TEXT_PREPROCESSING_H_
