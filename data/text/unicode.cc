#include "layertap/data/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

#include "absl/strings/ascii.h"

namespace layertap::text {
namespace {

#include "unicode_tables.inc"

constexpr char32_t kWhitespace[] = {0x9,    0xe,    0x20,   0x21,   0x85,   0x86,   0xa0,
                                    0xa1,   0x1680, 0x1681, 0x2000, 0x200b, 0x2028, 0x202a,
                                    0x202f, 0x2030, 0x205f, 0x2060, 0x3000, 0x3001};
// One range of the standard starts at U+2B820, but BERT's starts at U+2B920.
constexpr char32_t kIdeographs[] = {0x3400,  0x4dc0,  0x4e00,  0xa000,  0xf900,  0xfb00,  0x20000,
                                    0x2a6e0, 0x2a700, 0x2b820, 0x2b920, 0x2ceb0, 0x2f800, 0x2fa20};

bool IsIn(std::span<const char32_t> edges, char32_t c) {
  return c >= edges[0] && (std::ranges::upper_bound(edges, c) - edges.begin()) % 2 == 1;
}

}  // namespace

void AppendCharacter(char32_t c, std::string& text) {
  if (c < 0x80) return text.push_back(static_cast<char>(c));
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t count = utf8proc_encode_char(static_cast<int32_t>(c), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), count);
}

int64_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return StartsCharacter(byte); });
}

bool IsWhitespace(char32_t c) { return c < 0x80 ? absl::ascii_isspace(c) : IsIn(kWhitespace, c); }
bool IsControl(char32_t c) { return (c < 0x20 || c >= 0x7f) && IsIn(kControls, c); }
bool IsMark(char32_t c) { return IsIn(kMarks, c); }
bool IsNonspacingMark(char32_t c) { return IsIn(kNonspacingMarks, c); }
bool IsNumber(char32_t c) { return c < 0x80 ? absl::ascii_isdigit(c) : IsIn(kNumbers, c); }
bool IsPunctuation(char32_t c) { return c < 0x80 ? absl::ascii_ispunct(c) : IsIn(kPunctuation, c); }
bool IsIdeograph(char32_t c) { return IsIn(kIdeographs, c); }
bool IsInNormalForms(char32_t c) { return IsIn(kInNormalForms, c); }

bool IsLetter(char32_t c) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(c));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

}  // namespace layertap::text
