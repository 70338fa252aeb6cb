#include "layertap/data/text/pre_tokenizer.h"

#include <array>
#include <set>
#include <string>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/data/text/pattern.h"

namespace layertap::text {
namespace {

// What becomes of a match.
enum class Behavior { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

Behavior ReadBehavior(const Setting& setting) {
  const std::string name = setting.String("Isolated");
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  if (name != "Isolated") setting.Refuse();
  return Behavior::kIsolated;
}

// Makes words of a text's matches and of what lies between them.
class Splitter {
 public:
  Splitter(TextView text, Behavior behavior, bool invert, OnWord on_word)
      : text_(text), behavior_(behavior), invert_(invert), on_word_(on_word) {}

  absl::Status Match(size_t begin, size_t end) {
    LAYERTAP_RETURN_IF_ERROR(Extend(begin, invert_));
    return Extend(end, !invert_);
  }

  absl::Status Finish() {
    LAYERTAP_RETURN_IF_ERROR(Extend(text_.size(), invert_));
    return Flush();
  }

 private:
  absl::Status Extend(size_t end, bool matched) {
    if (end == end_) return absl::OkStatus();
    const bool joins = (behavior_ == Behavior::kMergedWithPrevious && matched && !matched_) ||
                       (behavior_ == Behavior::kMergedWithNext && matched_ && !matched) ||
                       (behavior_ == Behavior::kContiguous && matched == matched_);
    if (!joins) LAYERTAP_RETURN_IF_ERROR(Flush());
    end_ = end;
    matched_ = matched;
    return absl::OkStatus();
  }

  absl::Status Flush() {
    const size_t begin = std::exchange(begin_, end_);
    if (begin == end_ || (behavior_ == Behavior::kRemoved && matched_)) return absl::OkStatus();
    return on_word_(text_.Part(begin, end_));
  }

  TextView text_;
  Behavior behavior_;
  bool invert_;
  OnWord on_word_;
  // The word so far, and whether its last part is a match.
  size_t begin_ = 0;
  size_t end_ = 0;
  bool matched_ = false;
};

auto SplitAtMatches(Pattern pattern, Behavior behavior, bool invert) {
  return [pattern = std::move(pattern), behavior, invert](TextView text, OnWord on_word) {
    Splitter splitter(text, behavior, invert, on_word);
    const absl::Status status = pattern.ForEachMatch(
        text.bytes, [&](size_t begin, size_t end) { return splitter.Match(begin, end); });
    return status.ok() ? splitter.Finish() : status;
  };
}

template <typename Matches>
auto SplitAtCharacters(Matches matches, Behavior behavior) {
  return [=](TextView text, OnWord on_word) -> absl::Status {
    Splitter splitter(text, behavior, /*invert=*/false, on_word);
    for (size_t at = 0; at < text.size();) {
      const size_t start = at;
      if (matches(NextCharacter(text.bytes, at)))
        LAYERTAP_RETURN_IF_ERROR(splitter.Match(start, at));
    }
    return splitter.Finish();
  };
}

auto SplitAtCharacter(char32_t wanted, Behavior behavior) {
  return SplitAtCharacters([wanted](char32_t c) { return c == wanted; }, behavior);
}

Pattern BuiltIn(std::string_view source, const Setting& setting) {
  const absl::StatusOr<Pattern> pattern = Pattern::Regex(source);
  setting.Update(pattern.status());
  return pattern.value_or(Pattern());
}

// A byte that is a visible character of Latin-1 stands for itself, and the others count from 256.
constexpr std::array<char32_t, 256> kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t unused = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    characters[byte] = visible ? byte : unused++;
  }
  return characters;
}();
static_assert(kCharacterOfByte[' '] == kByteLevelSpace);

}  // namespace

PreTokenizer::PreTokenizer(const Setting& setting) {
  std::set<std::string> seen;
  for (const Setting& step : StepsOf(setting, "pretokenizers")) {
    // Each lengthens the text.
    const std::string type = step["type"].String();
    if (!seen.insert(type).second && (type == "ByteLevel" || type == "Metaspace"))
      step.Update(Unimplemented("a second ", type, " is not implemented"));
    Add(step);
  }
}

