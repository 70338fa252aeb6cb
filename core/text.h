// Putting names, paths and sizes into messages.
#ifndef LAYERTAP_CORE_TEXT_H_
#define LAYERTAP_CORE_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace layertap {

bool IsUtf8(std::string_view text);

// `text` with control characters and bytes that are not UTF-8 written as \xNN, so that a name from
// a user or a file cannot drive the terminal.
std::string Printable(std::string_view text);

// Printable(text) in single quotes. Past 512 bytes, the rest is left out.
std::string Quote(std::string_view text);

// "; the nearest names are 'a', 'b'". If none is near, "; the choices are 'a', 'b'" for up to five
// candidates, and "" for more.
std::string SuggestNames(std::string_view name, const std::vector<std::string>& candidates);

// "512 B", "97.8 MB": powers of 1000.
std::string FormatBytes(int64_t bytes);

}  // namespace layertap

#endif  // LAYERTAP_CORE_TEXT_H_
