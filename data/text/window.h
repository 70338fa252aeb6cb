// The part of a long text that is enough to tell the tokens that are kept.
//
// With the known patterns, a token depends only on its word, on the runs of blanks or marks beside
// that, and on what a longer token could cover. So a window has a margin of letters beyond the part
// that it vouches for.
#ifndef LAYERTAP_DATA_TEXT_WINDOW_H_
#define LAYERTAP_DATA_TEXT_WINDOW_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "layertap/data/text/word_model.h"

namespace layertap::text {

class Window {
 public:
  // It vouches for about `size` bytes at one end of `text`, which is longer. `longest_token` is in
  // bytes.
  Window(std::string_view text, size_t size, size_t longest_token, bool keep_end);

  std::string_view bytes() const { return bytes_; }
  // The number of its first character in the text.
  int32_t first() const { return first_; }
  // Whether the whole text has the same `count` tokens at that end as the window.
  bool Settles(std::span<const Token> tokens, size_t count) const;

 private:
  std::string_view bytes_;
  bool keep_end_;
  int32_t first_ = 0;
  // The character at which the margin meets the rest.
  int32_t edge_ = 0;
};

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_WINDOW_H_
