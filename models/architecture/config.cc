#include "layertap/models/architecture/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"

namespace layertap::models {
namespace {

bool IsIntegerIn(const Json& value, int64_t least, int64_t most) {
  return value.is_number_integer() && value.get<int64_t>() >= least && value.get<int64_t>() <= most;
}

void ParseArgument(const std::string& text, Json& value) {
  const std::string from_python = absl::StrReplaceAll(text, {{"True", "true"},
                                                             {"False", "false"},
                                                             {"None", "null"},
                                                             {"(", "["},
                                                             {")", "]"},
                                                             {"'", "\""}});
  for (const std::string* literal : {&text, &from_python}) {
    const auto parsed = ParseJsonObject(absl::StrCat("{\"\":", *literal, "}"));
    if (parsed.ok() && (*parsed)->size() == 1) return CopyJson((*parsed)->front(), value);
  }
  value = text;
}

}  // namespace

Config::Config(const Arguments& arguments) {
  auto object = NewJsonObject();
  for (const auto& [name, text] : arguments) ParseArgument(text, (*object)[name]);
  object_ = std::move(object);
}

absl::StatusOr<Config> Config::Read(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(auto json, ReadJsonObject(path));
  return Config(std::move(json));
}

absl::StatusOr<std::vector<Config>> Config::ReadList(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxJsonBytes));
  const auto json = ParseJsonObject(absl::StrCat("{\"\":", text, "}"));
  const auto is_object = [](const Json& item) { return item.is_object(); };
  if (!json.ok() || (*json)->size() != 1 || !(*json)->front().is_array() ||
      !std::ranges::all_of((*json)->front(), is_object)) {
    return InvalidArgument(Quote(path), ": not a JSON list of objects");
  }
  std::vector<Config> list;
  for (const Json& item : (*json)->front()) {
    list.push_back(Config(std::shared_ptr<const Json>(*json, &item)));
  }
  return list;
}

Config Config::Overridden(const Config& overrides) const {
  auto object = NewJsonObject();
  CopyJson(*object_, *object);
  for (const auto& [key, value] : overrides.object_->items()) CopyJson(value, (*object)[key]);
  return Config(std::move(object));
}

Config Config::Only(std::initializer_list<std::string_view> keys) const {
  auto object = NewJsonObject();
  for (const std::string_view key : keys)
    CopyJson(Member(*object_, key), (*object)[std::string(key)]);
  return Config(std::move(object));
}

Config Config::Child(std::string_view key) {
  if (Has(key) && !IsObject(key)) Invalid(key, "an object");
  Config child;
  if (IsObject(key)) child.object_ = {object_, &Get(key)};
  child.path_ = absl::StrCat(path_, key, ".");
  child.status_ = status_;
  return child;
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& member : object_->items()) keys.push_back(member.key());
  return keys;
}

const Json& Config::Get(std::string_view key) {
  read_.emplace(key);
  return Member(*object_, key);
}

bool Config::Has(std::string_view key) { return !Get(key).is_null(); }
bool Config::IsObject(std::string_view key) { return Get(key).is_object(); }

bool Config::IsNull(std::string_view key) const {
  return object_->contains(key) && Member(*object_, key).is_null();
}

int64_t Config::Count(std::string_view key) {
  return Get(key).is_structured() ? std::ssize(Get(key)) : 0;
}

std::string_view Config::FirstText(std::string_view key) {
  if (Count(key) == 0 || !Get(key).front().is_string()) return {};
  return Get(key).front().get_ref<const std::string&>();
}

bool Config::Flag(std::string_view key, bool fallback) {
  if (Get(key).is_boolean()) return Get(key).get<bool>();
  if (Has(key)) Invalid(key, "true or false");
  return fallback;
}

int64_t Config::Integer(std::string_view key, int64_t fallback, int64_t least, int64_t most) {
  if (IsIntegerIn(Get(key), least, most)) return Get(key).get<int64_t>();
  if (Has(key)) Invalid(key, absl::StrCat("a whole number from ", least, " to ", most));
  return fallback;
}

