#include "layertap/pictures/token_markup.h"

#include <utf8proc.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "layertap/pictures/markup.h"

namespace layertap::pictures {
namespace {

// One unknown token may stand for a megabyte, and so may the part of a text that was cut off.
constexpr size_t kPieceBytes = 240;

// Removes the first character. A byte that starts none is removed alone, and gives -1.
int32_t TakeCharacter(std::string_view& text) {
  int32_t code = -1;
  const utf8proc_ssize_t length = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  text.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  return code;
}

// The marks and overrides of direction are format characters.
bool IsInvisible(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

std::string NameOf(int32_t code) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  return code == '\t' ? "\\t" : absl::StrFormat("U+%04X", code);
}

// Characters that no token covers. Unless they are blank, they show that the model missed them.
std::string Unseen(std::string_view text) {
  const std::string shown = Visible(Shorten(text, kPieceBytes));
  const bool is_blank = text.find_first_not_of(" \t\r\n") == std::string_view::npos;
  return is_blank ? shown : absl::StrCat("<s>", shown, "</s>");
}

}  // namespace

std::string Visible(std::string_view text) {
  std::string markup;
  while (!text.empty()) {
    const std::string_view before = text;
    const int32_t code = TakeCharacter(text);
    if (code >= 0 && IsInvisible(code)) {
      absl::StrAppend(&markup, R"(<kbd dir="ltr">)", NameOf(code), "</kbd>");
    } else {
      markup += Escape(before.substr(0, before.size() - text.size()));
    }
  }
  return markup;
}

TokenMarkup::TokenMarkup(std::string_view text, std::span<const Token> tokens) {
  int64_t taken = 0;
  const auto take_until = [&](int64_t end) {
    const std::string_view before = text;
    for (; taken < end && !text.empty(); ++taken) TakeCharacter(text);
    return before.substr(0, before.size() - text.size());
  };
  pieces_.reserve(tokens.size());
  for (const Token& token : tokens) {
    const std::string spelling = Shorten(token.spelling, kPieceBytes);
    const std::string title = absl::StrCat(R"( title=")", token.id, " ", Escape(spelling), "\"");
    if (token.end == 0) {
      // Isolated, it has no say in the direction of the line.
      pieces_.push_back({"<bdi" + title, absl::StrCat(">", Visible(spelling), "</bdi>")});
      continue;
    }
    const std::string gap = Unseen(take_until(token.start));
    const std::string own = Visible(Shorten(take_until(token.end), kPieceBytes));
    pieces_.push_back({absl::StrCat(gap, "<span", title), absl::StrCat(">", own, "</span>")});
  }
  end_ = Unseen(text);
}

std::string TokenMarkup::Line(std::span<const std::string> styles) const {
  std::string line = R"(<div class="tokens" dir="auto">)";
  for (size_t i = 0; i < pieces_.size(); ++i) {
    line += pieces_[i].opening;
    if (!styles.empty()) absl::StrAppend(&line, R"( style=")", styles[i], "\"");
    line += pieces_[i].rest;
  }
  return absl::StrCat(line, end_, "</div>");
}

}  // namespace layertap::pictures
