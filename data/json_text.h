// Writing text into JSON.
#ifndef LAYERTAP_DATA_JSON_TEXT_H_
#define LAYERTAP_DATA_JSON_TEXT_H_

#include <string>
#include <string_view>

namespace layertap {

// `text` itself if it is UTF-8, and else Printable(text), which is.
std::string AsUtf8(std::string_view text);

// AsUtf8(text) as a JSON string, with its quotes. It holds nothing that a reader could take for a
// line end.
std::string JsonString(std::string_view text);

}  // namespace layertap

#endif  // LAYERTAP_DATA_JSON_TEXT_H_
