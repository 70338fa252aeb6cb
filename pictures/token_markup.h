// A user's text in HTML, divided among its tokens. The text never becomes markup, and none of its
// characters is invisible or changes the direction of others.
#ifndef LAYERTAP_PICTURES_TOKEN_MARKUP_H_
#define LAYERTAP_PICTURES_TOKEN_MARKUP_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace layertap::pictures {

struct Token {
  int32_t id = 0;
  // In the text, in code points. Both are 0 for a token that is not from the text.
  int32_t start = 0;
  int32_t end = 0;
  // As in the tokenizer's file.
  std::string spelling;
};

// Escape(text), with each control or format character as a <kbd> that names it.
std::string Visible(std::string_view text);

// Each character stands once, in the first token that covers it. A token that is left without any,
// such as the second byte of a character, is empty. A token that is not from the text shows its
// spelling. Long pieces are shortened.
class TokenMarkup {
 public:
  // `text` is UTF-8.
  TokenMarkup(std::string_view text, std::span<const Token> tokens);

  // With an element for each token, which has the token's entry of `styles`, if there are any.
  std::string Line(std::span<const std::string> styles) const;

 private:
  struct Piece {
    // The characters before it that no token covers, and its start tag up to the last attribute.
    std::string opening;
    // From the end of its start tag on.
    std::string rest;
  };

  std::vector<Piece> pieces_;
  // The characters after the last token.
  std::string end_;
};

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_TOKEN_MARKUP_H_
