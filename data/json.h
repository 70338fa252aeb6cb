// Writing JSON. Include <nlohmann/json.hpp> to make or read a value.
#ifndef LAYERTAP_DATA_JSON_H_
#define LAYERTAP_DATA_JSON_H_

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace layertap {

// It keeps the order of its fields. With `float`, a mean is printed as 0.485 and not as its nearest
// double.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t,
                                  uint64_t, float>;

// `text` itself if it is UTF-8, and else Printable(text), which is.
std::string AsUtf8(std::string_view text);

// AsUtf8(text) in quotes, with nothing that a reader could take for a line end.
std::string JsonString(std::string_view text);

// An object on one line, with its line end. It holds nothing else that a reader could take for one.
std::string JsonLine(const Json& object);

}  // namespace layertap

#endif  // LAYERTAP_DATA_JSON_H_