double Config::Real(std::string_view key, double fallback, double most) {
  const double value = Get(key).is_number() ? Get(key).get<double>() : 0;
  if (value > 0 && value <= most) return value;
  if (Has(key))
    Invalid(key, absl::StrCat("a number above 0 and up to ", static_cast<int64_t>(most)));
  return fallback;
}

std::string_view Config::Text(std::string_view key, std::string_view fallback) {
  if (Get(key).is_string()) return Get(key).get_ref<const std::string&>();
  if (Has(key)) Invalid(key, "a string");
  return fallback;
}

std::vector<std::string_view> Config::Texts(std::string_view key) {
  if (!Has(key)) return {};
  // A value that is no list has itself as its one item.
  std::vector<std::string_view> texts;
  for (const Json& item : Get(key)) {
    if (!item.is_string() || IsObject(key)) {
      Invalid(key, "a string or a list of strings");
      return {};
    }
    texts.emplace_back(item.get_ref<const std::string&>());
  }
  return texts;
}

std::vector<int64_t> Config::Integers(std::string_view key, const std::vector<int64_t>& fallback,
                                      int64_t most) {
  const Json& list = Get(key);
  const auto fits = [&](const Json& item) { return IsIntegerIn(item, 1, most); };
  if (list.is_array() && !list.empty() && list.size() <= 8 && std::ranges::all_of(list, fits)) {
    return list.get<std::vector<int64_t>>();
  }
  if (Has(key)) Invalid(key, absl::StrCat("a list of 1 to 8 whole numbers from 1 to ", most));
  return fallback;
}

Size2d Config::Size(std::string_view key, Size2d fallback) {
  if (!Has(key)) return fallback;
  if (!Get(key).is_array()) return Integer(key, fallback.height, 1, kMaxImageSide);
  const std::vector<int64_t> sides = Integers(key, {}, kMaxImageSide);
  if (sides.size() == 2) return {sides[0], sides[1]};
  Invalid(key, "a number or [height, width]");
  return fallback;
}

std::array<float, 3> Config::Colour(std::string_view key, std::array<float, 3> fallback) {
  const Json& value = Get(key);
  const bool is_list = value.is_array() && (value.size() == 1 || value.size() == 3);
  std::array<float, 3> colour{};
  for (size_t i = 0; i < colour.size(); ++i) {
    const Json& item = is_list ? value[i % value.size()] : value;
    if (!item.is_number() || std::abs(item.get<double>()) > kMaxConfigSize) {
      if (Has(key)) Invalid(key, "one or three numbers");
      return fallback;
    }
    colour[i] = item.get<float>();
  }
  return colour;
}

std::array<float, 3> Config::Deviation(std::string_view key, std::array<float, 3> fallback) {
  const std::array<float, 3> deviation = Colour(key, fallback);
  if (std::ranges::min(deviation) > 0) return deviation;
  Invalid(key, "above 0");
  return fallback;
}

void Config::Require(std::string_view key, std::initializer_list<std::string_view> values) {
  if (Has(key) && std::ranges::find(values, Shown(key)) == values.end()) Refuse(key);
}

void Config::RefuseUnread(std::initializer_list<std::string_view> harmless) {
  for (const std::string& key : keys()) {
    if (!read_.contains(key) && std::ranges::find(harmless, key) == harmless.end()) {
      return Refuse(key, SuggestNames(key, read()));
    }
  }
}

void Config::Refuse(std::string_view key, std::string_view remark) {
  Fail(Unimplemented("the option ", WithValue(key), " is not implemented", remark));
}

void Config::Invalid(std::string_view key, std::string_view expected) {
  Fail(InvalidArgument("the option ", WithValue(key), " must be ", expected));
}

std::string Config::WithValue(std::string_view key) const {
  return Quote(absl::StrCat(path_, key)) +
         (object_->contains(key) ? " = " + Describe(Member(*object_, key)) : "");
}

}  // namespace layertap::models
