#include "layertap/data/text/window.h"

namespace layertap::text {
namespace {

// For the patterns, of which the longest piece is <|startoftext|>.
constexpr size_t kSpareLetters = 32;
// A cut changes the word that it meets, and may change the one beside that.
constexpr int kSpareWords = 3;

}  // namespace

Window::Window(std::string_view text, size_t size, size_t longest_token, bool keep_end)
    : keep_end_(keep_end) {
  size_t at = keep_end ? text.size() - size : size;
  while (!StartsCharacter(text[at])) --at;
  edge_ = CountCharacters(text.substr(0, at));
  size_t letters = longest_token + kSpareLetters;
  if (!keep_end) {
    while (at < text.size() && letters > 0) {
      const char32_t c = NextCharacter(text, at);
      letters -= IsLetter(c) || IsNumber(c);
    }
    bytes_ = text.substr(0, at);
    return;
  }
  // Digits are grouped from the left, and so are repeats of an added token. Both start again at a
  // space between two letters.
  for (first_ = edge_; at > 0 && letters > 0; --first_)
    letters -= IsLetter(PreviousCharacter(text, at));
  for (char32_t next = U'a', after = 0; at > 0; --first_) {
    size_t before = at;
    const char32_t c = PreviousCharacter(text, before);
    if (next == U' ' && IsLetter(after) && IsLetter(c)) break;
    after = next;
    next = c;
    at = before;
  }
  bytes_ = text.substr(at);
}

bool Window::Settles(std::span<const Token> tokens, size_t count) const {
  int words = 0;
  for (size_t i = count; i < tokens.size(); ++i) {
    const Token& token = tokens[keep_end_ ? tokens.size() - 1 - i : i];
    if (token.starts_afresh && ++words == kSpareWords)
      return keep_end_ ? token.span.start >= edge_ : token.span.end <= edge_;
  }
  return false;
}

}  // namespace layertap::text