void PreTokenizer::Add(const Setting& setting) {
  const std::string type = setting["type"].String();
  if (type == "BertPreTokenizer") {
    steps_.emplace_back(SplitAtCharacters(IsWhitespace, Behavior::kRemoved));
    steps_.emplace_back(SplitAtCharacters(IsPunctuation, Behavior::kIsolated));
  } else if (type == "WhitespaceSplit") {
    steps_.emplace_back(SplitAtCharacters(IsWhitespace, Behavior::kRemoved));
  } else if (type == "Whitespace") {
    steps_.emplace_back(SplitAtMatches(BuiltIn(kWordsPattern, setting), Behavior::kRemoved, true));
  } else if (type == "Punctuation") {
    steps_.emplace_back(SplitAtCharacters(IsPunctuation, ReadBehavior(setting["behavior"])));
  } else if (type == "Digits") {
    const bool single = setting["individual_digits"].Bool(false);
    steps_.emplace_back(
        SplitAtCharacters(IsNumber, single ? Behavior::kIsolated : Behavior::kContiguous));
  } else if (type == "CharDelimiterSplit") {
    steps_.emplace_back(SplitAtCharacter(setting["delimiter"].Character(), Behavior::kRemoved));
  } else if (type == "Split") {
    Pattern pattern = Pattern::Read(setting["pattern"]);
    local_ = local_ && pattern.is_local();
    steps_.emplace_back(SplitAtMatches(std::move(pattern), ReadBehavior(setting["behavior"]),
                                       setting["invert"].Bool(false)));
  } else if (type == "ByteLevel") {
    AddByteLevel(setting);
  } else if (type == "Metaspace") {
    AddMetaspace(setting);
  } else {
    setting["type"].Refuse();
  }
}

void PreTokenizer::AddByteLevel(const Setting& setting) {
  if (setting["add_prefix_space"].Bool(true)) {
    steps_.emplace_back([](TextView text, OnWord on_word) {
      if (text.bytes[0] == ' ') return on_word(text);
      AlignedText spaced(text.size() + 1);
      spaced.Add(U' ', text.spans[0]);
      spaced.Add(text);
      return on_word(spaced.view());
    });
  }
  if (setting["use_regex"].Bool(true))
    steps_.emplace_back(SplitAtMatches(BuiltIn(kGpt2Pattern, setting), Behavior::kIsolated, false));
  steps_.emplace_back([](TextView text, OnWord on_word) {
    AlignedText mapped(2 * text.size());
    for (size_t i = 0; i < text.size(); ++i)
      mapped.Add(kCharacterOfByte[static_cast<unsigned char>(text.bytes[i])], text.spans[i]);
    return on_word(mapped.view());
  });
}

void PreTokenizer::AddMetaspace(const Setting& setting) {
  const char32_t mark = setting["replacement"].Character();
  const std::string scheme =
      setting["prepend_scheme"].String(setting["add_prefix_space"].Bool(true) ? "always" : "never");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    setting["prepend_scheme"].Refuse();
  steps_.emplace_back([mark, always = scheme == "always", first = scheme == "first"](
                          TextView text, OnWord on_word) {
    AlignedText marked(text.size() + 4);
    ForEachCharacter(text, [&](char32_t c, TokenSpan span) {
      if (c == U' ') c = mark;
      if (marked.size() == 0 && c != mark && (always || (first && span.start == 0)))
        marked.Add(mark, span);
      marked.Add(c, span);
    });
    return on_word(marked.view());
  });
  if (setting["split"].Bool(true))
    steps_.emplace_back(SplitAtCharacter(mark, Behavior::kMergedWithNext));
}

absl::Status PreTokenizer::SplitFrom(size_t step, TextView text, OnWord on_word) const {
  if (text.size() == 0) return absl::OkStatus();
  if (step == steps_.size()) return on_word(text);
  return steps_[step](text, [&](TextView part) { return SplitFrom(step + 1, part, on_word); });
}

}  // namespace layertap::text
