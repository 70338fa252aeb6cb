#include "layertap/data/json.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "layertap/core/text.h"

namespace layertap {

std::string AsUtf8(std::string_view text) {
  return IsUtf8(text) ? std::string(text) : Printable(text);
}

std::string JsonLine(const Json& object) {
  std::string line;
  for (const auto& [name, value] : object.items()) {
    absl::StrAppend(&line, line.empty() ? "{\"" : ", \"", name,
                    "\": ", value.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  // Python's `splitlines` breaks at these.
  absl::StrReplaceAll({{"\u0085", "\\u0085"}, {"\u2028", "\\u2028"}, {"\u2029", "\\u2029"}}, &line);
  return line + "}\n";
}

}  // namespace layertap
