#include "layertap/data/text/normal_forms.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"

namespace layertap::text {
namespace {

struct Part {
  int32_t c;
  int combining_class;
  // How many of the old text's characters it uses up. It has the span of the first of them, or
  // else of the last that was used.
  int used;
};

std::vector<Part> Decompose(std::string_view text, bool compatible) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  std::vector<Part> parts;
  parts.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    const char32_t c = NextCharacter(text, at);
    if (!IsInNormalForms(c)) {
      parts.push_back({static_cast<int32_t>(c), 0, 1});
      continue;
    }
    // The longest, U+FDFA, has 18.
    std::array<int32_t, 32> pieces{};
    const utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<int32_t>(c), pieces.data(),
                                                           pieces.size(), options, nullptr);
    for (int i = 0; i < count; ++i)
      parts.push_back({pieces[i], utf8proc_get_property(pieces[i])->combining_class, i == 0});
  }
  const auto is_starter = [](const Part& part) { return part.combining_class == 0; };
  for (auto marks = parts.begin(); marks != parts.end();) {
    marks = std::find_if_not(marks, parts.end(), is_starter);
    const auto end = std::find_if(marks, parts.end(), is_starter);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, &Part::combining_class);
    marks = end;
  }
  return parts;
}

// 0 if the two do not make one character.
int32_t Composite(int32_t first, int32_t second) {
  constexpr int32_t kFirstMark = 0x300;
  // utf8proc 2.11 takes this Hangul vowel for a final consonant, and drops it.
  constexpr int32_t kLastOldVowel = 0x11a7;
  if (second < kFirstMark || second == kLastOldVowel) return 0;
  std::array<int32_t, 2> pair = {first, second};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  const bool joined = utf8proc_normalize_utf32(pair.data(), 2, options) == 1;
  return joined && IsInNormalForms(pair[0]) ? pair[0] : 0;
}

void Compose(std::vector<Part>& parts) {
  size_t kept = 0;
  Part* starter = nullptr;
  for (const Part part : parts) {
    if (starter != nullptr) {
      const Part& last = parts[kept - 1];
      const bool reaches = &last == starter || last.combining_class < part.combining_class;
      if (const int32_t composite = reaches ? Composite(starter->c, part.c) : 0) {
        *starter = {composite, 0, starter->used + part.used};
        continue;
      }
    }
    if (part.combining_class == 0) starter = &parts[kept];
    parts[kept++] = part;
  }
  parts.resize(kept);
}

// Whether the next character that has a case or ends a word, going one way from `at`, has a case.
bool HasCasedNeighbour(std::string_view text, size_t at, bool forwards) {
  constexpr std::u32string_view kWithinWords =
      U"'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a";
  while (at != (forwards ? text.size() : 0)) {
    const char32_t c = forwards ? NextCharacter(text, at) : PreviousCharacter(text, at);
    switch (utf8proc_category(static_cast<int32_t>(c))) {
      case UTF8PROC_CATEGORY_LU:
      case UTF8PROC_CATEGORY_LL:
      case UTF8PROC_CATEGORY_LT:
        return true;
      case UTF8PROC_CATEGORY_LM:
      case UTF8PROC_CATEGORY_MN:
      case UTF8PROC_CATEGORY_ME:
      case UTF8PROC_CATEGORY_SK:
      case UTF8PROC_CATEGORY_CF:
        break;
      default:
        if (kWithinWords.find(c) != std::u32string_view::npos) break;
        // Such as Ⅷ and Ⓐ.
        return utf8proc_tolower(static_cast<int32_t>(c)) !=
               utf8proc_toupper(static_cast<int32_t>(c));
    }
  }
  return false;
}

}  // namespace

void AddInNormalForm(TextView text, NormalForm form, AlignedText& out) {
  if (std::ranges::all_of(text.bytes, absl::ascii_isascii)) return out.Add(text);
  std::vector<Part> parts = Decompose(text.bytes, form.compatible);
  if (form.composed) Compose(parts);
  size_t at = 0;
  for (const Part& part : parts) {
    out.Add(part.c, text.spans[part.used > 0 || at == 0 ? at : at - 1]);
    for (int i = 0; i < part.used; ++i) NextCharacter(text.bytes, at);
  }
}

void AddInLowerCase(TextView text, bool final_sigma, AlignedText& out) {
  for (size_t at = 0; at < text.size();) {
    const size_t start = at;
    const TokenSpan span = text.spans[at];
    const char32_t c = NextCharacter(text.bytes, at);
    if (c < 0x80) {
      out.Add(absl::ascii_tolower(c), span);
    } else if (c == U'İ') {
      out.Add("i\u0307", span);
    } else if (c == U'Σ' && final_sigma && HasCasedNeighbour(text.bytes, start, false) &&
               !HasCasedNeighbour(text.bytes, at, true)) {
      out.Add(U'ς', span);
    } else {
      out.Add(utf8proc_tolower(static_cast<int32_t>(c)), span);
    }
  }
}

}  // namespace layertap::text
