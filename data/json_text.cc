#include "layertap/data/json_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "layertap/core/text.h"

namespace layertap {

std::string AsUtf8(std::string_view text) {
  return IsUtf8(text) ? std::string(text) : Printable(text);
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  bool ascii = true;
  for (const char character : AsUtf8(text)) {
    const auto byte = static_cast<unsigned char>(character);
    ascii = ascii && byte < 0x80;
    if (byte < 0x20 || byte == 0x7f) {
      absl::StrAppend(&json, "\\u", absl::Hex(byte, absl::kZeroPad4));
      continue;
    }
    if (character == '"' || character == '\\') json += '\\';
    json += character;
  }
  json += '"';
  if (ascii) return json;
  // Python's `splitlines` breaks at these.
  return absl::StrReplaceAll(json,
                             {{"\u0085", "\\u0085"}, {"\u2028", "\\u2028"}, {"\u2029", "\\u2029"}});
}

}  // namespace layertap
