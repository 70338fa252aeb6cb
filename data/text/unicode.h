// Characters and their classes, as the `tokenizers` package has them.
#ifndef LAYERTAP_DATA_TEXT_UNICODE_H_
#define LAYERTAP_DATA_TEXT_UNICODE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace layertap::text {

// All texts here are valid UTF-8.
inline bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

// Moves `at` past the character that starts there.
inline char32_t NextCharacter(std::string_view text, size_t& at) {
  const auto first = static_cast<unsigned char>(text[at++]);
  if (first < 0x80) return first;
  const int more = first < 0xe0 ? 1 : first < 0xf0 ? 2 : 3;
  char32_t c = first & (0x3fU >> more);
  for (int i = 0; i < more; ++i) c = c << 6 | (text[at++] & 0x3f);
  return c;
}

// Moves `at` to the start of the character that ends there.
inline char32_t PreviousCharacter(std::string_view text, size_t& at) {
  do {
    --at;
  } while (!StartsCharacter(text[at]));
  size_t start = at;
  return NextCharacter(text, start);
}

void AppendCharacter(char32_t c, std::string& text);
int64_t CountCharacters(std::string_view text);

bool IsWhitespace(char32_t c);
// Control, format and private characters, but for tab, CR and LF. Also U+FFFD.
bool IsControl(char32_t c);
bool IsMark(char32_t c);
bool IsNonspacingMark(char32_t c);
bool IsNumber(char32_t c);
// With all of ASCII's symbols.
bool IsPunctuation(char32_t c);
bool IsLetter(char32_t c);
// What BERT takes for Chinese.
bool IsIdeograph(char32_t c);
// Whether it has a decomposition or a combining class. Those newer than Unicode 9 have neither.
bool IsInNormalForms(char32_t c);

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_UNICODE_H_
