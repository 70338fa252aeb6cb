#include "layertap/pictures/markup.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "layertap/core/text.h"

namespace layertap::pictures {

std::string Escape(std::string_view text) {
  // The last two are sound UTF-8, which XML forbids all the same.
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"},
                                               {"<", "&lt;"},
                                               {">", "&gt;"},
                                               {"\"", "&quot;"},
                                               {"'", "&#39;"},
                                               {"\xef\xbf\xbe", R"(\xef\xbf\xbe)"},
                                               {"\xef\xbf\xbf", R"(\xef\xbf\xbf)"}});
}

std::string Shorten(std::string_view text, size_t most) {
  if (text.size() <= most) return std::string(text);
  const auto within_character = [&](size_t at) { return (text[at] & 0xc0) == 0x80; };
  size_t head = most / 3;
  size_t tail = text.size() - (most - head);
  while (head > 0 && within_character(head)) --head;
  while (tail < text.size() && within_character(tail)) ++tail;
  return absl::StrCat(text.substr(0, head), "…", text.substr(tail));
}

}  // namespace layertap::pictures
