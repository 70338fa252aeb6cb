#include "layertap/models/libraries/config.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::models {
namespace {

using Kind = Json::Kind;

bool IsNumber(const Json& value) {
  return value.kind == Kind::kInteger || value.kind == Kind::kReal;
}

bool IsIntegerIn(const Json& value, int64_t least, int64_t most) {
  return value.kind == Kind::kInteger && value.integer >= least && value.integer <= most;
}

}  // namespace

Json ParseArguments(const std::map<std::string, std::string>& arguments) {
  Json object = {.kind = Kind::kObject};
  for (const auto& [name, text] : arguments) {
    Json value = {.kind = Kind::kString, .text = text};
    const std::string from_python = absl::StrReplaceAll(text, {{"True", "true"},
                                                               {"False", "false"},
                                                               {"None", "null"},
                                                               {"(", "["},
                                                               {")", "]"},
                                                               {"'", "\""}});
    for (const std::string* literal : {&text, &from_python}) {
      const absl::StatusOr<Json> parsed = ParseJsonObject(absl::StrCat("{\"\":", *literal, "}"));
      if (!parsed.ok() || parsed->items.size() != 1) continue;
      value = parsed->items[0];
      break;
    }
    value.key = name;
    object.items.push_back(std::move(value));
  }
  return object;
}

Json Overridden(Json object, const Json& overrides) {
  // Json::Find takes the last member with a key.
  object.items.insert(object.items.end(), overrides.items.begin(), overrides.items.end());
  return object;
}

Config::Config(const Json& object) : object_(&object), status_(std::make_shared<absl::Status>()) {}

Config Config::Child(std::string_view key) {
  static const Json& empty = *new Json{.kind = Kind::kObject};
  const Json* value = Find(key);
  if (value != nullptr && value->kind != Kind::kObject) Invalid(key, "an object");
  Config child(value != nullptr && value->kind == Kind::kObject ? *value : empty);
  child.path_ = absl::StrCat(path_, key, ".");
  child.status_ = status_;
  return child;
}

const Json* Config::Find(std::string_view key) {
  read_.emplace(key);
  const Json* value = object_->Find(key);
  return value == nullptr || value->kind == Kind::kNull ? nullptr : value;
}

bool Config::IsNull(std::string_view key) const {
  const Json* value = object_->Find(key);
  return value != nullptr && value->kind == Kind::kNull;
}

bool Config::Flag(std::string_view key, bool fallback) {
  const Json* value = Find(key);
  if (value == nullptr) return fallback;
  if (value->kind == Kind::kBool) return value->integer != 0;
  Invalid(key, "true or false");
  return fallback;
}

int64_t Config::Integer(std::string_view key, int64_t fallback, int64_t least, int64_t most) {
  const Json* value = Find(key);
  if (value == nullptr) return fallback;
  if (IsIntegerIn(*value, least, most)) return value->integer;
  Invalid(key, absl::StrCat("a whole number from ", least, " to ", most));
  return fallback;
}

double Config::Real(std::string_view key, double fallback) {
  const Json* value = Find(key);
  if (value == nullptr) return fallback;
  if (IsNumber(*value) && value->real > 0 && value->real <= kMaxConfigSize) return value->real;
  Invalid(key, absl::StrCat("a number above 0 and up to ", kMaxConfigSize));
  return fallback;
}

std::string_view Config::Text(std::string_view key, std::string_view fallback) {
  const Json* value = Find(key);
  if (value == nullptr) return fallback;
  if (value->kind == Kind::kString) return value->text;
  Invalid(key, "a string");
  return fallback;
}

std::vector<int64_t> Config::Integers(std::string_view key, const std::vector<int64_t>& fallback,
                                      int64_t most) {
  const Json* value = Find(key);
  if (value == nullptr) return fallback;
  std::vector<int64_t> numbers;
  for (const Json& item : value->items) {
    if (IsIntegerIn(item, 1, most)) numbers.push_back(item.integer);
  }
  if (value->kind == Kind::kArray && numbers.size() == value->items.size() && !numbers.empty() &&
      numbers.size() <= 8) {
    return numbers;
  }
  Invalid(key, absl::StrCat("a list of 1 to 8 whole numbers from 1 to ", most));
  return fallback;
}

Size2d Config::Size(std::string_view key, Size2d fallback) {
  const Json* value = Find(key);
  if (value == nullptr) return fallback;
  if (value->kind != Kind::kArray) return Integer(key, fallback.height, 1, kMaxImageSide);
  const std::vector<int64_t> sides = Integers(key, {}, kMaxImageSide);
  if (sides.size() == 2) return {sides[0], sides[1]};
  Invalid(key, "a number or [height, width]");
  return fallback;
}

std::array<float, 3> Config::Colour(std::string_view key, std::array<float, 3> fallback) {
  const Json* value = Find(key);
  if (value == nullptr) return fallback;
  if (value->kind == Kind::kArray && value->items.size() == 1) value = value->items.data();
  std::array<float, 3> colour{};
  for (size_t i = 0; i < colour.size(); ++i) {
    const Json& item = value->items.size() == colour.size() ? value->items[i] : *value;
    if (!IsNumber(item) || std::abs(item.real) > kMaxConfigSize) {
      Invalid(key, "one or three numbers");
      return fallback;
    }
    colour[i] = static_cast<float>(item.real);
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
  const Json* value = Find(key);
  if (value != nullptr && std::ranges::find(values, value->Describe()) == values.end()) Refuse(key);
}

void Config::RefuseUnread(std::initializer_list<std::string_view> harmless) {
  for (const Json& option : object_->items) {
    if (!read_.contains(option.key) && std::ranges::find(harmless, option.key) == harmless.end()) {
      return Refuse(option.key, SuggestNames(option.key, read()));
    }
  }
}

void Config::Refuse(std::string_view key, std::string_view remark) {
  Fail(Unimplemented("the option ", Describe(key), " is not implemented", remark));
}

void Config::Invalid(std::string_view key, std::string_view expected) {
  Fail(InvalidArgument("the option ", Describe(key), " must be ", expected));
}

std::string Config::Describe(std::string_view key) const {
  const Json* value = object_->Find(key);
  return absl::StrCat(Quote(absl::StrCat(path_, key)),
                      value == nullptr ? "" : " = " + value->Describe());
}

}  // namespace layertap::models
