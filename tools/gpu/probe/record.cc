#include "layertap/tools/gpu/probe/record.h"

#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "layertap/data/json.h"

namespace layertap::probe {
namespace {

Json ToJson(bool value) { return value; }
Json ToJson(int64_t value) { return value; }
Json ToJson(const std::string& value) { return AsUtf8(value); }
Json ToJson(double value) { return std::isfinite(value) ? Json(value) : Json(absl::StrCat(value)); }

Json ToJson(const std::vector<double>& values) {
  Json list = Json::array();
  for (const double value : values) list.push_back(ToJson(value));
  return list;
}

}  // namespace

void Record(std::string_view kind, const std::vector<Field>& fields) {
  Json object = {{"kind", kind}};
  for (const auto& [name, value] : fields) {
    object[name] = std::visit([](const auto& each) { return ToJson(each); }, value);
  }
  std::cout << "record: " + JsonLine(object) << std::flush;
}

}  // namespace layertap::probe
