#include "layertap/data/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::text {
namespace {

constexpr size_t kMaxPatternBytes = 4096;
constexpr size_t kLongestLocalString = 16;
constexpr int64_t kStepsForEachByte = 1000;
constexpr uint32_t kMaxHeapKib = 64 << 10;

constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::array<std::string_view, 10> kLocalPatterns = {kGpt2Pattern,
                                                             kQwenPattern,
                                                             kLlama3Pattern,
                                                             kClipPattern,
                                                             kAsciiPunctuationPattern,
                                                             kPythonBlanksPattern,
                                                             kWordsPattern,
                                                             kWordCharacterPattern,
                                                             R"(\s+)",
                                                             " {2,}"};

absl::StatusOr<std::string> InPcreSyntax(std::string_view source) {
  std::string out;
  bool in_class = false;
  for (size_t at = 0; at < source.size();) {
    const std::string_view rest = source.substr(at);
    const auto refuse = [&](size_t length) {
      return Unimplemented(Quote(rest.substr(0, length)), " in ", Quote(source),
                           " is not implemented");
    };
    size_t length = 1;
    if (rest[0] == '\\' && rest.size() > 1) {
      const char letter = rest[1];
      if (letter == 's' || letter == 'S') {
        // PCRE2's \s also has U+180E.
        out += letter == 's' ? "\\p{White_Space}" : "\\P{White_Space}";
        at += 2;
        continue;
      }
      if (letter == 'u' && rest.size() >= 6) {
        absl::StrAppend(&out, "\\x{", rest.substr(2, 4), "}");
        at += 6;
        continue;
      }
      if (absl::ascii_isalnum(letter) && !absl::StrContains("AZzdDfnpPrtx", letter))
        return refuse(2);
      // To Oniguruma, \xNN is a byte.
      if (letter == 'x' && rest.substr(2, 1) != "{" && rest.substr(2, 1) > "7") return refuse(4);
      length = 2;
      if (absl::StrContains("pPx", letter) && rest.substr(2, 1) == "{")
        length = std::min(rest.find('}'), rest.size() - 1) + 1;
    } else if (in_class) {
      if (rest[0] == '[' || rest.starts_with("&&")) return refuse(2);
      in_class = rest[0] != ']';
    } else if (rest[0] == '[') {
      in_class = true;
      length = rest.starts_with("[^]") ? 3 : rest.starts_with("[]") ? 2 : 1;
    } else if (rest.starts_with("}+") || rest.starts_with("(*")) {
      return refuse(2);
    } else if (rest.starts_with("(?")) {
      constexpr std::array<std::string_view, 7> kGroups = {":", "i:", "=", "!", "<=", "<!", ">"};
      const auto opens = [&](std::string_view group) { return rest.substr(2).starts_with(group); };
      if (std::ranges::none_of(kGroups, opens)) return refuse(3);
    }
    out += rest.substr(0, length);
    at += length;
  }
  return out;
}

// PCRE2's own limit starts afresh at each position, so it would allow quadratic time.
struct Budget {
  int64_t steps;
  int64_t position = 0;
};

int Spend(pcre2_callout_block* step, void* data) {
  Budget& budget = *static_cast<Budget*>(data);
  const auto position = static_cast<int64_t>(step->current_position);
  budget.steps -= 1 + std::abs(position - budget.position);
  budget.position = position;
  return budget.steps < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

std::string MessageOf(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

Pattern Pattern::Read(const Setting& setting) {
  if (const Setting source = setting["Regex"]; source.exists()) {
    const absl::StatusOr<Pattern> regex = Regex(source.String());
    source.Update(regex.status());
    return regex.value_or(Pattern());
  }
  Pattern pattern;
  pattern.source_ = setting["String"].String();
  pattern.local_ = pattern.source_.size() <= kLongestLocalString;
  if (pattern.source_.empty() || pattern.source_.size() > kMaxTokenBytes)
    setting.Fail(absl::StrCat("must have 1 to ", kMaxTokenBytes, " bytes"));
  return pattern;
}

absl::StatusOr<Pattern> Pattern::Regex(std::string_view source) {
  if (source.size() > kMaxPatternBytes)
    return InvalidArgument("it is longer than the limit of ", kMaxPatternBytes, " bytes");
  LAYERTAP_ASSIGN_OR_RETURN(const std::string translated, InPcreSyntax(source));
  Pattern pattern;
  pattern.source_ = source;
  pattern.local_ = std::ranges::count(kLocalPatterns, source) > 0;
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_CAPTURE |
                        (pattern.local_ ? 0 : PCRE2_AUTO_CALLOUT),
                    &error, &offset, nullptr);
  if (code == nullptr) return InvalidArgument(Quote(source), " is at fault: ", MessageOf(error));
  pattern.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  uint32_t matches_empty = 0;
  pcre2_pattern_info(code, PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0)
    return Unimplemented(Quote(source), " can match the empty text, which is not implemented");
  // Where this fails, the interpreter runs.
  if (pattern.local_) pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  return pattern;
}

absl::Status Pattern::ForEachMatch(std::string_view text,
                                   absl::FunctionRef<absl::Status(size_t, size_t)> visit) const {
  if (code_ == nullptr) {
    for (size_t at = 0; (at = text.find(source_, at)) != std::string_view::npos;
         at += source_.size())
      LAYERTAP_RETURN_IF_ERROR(visit(at, at + source_.size()));
    return absl::OkStatus();
  }
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (match == nullptr || context == nullptr) return absl::ResourceExhaustedError("out of memory");
  Budget budget = {kStepsForEachByte * (std::ssize(text) + 4)};
  pcre2_set_callout(context.get(), Spend, &budget);
  pcre2_set_match_limit(context.get(), std::numeric_limits<uint32_t>::max());
  pcre2_set_heap_limit(context.get(), kMaxHeapKib);
  for (size_t at = 0; at < text.size();) {
    const int result = pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                                   reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK, match.get(), context.get());
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) {
      return InvalidArgument("the tokenizer's pattern ", Quote(source_),
                             " cannot cope with this text: ", MessageOf(result));
    }
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
    if (found[1] <= found[0]) return Internal(Quote(source_), " matched the empty text");
    at = found[1];
    LAYERTAP_RETURN_IF_ERROR(visit(found[0], at));
  }
  return absl::OkStatus();
}

}  // namespace layertap::text
