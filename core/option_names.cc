#include "layertap/core/option_names.h"

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace layertap {
namespace {

// `spell` gets an option's name, and whether a value follows.
std::string Respell(std::string_view message,
                    absl::FunctionRef<std::string(std::string_view, bool)> spell) {
  std::string text;
  while (!message.empty()) {
    const bool starts_word = text.empty() || text.back() == ' ' || text.back() == '(';
    const bool is_option = starts_word && absl::ConsumePrefix(&message, "options.");
    const size_t length = is_option ? message.find_first_not_of("_abcdefghijklmnopqrstuvwxyz")
                          : starts_word && message[0] == '\'' ? message.find('\'', 1)
                                                              : 1;
    const std::string_view piece = message.substr(0, length);
    message.remove_prefix(piece.size());
    if (!is_option) {
      text += piece;
    } else {
      text += piece.empty() ? "options." : spell(piece, absl::ConsumePrefix(&message, "="));
    }
  }
  return text;
}

}  // namespace

std::string WithFlags(std::string_view message) {
  return Respell(message, [](std::string_view name, bool has_value) {
    // These flags give one element each, and may be repeated.
    if (name == "model_args" || name == "input_shapes") name.remove_suffix(1);
    const std::string flag = name == "taps" ? "-t" : "--" + absl::StrReplaceAll(name, {{"_", "-"}});
    return absl::StrCat(flag, has_value ? " " : "");
  });
}

std::string WithKeywords(std::string_view message) {
  return Respell(message, [](std::string_view name, bool) { return absl::StrCat(name, "="); });
}

}  // namespace layertap
