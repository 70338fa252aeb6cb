// The strings and regular expressions that a tokenizer.json splits at or replaces.
#ifndef LAYERTAP_DATA_TEXT_PATTERN_H_
#define LAYERTAP_DATA_TEXT_PATTERN_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "layertap/data/text/document.h"

namespace layertap::text {

// Those that transformers and ByteLevel have built in.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwenPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kClipPattern =
    R"(<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+)";
inline constexpr std::string_view kAsciiPunctuationPattern = R"([!-/:-@\[-`{-~])";
inline constexpr std::string_view kPythonBlanksPattern = R"([\s\x1c-\x1f]+)";
// What `\w` and `\w+|[^\w\s]+` are to Rust.
inline constexpr std::string_view kWordCharacterPattern =
    R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\u200c\u200d])";
inline constexpr std::string_view kWordsPattern =
    R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\u200c\u200d]+|)"
    R"([^\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\u200c\u200d\s]+)";

// Any number of threads may use one.
class Pattern {
 public:
  // {"String": ...} or {"Regex": ...}.
  static Pattern Read(const Setting& setting);
  // In Oniguruma's syntax. What PCRE2 would read in another way is refused, and so is an
  // expression that can match the empty text.
  static absl::StatusOr<Pattern> Regex(std::string_view source);

  // Whether it is known to take linear time, and to look no further than the next few letters.
  bool is_local() const { return local_; }

  // Calls `visit(begin, end)` for each match in turn, until that fails. An expression that is not
  // local fails past 1,000 steps for each byte.
  absl::Status ForEachMatch(std::string_view text,
                            absl::FunctionRef<absl::Status(size_t, size_t)> visit) const;

 private:
  std::string source_;
  // PCRE2's, or null for a string.
  std::shared_ptr<void> code_;
  bool local_ = true;
};

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_PATTERN_H_
