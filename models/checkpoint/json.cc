#include "layertap/models/checkpoint/json.h"

#include <nlohmann/json.hpp>
#include <sstream>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"

namespace layertap::models {
namespace {

// Checks a text before any tree is built for it. The parser's own callback could do that, but takes
// quadratic time on an object of objects, which a safetensors header is.
struct Limits final : Json::json_sax_t {
  bool null() override { return Count(); }
  bool boolean(bool) override { return Count(); }
  bool number_integer(int64_t) override { return Count(); }
  bool number_unsigned(uint64_t) override { return Count(); }
  bool number_float(double, const std::string&) override { return Count(); }
  bool string(std::string&) override { return Count(); }
  bool binary(binary_t&) override { return Count(); }
  bool start_object(size_t) override { return Count(1); }
  bool start_array(size_t) override { return Count(1); }
  bool end_object() override { return --depth >= 0; }
  bool end_array() override { return --depth >= 0; }
  bool key(std::string& name) override {
    if (depth == 1 && keys != nullptr) keys->push_back(name);
    return true;
  }
  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    status = InvalidArgument("not valid JSON at byte ", position);
    return false;
  }

  bool Count(int deeper = 0) {
    depth += deeper;
    if (depth > kMaxJsonDepth)
      status = InvalidArgument("JSON nested more than ", kMaxJsonDepth, " deep");
    if (++values > kMaxJsonValues)
      status = InvalidArgument("more than ", kMaxJsonValues, " JSON values");
    return status.ok();
  }

  std::vector<std::string>* keys = nullptr;
  int depth = 0;
  int values = 0;
  absl::Status status;
};

void Empty(Json& value) {
  if (!value.is_structured()) return;
  for (Json& child : value) Empty(child);
  value.clear();
}

}  // namespace

std::shared_ptr<Json> NewJsonObject() {
  return {new Json(Json::value_t::object), [](Json* json) {
            Empty(*json);
            delete json;
          }};
}

void CopyJson(const Json& from, Json& to) {
  Empty(to);
  to = from.is_structured() ? Json(from.type()) : from;
  if (!from.is_structured()) return;
  for (auto child = from.begin(); child != from.end(); ++child)
    CopyJson(*child, from.is_object() ? to[child.key()] : to.emplace_back());
}

absl::StatusOr<std::shared_ptr<const Json>> ParseJsonObject(std::string_view text,
                                                            std::vector<std::string>* keys) {
  if (std::ssize(text) > kMaxJsonBytes) {
    return InvalidArgument("more than ", FormatBytes(kMaxJsonBytes), " of JSON");
  }
  Limits limits;
  limits.keys = keys;
  if (!Json::sax_parse(text, &limits)) return limits.status;
  std::shared_ptr<Json> json = NewJsonObject();
  std::istringstream{std::string(text)} >> *json;
  if (!json->is_object()) return InvalidArgument("not a JSON object");
  return json;
}

absl::StatusOr<std::shared_ptr<const Json>> ReadJsonObject(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxJsonBytes));
  auto json = ParseJsonObject(text);
  LAYERTAP_RETURN_IF_ERROR(WithContext(json.status(), Quote(path)));
  return json;
}

const Json& Member(const Json& object, std::string_view key) {
  static const Json& null = *new Json;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::string Describe(const Json& value) {
  if (value.is_string()) return Quote(value.get_ref<const std::string&>());
  if (value.is_number_float()) return absl::StrCat(value.get<double>());
  if (value.is_object() && !value.empty()) return "{...}";
  if (!value.is_array()) return value.dump();
  std::string list;
  for (const Json& item : value) {
    if (list.size() > 60) return absl::StrCat("[", list, ", ...]");
    absl::StrAppend(&list, list.empty() ? "" : ", ", Describe(item));
  }
  return absl::StrCat("[", list, "]");
}

}  // namespace layertap::models
