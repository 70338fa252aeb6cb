#include "layertap/data/json.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

// Python's `splitlines` breaks at these.
std::string WithoutLineBreaks(std::string_view json) {
  return absl::StrReplaceAll(json,
                             {{"\u0085", "\\u0085"}, {"\u2028", "\\u2028"}, {"\u2029", "\\u2029"}});
}

}  // namespace

std::string AsUtf8(std::string_view text) {
  return IsUtf8(text) ? std::string(text) : Printable(text);
}

std::string JsonString(std::string_view text) {
  return WithoutLineBreaks(Json(AsUtf8(text)).dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::string JsonLine(const Json& object) {
  std::string line;
  for (const auto& [name, value] : object.items()) {
    absl::StrAppend(&line, line.empty() ? "{\"" : ", \"", name,
                    "\": ", value.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return WithoutLineBreaks(line) + "}\n";
}

}  // namespace layertap
